package lifecycle

import (
	"log/slog"
	"syscall"
	"time"

	"tend/supervisor/config"
)

// bringDown moves a slot that is not wanted towards stopped.
func (c *Core) bringDown(s *slot) {
	s.job.pause()
	switch {
	case s.state == Done || s.state == Failed:
		if s.want == Halted {
			c.enter(s, Stopped)
		}
	case !s.state.live():
		c.release(s)
		c.enter(s, Stopped)
	case s.state == Launching:
		if !s.run.cancelled {
			s.run.cancelled = true
			c.emit(CancelSpawn{s.id})
		}
	case s.run.cause == Replacing || s.run.stuck && c.shutdown != nil:
		// The copy is somebody else's, and the stuck tree is beyond us.
		c.abandon(s)
		c.enter(s, Stopped)
	case s.state.signalled():
	case c.hurried():
		c.stop(s, Unwanted, "half of shutdown_timeout has passed")
	case s.spec.Job != nil:
		c.letFinish(s)
	case s.group.holder() != nil:
	case c.shutdown != nil:
		c.stop(s, Unwanted, "") // the log has said why, once for all
	default:
		c.stop(s, Unwanted, c.whyUnwanted(s))
	}
}

func (c *Core) letFinish(s *slot) {
	if s.state != Finishing {
		c.enter(s, Finishing)
		c.report(s, slog.LevelInfo, "%s", c.reason(s))
	}
}

func (c *Core) stop(s *slot, cause Cause, why string) {
	order := c.beginStop(s, cause, why)
	c.emit(order)

	level, text := slog.LevelInfo, "stopping with "
	if why != "" {
		text = why + "; " + text
	}
	if !cause.blameless() || cause == Unlocked {
		level = slog.LevelWarn
	}
	if order.Command != nil {
		text += "stop_command"
	} else {
		text += config.SignalName(order.Signal)
	}
	c.report(s, level, "%s, waiting up to %s", text, span(c.killAt(s)-c.now.Mono))
}

func (c *Core) beginStop(s *slot, cause Cause, why string) Stop {
	s.run.cause, s.run.why, s.run.signalled = cause, why, c.now.Mono
	c.enter(s, Stopping)
	all := s.spec.StopScope == config.StopTree
	if cause == Leftovers {
		return Stop{ID: s.id, Signal: syscall.SIGTERM, AllAtOnce: all}
	}
	return Stop{ID: s.id, Signal: s.spec.StopSignal, AllAtOnce: all, Command: s.spec.StopCommand}
}

// killAt is when a tree that has been signalled gets SIGKILL.
func (c *Core) killAt(s *slot) time.Duration {
	return min(after(s.run.signalled, s.spec.StopTimeout), s.run.limit, c.shutdownEnd())
}

// kill sends SIGKILL now or, to a slot still Launching, as soon as it can.
func (c *Core) kill(s *slot, why string) {
	switch {
	case s.state == Launching:
		s.run.cause, s.run.why = Unwanted, why
	case s.state.live() && s.state != Killing:
		if !s.state.signalled() {
			s.run.cause, s.run.why, s.run.signalled = Unwanted, "", c.now.Mono
		}
		if c.shutdown != nil {
			c.shutdown.killed = true
		}
		c.enter(s, Killing)
		c.emit(Kill{s.id})
		c.report(s, slog.LevelWarn, "%s; sending SIGKILL", why)
	}
}

func (c *Core) fellSick(s *slot, reason string) {
	if s.state.working() {
		c.stop(s, Sick, reason)
	}
}
