package lifecycle

import "log/slog"

// lease is how far a slot has got with its cluster lock.
type lease int

const (
	noLease     lease = iota
	asking            // nothing heard yet
	elsewhere         // another host has it
	unreachable       // the database is
	held
)

func (c *Core) acquire(s *slot) {
	if s.lease == noLease {
		s.lease, s.note = asking, "asking for the cluster lock"
		order := Acquire{ID: s.id}
		switch job := s.spec.Job; {
		case job == nil:
		case s.job.due == bySlot:
			order.For = s.job.last
		case s.job.due == byInterval:
			order.Every = job.Every
		default:
			order.Once = true
		}
		c.emit(order)
	}
	c.enter(s, Standby)
}

func (c *Core) release(s *slot) {
	if s.lease != noLease {
		s.lease = noLease
		c.emit(Release{s.id})
	}
}

func (c *Core) lockGranted(s *slot) {
	if s.state == Standby {
		s.lease = held
		c.launch(s)
	}
}

func (c *Core) lockDelayed(s *slot, e LockDelayed) {
	if s.state != Standby {
		return
	}
	level := slog.LevelInfo
	s.lease, s.note = elsewhere, e.Reason
	if e.Unreachable {
		s.lease, level = unreachable, slog.LevelWarn
	}
	c.report(s, level, "standby: %s", e.Reason)
}

func (c *Core) lockRefused(s *slot, e LockRefused) {
	if s.state == Standby {
		c.release(s)
		c.giveUpRun(s, e.Reason, e.Overlap)
	}
}

func (c *Core) lockLost(s *slot, e LockLost) {
	if s.lease != held {
		return
	}
	why := "the cluster lock is lost: " + e.Reason
	s.run.limit = c.now.Mono + e.Within
	switch {
	case !s.state.live():
		c.revive(s)
	case s.run.cause == Replacing:
		c.abandon(s)
		s.job.resume()
		c.launch(s)
	case s.state.working():
		c.stop(s, Unlocked, why)
	case s.state == Launching && s.run.cause == NoCause:
		s.run.cause, s.run.why = Unlocked, why
	}
}
