package proctable

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// An ID names one process for good, within one [Epoch]. It survives exec.
type ID struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"` // hundredths of a second from boot to its fork
}

// Alive reports whether the process exists and is no zombie. When it can't
// look, for lack of descriptors say, it answers true unless the pid is unused.
func (id ID) Alive() bool {
	err := id.check()
	if err == nil || errors.Is(err, os.ErrProcessDone) || errors.Is(err, ErrUnavailable) {
		return err == nil
	}
	return !errors.Is(unix.Kill(id.PID, 0), unix.ESRCH)
}

// check returns os.ErrProcessDone if the process has ended.
func (id ID) check() error {
	if id.PID <= 0 {
		return os.ErrProcessDone
	}
	p, err := Get(id.PID)
	if errors.Is(err, ErrGone) || err == nil && (p.ID != id || p.Zombie()) {
		return os.ErrProcessDone
	}
	return err
}

// Signal sends sig to the process, and never to a later one with its pid.
// It returns [os.ErrProcessDone] if the process has ended.
//
// Where the kernel refuses pidfds, a few microseconds lie between the check of
// the start time and the signal.
func (id ID) Signal(sig syscall.Signal) error {
	// Opened before the check, the pidfd can't belong to a successor.
	fd, err := unix.PidfdOpen(id.PID, 0)
	if err == nil {
		defer unix.Close(fd)
	}
	if err := id.check(); err != nil {
		return err
	}
	if err == nil {
		err = unix.PidfdSendSignal(fd, sig, nil, 0)
	}
	if err != nil && !errors.Is(err, unix.ESRCH) {
		err = unix.Kill(id.PID, sig)
	}
	if errors.Is(err, unix.ESRCH) {
		return os.ErrProcessDone
	}
	return os.NewSyscallError("kill", err)
}

var epoch atomic.Pointer[string]

// Epoch names this boot and this life of the caller's PID namespace. An [ID]
// stored in one epoch means nothing in another.
//
// The form is BOOT_NAMESPACE@START. The part before the @ is unique among
// namespaces that exist at one time. START, the start time of pid 1, tells apart
// those that follow each other; it is 0 where pid 1 is hidden from the caller.
// Epoch returns "" if /proc can't be read.
func Epoch() string {
	if known := epoch.Load(); known != nil {
		return *known
	}
	first, err := Get(1)
	if err != nil && !unseen(err) {
		return ""
	}
	boot, err := readFile("/proc/sys/kernel/random/boot_id", func(id []byte) (string, error) {
		return string(bytes.TrimSpace(id)), nil
	})
	if err != nil && !unseen(err) { // Sandboxes may hide /proc/sys.
		return ""
	}
	namespace := strings.Trim(readLink(os.Getpid(), "ns/pid"), "pid:[]")
	name := fmt.Sprintf("%s_%s@%d", boot, namespace, first.Start)
	epoch.Store(&name)
	return name
}
