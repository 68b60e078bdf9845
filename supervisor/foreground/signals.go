package foreground

import (
	"os"
	"slices"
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

// StopSignals are those that end a service.
var StopSignals = []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT}

// AsksToStop reports whether sig is one of StopSignals.
func AsksToStop(sig syscall.Signal) bool { return slices.Contains(StopSignals, os.Signal(sig)) }
