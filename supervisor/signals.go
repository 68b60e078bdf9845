package supervisor

import (
	"os"
	"os/signal"
	"slices"
	"syscall"

	"tend/supervisor/config"
	"tend/supervisor/foreground"
	"tend/supervisor/lifecycle"
)

// catchSignals comes before anything is started, so that no signal can end tend
// and leave programs behind.
func (s *Supervisor) catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 64)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH)
	if s.front != nil {
		signal.Notify(signals, foreground.Passable(s.front.terminal)...)
	}
	// Caught and dropped, so that a broken stdout is only an error.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signals
}

func (s *Supervisor) signalled(sig syscall.Signal) {
	passed := sig != syscall.SIGPIPE && s.passToFront(sig)
	if foreground.AsksToStop(sig) {
		if !passed {
			s.step(lifecycle.ShutdownRequested{By: "got " + config.SignalName(sig), Interrupt: sig == syscall.SIGINT})
		}
		return
	}
	if sig == syscall.SIGHUP {
		s.reloader.hangUp()
	}
	for _, sl := range s.slots {
		if tree := sl.tree(); tree != nil && slices.Contains(sl.spec.ForwardSignals, sig) {
			tree.Signal(sig)
		}
	}
}
