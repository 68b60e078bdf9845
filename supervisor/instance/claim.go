package instance

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"tend/supervisor/control"
)

// An Instance is the right to supervise one config.
type Instance struct {
	// Name is the same for each tend that runs this config here, and for no other.
	Name string
	// Dir is the state folder, or empty if there is nowhere to write.
	Dir string
	// Trouble says what tend has to do without, and why. It may be nil.
	Trouble   error
	Listeners []*net.UnixListener

	lock *os.File
}

// RunningError says that another tend has the config.
type RunningError struct {
	Config string
	PID    int // zero if it is in another PID namespace
}

func (e *RunningError) Error() string {
	if e.PID == 0 {
		return fmt.Sprintf("a tend in another container is already running %s with the same state folder; if both are meant to run, give each its own %s", e.Config, stateDirVariable)
	}
	return fmt.Sprintf("tend is already running %s, pid %d", e.Config, e.PID)
}

// Claim makes this process the one tend of config. It fails only with a
// *RunningError, or for lack of descriptors.
func Claim(config string) (*Instance, error) {
	in := &Instance{Name: abstractName(config)}
	if err := in.claimName(config); err != nil {
		return nil, err
	}
	if twin, ok := sameFile(config, in.Name); ok {
		return nil, &RunningError{twin.Config, twin.PID}
	}
	for _, base := range bases() {
		err := in.claimDir(filepath.Join(base, shortHash(config)), config)
		if _, running := errors.AsType[*RunningError](err); running {
			return nil, err
		}
		if in.Dir != "" {
			in.Trouble = err
			break
		}
		if in.Trouble == nil {
			in.Trouble = fmt.Errorf("there is nowhere to keep state (%w): set %s", err, stateDirVariable)
		}
	}
	return in, nil
}

func (in *Instance) claimName(config string) error {
	for try := 0; ; try++ {
		err := in.listen(in.Name)
		if !errors.Is(err, syscall.EADDRINUSE) {
			return err
		}
		holder, err := holderOf(in.Name)
		switch ours := err == nil && int(holder.Uid) == os.Geteuid(); {
		case ours && (try >= 50 || alive(int(holder.Pid))):
			return &RunningError{config, int(holder.Pid)}
		case try >= 50, err == nil && !ours:
			// Any user can bind any abstract name, so that must not stop us.
			return in.listen(fmt.Sprintf("%s.%x", in.Name, rand.Uint32()))
		}
		// It is about to listen, or has died in the middle of a fork, whose
		// child holds the socket until it executes its command.
		time.Sleep(10 * time.Millisecond)
	}
}

func holderOf(name string) (*unix.Ucred, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: name})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return control.Peer(conn)
}

func (in *Instance) claimDir(dir, config string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := trusted(dir); err != nil {
		return err
	}
	lock, err := os.OpenFile(filepath.Join(dir, lockName), os.O_RDWR|os.O_CREATE, 0o600)
	in.Dir = dir // even on a disk that has turned read-only, it may have pipes to take back
	if err != nil {
		return fmt.Errorf("the state folder can't be written: %w", err)
	}
	// A POSIX lock names its holder, survives an exec, and is not inherited.
	whole := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(lock.Fd(), unix.F_SETLK, &whole); errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		_ = unix.FcntlFlock(lock.Fd(), unix.F_GETLK, &whole)
		return &RunningError{config, int(whole.Pid)}
	}
	in.lock = lock

	path := filepath.Join(dir, socketName)
	_ = os.Remove(path) // we have the lock, so it is stale
	if err := short(path, in.listen); err != nil {
		return fmt.Errorf("the state folder has no control socket: %w", err)
	}
	return nil
}

// trusted refuses a folder that another user has made, or could swap for their
// own: its state file says which processes to signal.
func trusted(dir string) error {
	var own, base syscall.Stat_t
	if err := errors.Join(syscall.Lstat(dir, &own), syscall.Lstat(filepath.Dir(dir), &base)); err != nil {
		return err
	}
	me := uint32(os.Geteuid())
	chosen := os.Getenv(stateDirVariable) != ""
	if own.Uid != me || base.Uid != me && base.Uid != 0 && !chosen {
		return fmt.Errorf("%s belongs to another user", dir)
	}
	return nil
}

func (in *Instance) listen(name string) error {
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: name})
	if err == nil {
		l.SetUnlinkOnClose(false)
		in.Listeners = append(in.Listeners, l)
	}
	return err
}

// Socket returns an address that any client can use: the control socket's path
// or, where there is none that fits in a sockaddr, its abstract name.
func (in *Instance) Socket() string {
	if path := filepath.Join(in.Dir, socketName); len(in.Listeners) > 1 && fits(path) {
		return path
	}
	return in.Listeners[0].Addr().String()
}

// Close removes the control socket. The lock lasts until the process ends.
func (in *Instance) Close() {
	if in.lock != nil {
		_ = os.Remove(filepath.Join(in.Dir, socketName))
	}
}

// Handover is an Instance as descriptors, for passing through an exec.
type Handover struct {
	Name      string `json:"name"`
	Dir       string `json:"dir"`
	Lock      int    `json:"lock"`
	Listeners []int  `json:"listeners"`
}

// Handover returns the Instance's own descriptors, not copies: closing a copy
// of the lock's would release it.
func (in *Instance) Handover() (Handover, error) {
	if in.lock == nil {
		return Handover{}, in.Trouble
	}
	h := Handover{Name: in.Name, Dir: in.Dir, Lock: int(in.lock.Fd())}
	for _, l := range in.Listeners {
		raw, err := l.SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) { h.Listeners = append(h.Listeners, int(fd)) })
		}
		if err != nil {
			return Handover{}, err
		}
	}
	return h, nil
}

// Resume is Claim for the binary that was handed h.
func Resume(h Handover) (*Instance, error) {
	in := &Instance{Name: h.Name, Dir: h.Dir, lock: os.NewFile(uintptr(h.Lock), lockName)}
	for _, fd := range h.Listeners {
		file := os.NewFile(uintptr(fd), socketName)
		l, err := net.FileListener(file)
		file.Close()
		if err != nil {
			return nil, err
		}
		in.Listeners = append(in.Listeners, l.(*net.UnixListener))
	}
	return in, nil
}
