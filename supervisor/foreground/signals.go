package foreground

import (
	"os"
	"syscall"

	"tend/supervisor/process"
)

// Passable lists the signals that a stand-in can catch and pass on. On a
// terminal, suspension is left to job control.
func Passable(terminal *Terminal) []os.Signal {
	var signals []os.Signal
	for sig := syscall.Signal(1); sig <= process.LastSignal; sig++ {
		switch sig {
		case syscall.SIGKILL, syscall.SIGSTOP: // can't be caught
		case syscall.SIGCHLD, syscall.SIGTTIN, syscall.SIGTTOU: // are about tend itself
		case syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGSYS:
		case syscall.SIGURG, syscall.SIGPROF, 32, 33, 34: // belong to the Go runtime and to libc
		case syscall.SIGTSTP:
			if terminal == nil {
				signals = append(signals, sig)
			}
		default:
			signals = append(signals, sig)
		}
	}
	return signals
}

// AsksToStop reports whether sig is one of those that end a service.
func AsksToStop(sig syscall.Signal) bool {
	return sig == syscall.SIGTERM || sig == syscall.SIGINT || sig == syscall.SIGQUIT
}
