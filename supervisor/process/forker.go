package process

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"tend/proctable"
)

// A forker is a thread that does nothing but fork, for two reasons.
//
// The kernel lists a thread's children, and gives orphans to the main thread.
// So new orphans can be found without wading through the known children.
//
// And a fork copies the table of descriptors, which holds every program's
// pipes: starting n programs would take time in n². This thread has a table of
// its own, nearly empty, and is sent each child's descriptors through a socket.
type forker struct {
	mu       sync.Mutex // keeps the messages and the requests in one order
	inlet    int
	requests chan *request
}

type request struct {
	cmd  Command
	pid  int
	err  error
	done chan struct{}
}

// ForkApart has all later forks made on a thread of their own, which pays when
// there are many. Children then get no descriptor but those in Command.Files.
func (k *Keeper) ForkApart() error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("making a socket pair: %w", err)
	}
	k.forker = &forker{inlet: ends[0], requests: make(chan *request, 64)}
	go k.forker.serve(ends[1], make(chan struct{}))
	return nil
}

func (f *forker) fork(cmd Command) fork {
	f.mu.Lock()
	defer f.mu.Unlock()
	rights := unix.UnixRights(append(slices.Clip(cmd.Files), cmd.Terminal)...)
	if err := unix.Sendmsg(f.inlet, []byte{0}, rights, nil, 0); err != nil {
		return forked(0, err)
	}
	r := &request{cmd: cmd, done: make(chan struct{})}
	f.requests <- r
	return func() (int, error) {
		<-r.done
		return r.pid, r.err
	}
}

func (f *forker) serve(outlet int, pinned chan struct{}) {
	runtime.LockOSThread()
	if unix.Gettid() == unix.Getpid() {
		defer runtime.UnlockOSThread()
		go f.serve(outlet, pinned)
		<-pinned
		return
	}
	close(pinned)
	ownTable(outlet)
	for r := range f.requests {
		r.pid, r.err = forkWithFiles(r.cmd, outlet)
		close(r.done)
	}
}

func forkWithFiles(cmd Command, outlet int) (pid int, err error) {
	count := len(cmd.Files) + 1
	rights := make([]byte, unix.CmsgSpace(4*count))
	_, size, _, _, err := unix.Recvmsg(outlet, make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, err
	}
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(rights[:size]); len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	defer func() {
		for _, fd := range fds {
			_ = unix.Close(fd)
		}
	}()
	if len(fds) != count {
		return 0, syscall.EMFILE
	}
	cmd.Files, cmd.Terminal = fds[:count-1], fds[count-1]
	return cmd.forkExec()
}

// ownTable gives the calling thread a table of descriptors of its own, with only
// keep, the standard three, and the Go runtime's poller, which any thread may
// use. Where that can't be done it goes on sharing, and forks take longer.
func ownTable(keep int) {
	time.AfterFunc(0, func() {}) // the first timer makes the poller
	// Container runtimes refuse unshare(2), but allow the first form.
	if proctable.Available() != nil ||
		unix.CloseRange(math.MaxUint32, math.MaxUint32, unix.CLOSE_RANGE_UNSHARE) != nil && unix.Unshare(unix.CLONE_FILES) != nil {
		return
	}
	poller := func(target string) bool { return target == "" || strings.HasPrefix(target, "anon_inode:[event") }
	for _, fd := range proctable.Descriptors(unix.Gettid(), poller) {
		if fd > 2 && fd != keep {
			_ = unix.Close(fd)
		}
	}
}
