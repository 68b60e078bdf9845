package output

import (
	"errors"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Edge-triggered, because an unfinished line stays in its pipe.
const onWrite = unix.EPOLLIN | unix.EPOLLET

// poller wakes sources that were written to. Its epoll instance waits in Go's
// own, so it holds no thread.
type poller struct {
	file *os.File

	mu      sync.Mutex
	fd      int // -1 once closed
	sources map[int32]*source
}

func newPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(fd, true)
	p := &poller{file: os.NewFile(uintptr(fd), "epoll"), fd: fd, sources: map[int32]*source{}}
	conn, connErr := p.file.SyscallConn()
	if err = errors.Join(err, connErr); err != nil {
		p.file.Close()
		return nil, err
	}
	go p.run(conn)
	return p, nil
}

func (p *poller) run(conn syscall.RawConn) {
	events := make([]unix.EpollEvent, 128)
	_ = conn.Read(func(fd uintptr) bool { // returns when the file is closed
		for {
			n, err := unix.EpollWait(int(fd), events, 0)
			for _, e := range events[:max(n, 0)] {
				p.wake(e.Fd)
			}
			if n < len(events) && !errors.Is(err, unix.EINTR) {
				return false
			}
		}
	})
}

func (p *poller) wake(fd int32) {
	p.mu.Lock()
	s := p.sources[fd]
	p.mu.Unlock()
	if s != nil {
		s.lockAndWake()
	}
}

func (p *poller) add(s *source) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.control(unix.EPOLL_CTL_ADD, s, onWrite)
	if err == nil {
		p.sources[int32(s.fd)] = s
	}
	return err
}

// mute stops or restarts a source's wake-ups. Restarting gives one at once if
// the pipe holds anything.
func (p *poller) mute(s *source, muted bool) {
	if s.muted == muted {
		return
	}
	s.muted = muted
	var events uint32 = onWrite
	if muted {
		events = 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.control(unix.EPOLL_CTL_MOD, s, events) // fails only once closed
}

// forget leaves the rest to the closing of the source's descriptor.
func (p *poller) forget(s *source) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.sources, int32(s.fd))
}

func (p *poller) control(op int, s *source, events uint32) error {
	return unix.EpollCtl(p.fd, op, s.fd, &unix.EpollEvent{Events: events, Fd: int32(s.fd)})
}

func (p *poller) close() {
	p.mu.Lock()
	p.fd = -1
	p.mu.Unlock()
	p.file.Close()
}
