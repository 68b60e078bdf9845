package output

import (
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"tend/supervisor/config"
)

// grownPipe is the most that Linux grants an ordinary user by default.
const grownPipe = 1 << 20

// pipe is tend's side of a program's pipe. It always counts as a writer too, so
// it never reaches end of file and serves one run after another.
type pipe struct {
	fd     int    // non-blocking, and shared with no child
	writer int    // a write end, where there is no path to open one by; else -1
	fifo   string // its path, or empty for an anonymous pipe
	uid    uint32 // its owner; guarded by the fifoDir's lock
}

func anonymousPipe() (pipe, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return pipe{}, err
	}
	p := pipe{fd: ends[0], writer: ends[1], uid: uint32(os.Geteuid())}
	// Through /proc, one descriptor does the work of two.
	if both, err := unix.Open(p.procPath(), unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
		p.close()
		p.fd, p.writer = both, -1
	}
	return p, nil
}

func (p *pipe) procPath() string { return "/proc/self/fd/" + strconv.Itoa(p.fd) }

// writeEnd opens the pipe for a child.
func (p *pipe) writeEnd(owner *config.User) (int, error) {
	if owner != nil && owner.UID != p.uid {
		// The group stays tend's, so that a root without CAP_DAC_OVERRIDE can
		// still open it. If these fail, only reopening /dev/stdout is lost.
		_ = unix.Fchmod(p.fd, 0o660)
		if unix.Fchown(p.fd, int(owner.UID), -1) == nil {
			p.uid = owner.UID
		}
	}
	switch {
	case p.fifo != "":
		// A child that is a reader too gets no SIGPIPE when tend is gone.
		return unix.Open(p.fifo, unix.O_RDWR|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	case p.writer < 0:
		return unix.Open(p.procPath(), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	}
	if err := unix.SetNonblock(p.writer, false); err != nil {
		return -1, err
	}
	return unix.FcntlInt(uintptr(p.writer), unix.F_DUPFD_CLOEXEC, 3)
}

// pending returns how many bytes wait in the pipe.
func (p *pipe) pending() int {
	n, _ := unix.IoctlGetUint32(p.fd, unix.TIOCINQ) // FIONREAD can't fail on a pipe
	return int(n)
}

// full reports whether a writer may have to wait. The count of bytes can't
// tell, since a pipe's pages may be partly used.
func (p *pipe) full() bool {
	fds := []unix.PollFd{{Fd: int32(p.fd), Events: unix.POLLOUT}}
	if p.writer >= 0 {
		fds[0].Fd = int32(p.writer)
	}
	n, err := unix.Poll(fds, 0)
	return n == 0 && err == nil
}

func (p *pipe) capacity() int {
	n, _ := unix.FcntlInt(uintptr(p.fd), unix.F_GETPIPE_SZ, 0)
	return n
}

func (p *pipe) resize(size int) bool {
	_, err := unix.FcntlInt(uintptr(p.fd), unix.F_SETPIPE_SZ, size)
	return err == nil
}

func (p *pipe) close() {
	unix.Close(p.fd)
	if p.writer >= 0 {
		unix.Close(p.writer)
	}
}

// peeker reads pipes without emptying them, by way of a pipe of its own.
type peeker struct {
	mu      sync.Mutex
	scratch pipe
	null    int // /dev/null, or -1 where there is none
}

func newPeeker() (*peeker, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, err
	}
	k := &peeker{scratch: pipe{fd: ends[0], writer: ends[1]}}
	k.scratch.resize(grownPipe)
	k.null, _ = unix.Open(os.DevNull, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	return k, nil
}

// peek copies the start of p into buf.
func (k *peeker) peek(p *pipe, buf []byte) []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	n, err := unix.Tee(p.fd, k.scratch.writer, len(buf), unix.SPLICE_F_NONBLOCK)
	if err != nil {
		return buf[:0]
	}
	got, _ := unix.Read(k.scratch.fd, buf[:n])
	return buf[:max(got, 0)]
}

// skip takes len(buf) bytes out of p, and may overwrite buf.
func (k *peeker) skip(p *pipe, buf []byte) {
	if _, err := unix.Splice(p.fd, nil, k.null, nil, len(buf), unix.SPLICE_F_NONBLOCK); err != nil {
		_, _ = unix.Read(p.fd, buf) // fails only if the program took the bytes itself
	}
}

// close is called once no source is left.
func (k *peeker) close() {
	k.scratch.close()
	unix.Close(k.null)
}
