package lifecycle

import (
	"log/slog"
	"time"

	"tend/supervisor/cascade"
	"tend/supervisor/config"
)

const (
	// provingTime is how long a program with no readiness check must live to
	// count as up.
	provingTime = time.Second
	// KillPatience is how long a tree may outlive SIGKILL before that is
	// reported, and a shutdown goes on without it.
	KillPatience = 5 * time.Second
)

// deadline says when a slot's state next needs attention.
func (c *Core) deadline(s *slot) time.Duration {
	r := &s.run
	switch s.state {
	case Scheduled:
		return s.pauseEnd()
	case Backoff:
		return s.retryAt
	case Starting:
		return s.readyBy()
	case Running:
		if r.progress == unproven {
			return min(r.began.Mono+provingTime, s.overrunAt())
		}
		return s.overrunAt()
	case Finishing:
		return min(s.finishBy(), s.overrunAt())
	case Stopping:
		kill := c.killAt(s)
		return kill - cascade.Notice(kill-r.signalled)
	case LastCall:
		return c.killAt(s)
	case Killing:
		if !r.stuck {
			return s.since.Mono + KillPatience
		}
	}
	return Never
}

// expire deals with the first thing that is due, and reports whether there was one.
func (c *Core) expire() bool {
	switch {
	case c.hurryAt() <= c.now.Mono:
		c.hurry()
	case c.deadlines.first() <= c.now.Mono:
		s := c.deadlines[0].slot
		c.touch(s)
		c.deadlineCame(s)
	case c.calendar.first() <= wallTime(c.now.Wall):
		s := c.calendar[0].slot
		c.touch(s)
		c.slotCame(s)
	default:
		return false
	}
	return true
}

func (c *Core) deadlineCame(s *slot) {
	if s.state.working() && s.overrunAt() <= c.now.Mono {
		c.stop(s, Overrun, "it ran longer than max_runtime, "+config.FormatDuration(s.spec.Job.MaxRuntime))
		return
	}
	switch s.state {
	case Scheduled:
		s.job.due = byInterval
	case Backoff:
		c.restart(s)
	case Starting:
		c.readyTimeCame(s)
	case Running:
		s.run.progress = proven
	case Finishing:
		c.stop(s, Unwanted, "its run outlasted finish_timeout, "+config.FormatDuration(s.spec.Job.FinishTimeout))
	case Stopping:
		c.enter(s, LastCall)
		c.emit(Warn{s.id})
	case LastCall:
		c.kill(s, "it has not stopped within "+span(c.killAt(s)-s.run.signalled))
	case Killing:
		s.run.stuck = true
		c.report(s, slog.LevelError, "%s", c.reason(s))
	}
}

// after adds without overflowing: users write "100000d" for "as long as it takes".
func after(t, d time.Duration) time.Duration {
	if t > 0 && d > Never-t {
		return Never
	}
	return t + d
}

// span words a duration to the precision a reader cares about.
func span(d time.Duration) string {
	switch {
	case d >= 10*time.Second:
		d = d.Round(time.Second)
	case d >= time.Second:
		d = d.Round(100 * time.Millisecond)
	case d > 0:
		d = max(d.Round(time.Millisecond), time.Millisecond)
	default:
		d = 0
	}
	return config.FormatDuration(d)
}
