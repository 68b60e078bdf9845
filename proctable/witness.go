package proctable

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// pollInterval paces a wait while it has no pidfd.
	pollInterval = 100 * time.Millisecond
	// reapTime is how long Status waits for a parent that may never reap.
	reapTime = time.Second
)

// Wait returns nil once the process has ended, or else the context's error.
// The process need not be the caller's child, and is not reaped.
//
// It holds one descriptor and no thread, and polls only for as long as it
// can't get that descriptor.
func (id ID) Wait(ctx context.Context) error {
	w := Witness{id: id}
	defer w.Close()
	return w.Wait(ctx)
}

// A Witness sees a process end, and can tell how without being its parent.
type Witness struct {
	id    ID
	pidfd *os.File // nil while none can be had
}

// Witness begins to observe the process. The caller must close the result.
func (id ID) Witness() *Witness {
	w := &Witness{id: id}
	_ = w.open() // Wait tries again.
	return w
}

// Close gives up the descriptor.
func (w *Witness) Close() {
	if w.pidfd != nil {
		w.pidfd.Close()
		w.pidfd = nil
	}
}

// Wait is [ID.Wait].
func (w *Witness) Wait(ctx context.Context) error {
	for {
		switch err := w.open(); {
		case errors.Is(err, os.ErrProcessDone):
			return nil
		case errors.Is(err, ErrUnavailable):
			return err
		case w.pidfd != nil && w.await(ctx, readable):
			return nil
		}
		w.Close()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// Status tells how the process ended, once Wait has returned nil. That is known
// from Linux 6.15 on, if the process was alive when the Witness began and its
// parent reaps it within a second.
func (w *Witness) Status(ctx context.Context) (status syscall.WaitStatus, known bool) {
	if w.pidfd == nil {
		return 0, false
	}
	ctx, cancel := context.WithTimeout(ctx, reapTime)
	defer cancel()
	w.await(ctx, func(fd uintptr) bool {
		info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
		if unix.IoctlPidfdInfo(int(fd), &info) != nil {
			return true
		}
		status, known = syscall.WaitStatus(info.Exit_code), info.Mask&unix.PIDFD_INFO_EXIT != 0
		return known
	})
	return status, known
}

// open gets a pidfd if it can. It returns os.ErrProcessDone if it is too late.
func (w *Witness) open() error {
	if w.pidfd != nil {
		return nil
	}
	fd, err := unix.PidfdOpen(w.id.PID, 0)
	if errors.Is(err, unix.ESRCH) {
		return os.ErrProcessDone
	}
	if err != nil {
		return w.id.check()
	}
	// This makes NewFile use the poller. If it fails, so does await.
	_ = unix.SetNonblock(fd, true)
	w.pidfd = os.NewFile(uintptr(fd), "pidfd")
	if err = w.id.check(); err != nil {
		w.Close()
	}
	return err
}

// await asks done now, and whenever the kernel has news of the process. It
// returns false if the context ends first, or if the pidfd can't be polled.
func (w *Witness) await(ctx context.Context, done func(fd uintptr) bool) bool {
	pidfd := w.pidfd
	defer context.AfterFunc(ctx, func() { pidfd.Close() })()
	conn, err := pidfd.SyscallConn()
	return err == nil && conn.Read(done) == nil
}

func readable(fd uintptr) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}
