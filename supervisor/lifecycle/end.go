package lifecycle

import (
	"fmt"
	"log/slog"
	"math/bits"
	"slices"
	"time"

	"tend/supervisor/config"
	"tend/supervisor/exit"
)

const (
	// daemonTime is how soon after its start a process that forks and exits
	// is taken to have put itself in the background.
	daemonTime = 5 * time.Second
	// recoveryTime is how long a service must run for its next failure to be
	// news, and not one more in a row.
	recoveryTime = 10 * time.Minute
)

func (c *Core) exited(s *slot, e Exited) {
	if s.state <= Launching {
		return
	}
	s.run.exit = &e.Status
	switch {
	case e.Leftovers == 0:
		c.emptied(s)
	case s.state.signalled():
	case s.service() && e.Status == exit.Status{} && c.now.Mono-s.run.began.Mono < daemonTime:
		c.stop(s, Leftovers, "it put itself in the background: run it in the foreground")
	case e.Leftovers == 1:
		c.stop(s, Leftovers, "it left a process behind")
	default:
		c.stop(s, Leftovers, fmt.Sprintf("it left %d processes behind", e.Leftovers))
	}
}

// An ending is the judgement on a run.
type ending struct {
	text   string
	failed bool
	retry  bool // whatever restart says
}

func (c *Core) emptied(s *slot) {
	r := &s.run
	switch {
	case s.state <= Launching || r.exit == nil:
	case r.cause == Replacing:
		c.emit(Close{s.id})
		s.job.resume()
		c.launch(s)
	case r.cause.blameless():
		c.stopped(s)
	case r.cause == Sick || r.cause == Overrun:
		c.conclude(s, ending{text: "stopped: " + r.why, failed: true, retry: s.service()})
	default:
		text := fmt.Sprintf("ended with %s after %s", r.exit, span(c.now.Mono-r.began.Mono))
		if r.why != "" {
			text += " (" + r.why + ")"
		}
		success := !r.exit.Unknown && slices.Contains(s.spec.SuccessCodes, r.exit.Code)
		c.conclude(s, ending{text: text, failed: !success})
	}
}

// stopped ends a run that tend brought down for no fault of the program's.
func (c *Core) stopped(s *slot) {
	level, text := slog.LevelInfo, "stopped"
	if s.state == Killing {
		level, text = slog.LevelWarn, "killed"
	}
	text = fmt.Sprintf("%s after %s (%s)", text, span(c.now.Mono-s.run.signalled), s.run.exit)
	c.report(s, level, "%s", text)
	if s.run.why != "" {
		text += ": " + s.run.why
	}
	c.closeRun(s, ending{text: text})
	if s.turn == queued {
		c.setTurn(s, onTrial)
	}
	if s.run.cause == Restarting && c.wanted(s) {
		s.restarts++
	}
	s.tries = 0
	c.launch(s)
}

func (c *Core) closeRun(s *slot, end ending) Run {
	r := Run{Began: s.run.began.Wall, Took: c.now.Mono - s.run.began.Mono, Exit: s.run.exit, Failed: end.failed, Text: end.text}
	s.remember(r)
	s.job.ended(c.now, !end.failed && !s.run.cause.blameless())
	c.abandon(s)
	return r
}

// conclude ends a run that the program itself ended or spoiled, and decides
// what follows.
func (c *Core) conclude(s *slot, end ending) {
	r := c.closeRun(s, end)
	s.count(r)
	outdated, mark := s.turn == queued, len(c.effects)
	if end.failed || s.service() && s.spec.Restart == config.RestartAlways {
		c.failTrial(s, end.text)
	}

	level, next := slog.LevelInfo, ""
	switch again, limited := s.mayRestart(end); {
	case !c.wanted(s):
		c.enter(s, Stopped)
	case outdated:
		c.setTurn(s, onTrial)
		c.restart(s)
	case again:
		next = c.backOff(s)
	case limited:
		next = fmt.Sprintf("; giving up, as max_restarts is %d", s.spec.MaxRestarts)
		fallthrough
	default:
		c.rest(s, r)
	}
	if end.failed {
		level = slog.LevelError
	}
	// The cause goes in the log ahead of its consequences.
	c.effects = slices.Insert(c.effects, mark, Effect(Report{level, s.name(), end.text + next}))
	if end.failed {
		c.alert(s, r)
	}
}

func (s *slot) count(r Run) {
	if s.service() && r.Took >= s.spec.Backoff.Reset {
		s.tries = 0
	}
	if !r.Failed || s.service() && r.Took >= recoveryTime {
		s.failures = 0
	}
	s.tries++
	if r.Failed {
		s.failures++
	}
}

// mayRestart says whether a start follows the ending and, if not, whether it
// is max_restarts that forbids it.
func (s *slot) mayRestart(end ending) (again, limited bool) {
	switch policy := s.spec.Restart; {
	case end.retry && s.run.pid == 0:
		return true, false
	case s.spec.Job != nil && s.run.exit.Unknown:
		return false, false // it may well have done its work
	case !end.failed:
		return policy == config.RestartAlways && s.service(), false
	case policy == config.RestartNever && !end.retry:
		return false, false
	}
	limit := s.spec.MaxRestarts
	limited = limit != config.Unlimited && min(s.failures, s.tries) > limit
	return !limited, limited
}

// backOff restarts s, now or later, and words which.
func (c *Core) backOff(s *slot) string {
	if s.tries == 1 {
		c.restart(s)
		return "; restarting"
	}
	pause := s.spec.Backoff.Min
	for range min(s.tries-2, 64) {
		pause = min(after(pause, pause), s.spec.Backoff.Max)
	}
	pause = min(pause, s.spec.Backoff.Max)
	pause = after(pause-pause/10, time.Duration(c.jitter.Int64N(int64(pause/5)+1)))
	s.retryAt = after(c.now.Mono, pause)
	c.enter(s, Backoff)
	return "; restarting in " + span(pause)
}

// rest leaves a slot that is not to be restarted in the state it has earned.
func (c *Core) rest(s *slot, r Run) {
	code := r.Exit.Code
	if r.Failed {
		code = max(code, 1)
	}
	if s.spec.Essential && (r.Failed || s.service()) {
		c.beginShutdown(s.name()+" has ended", &code)
	}
	switch {
	case s.spec.Job != nil:
		s.tries = 0
		c.launch(s)
	case r.Failed:
		c.enter(s, Failed)
		if c.firstFailure == 0 {
			c.firstFailure = code
		}
	default:
		c.enter(s, Done)
	}
}

// alert runs on_failure for the 1st, 2nd, 4th, 8th… failure in a row, and for
// the one after which tend gives up.
func (c *Core) alert(s *slot, r Run) {
	if s.spec.OnFailure != nil && (bits.OnesCount(uint(s.failures)) == 1 || s.state == Failed) {
		c.emit(Alert{s.id, r, s.failures})
	}
}
