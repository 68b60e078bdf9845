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

// otherSignals are those that tend takes and that ask for no stop.
var otherSignals = []os.Signal{syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH}

// catchSignals comes before anything is started, so that no signal can end tend
// and leave programs behind.
func (s *Supervisor) catchSignals() {
	signal.Notify(s.signals, slices.Concat(foreground.StopSignals, otherSignals)...)
	if s.front != nil {
		signal.Notify(s.signals, foreground.Passable(s.front.terminal)...)
	}
	// Caught and dropped, so that a broken stdout is only an error.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
}

// ignoreOtherSignals lasts through an exec, so that they can't end the new binary
// before it catches them. The Go runtime allows no such cover for TERM.
func (s *Supervisor) ignoreOtherSignals() (undo func()) {
	signal.Ignore(otherSignals...)
	return func() { signal.Notify(s.signals, otherSignals...) }
}

func (s *Supervisor) signalled(sig syscall.Signal) {
	s.frontSlot().onceKnown(func() {
		if passed := sig != syscall.SIGPIPE && s.passToFront(sig); !passed && foreground.AsksToStop(sig) {
			s.step(lifecycle.ShutdownRequested{By: "got " + config.SignalName(sig), Interrupt: sig == syscall.SIGINT})
		}
	})
	if sig == syscall.SIGHUP {
		s.reloader.hangUp()
	}
	for _, sl := range s.slots {
		if slices.Contains(sl.spec.ForwardSignals, sig) {
			sl.onceKnown(func() {
				if tree := sl.tree(); tree != nil {
					tree.Signal(sig)
				}
			})
		}
	}
}
