package process

import (
	"math"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// LastSignal is the highest signal number, the last of the real-time ones.
const LastSignal = syscall.Signal(64)

// RestoreSignals gives its default action back to each signal that tend was
// started with ignored, so that no child inherits that. Call it after
// signal.Notify, which has then claimed the ones that tend handles.
func RestoreSignals() {
	const sigIgn, setSize = 1, 8
	for sig := syscall.Signal(1); sig <= LastSignal; sig++ {
		// The kernel's struct sigaction: all zeroes is the default, and the
		// handler comes first. Package signal can't see or undo this.
		var action, standard [4]uint64
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), 0, uintptr(unsafe.Pointer(&action)), setSize, 0, 0)
		if action[0] == sigIgn {
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&standard)), 0, setSize, 0, 0)
		}
	}
}

// SealDescriptors keeps the descriptors that tend inherited from its children.
func SealDescriptors() {
	if unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) == nil {
		return
	}
	// Before Linux 5.11.
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	for fd := 3; fd < int(min(limit.Cur, 1<<16)); fd++ {
		unix.CloseOnExec(fd)
	}
}
