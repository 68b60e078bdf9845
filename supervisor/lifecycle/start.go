package lifecycle

import (
	"fmt"
	"log/slog"
	"time"

	"tend/supervisor/config"
	"tend/supervisor/exit"
)

// bringUp moves a wanted slot towards running.
func (c *Core) bringUp(s *slot) {
	c.planSlots(s)
	switch s.state {
	case Stopped, Waiting, Scheduled:
		c.launch(s)
	case Starting:
		if s.spec.Ready == nil { // a reload has taken the check away
			c.enter(s, Running)
		}
	case Finishing:
		c.enter(s, Running)
	}
}

// launch takes a slot with no process to the first thing it has to wait for.
func (c *Core) launch(s *slot) {
	switch {
	case !c.wanted(s):
		c.enter(s, Stopped)
	case s.spec.Job != nil && s.job.due == notDue:
		c.enter(s, Scheduled)
	case s.group.blocker() != nil:
		c.release(s)
		c.enter(s, Waiting)
	case s.spec.Process.ClusterLock != "" && s.lease != held:
		c.acquire(s)
	default:
		s.run = run{digest: s.digest, began: c.now, limit: Never}
		s.job.start()
		c.enter(s, Launching)
		c.emit(Spawn{ID: s.id, Durable: !s.service() || s.lease == held, Lasted: s.lastRun().Took})
	}
}

// restart launches a slot whose run ended against its will.
func (c *Core) restart(s *slot) {
	s.restarts++
	if s.job.due == notDue {
		s.job.due = byRetry
	}
	c.launch(s)
}

// revive launches a slot that has no process afresh, whatever it was waiting for.
func (c *Core) revive(s *slot) {
	if s.state.live() {
		return
	}
	s.tries = 0
	if s.service() {
		s.failures = 0 // somebody has seen to it, so the next is news again
	}
	c.release(s)
	c.launch(s)
}

func (c *Core) spawned(s *slot, pid int) {
	if s.state != Launching {
		return
	}
	s.run.pid, s.run.began, s.job.skips = pid, c.now, 0
	c.report(s, slog.LevelInfo, "started, pid %d", pid)
	if s.spec.Ready != nil {
		c.enter(s, Starting)
	} else {
		c.enter(s, Running)
	}
	switch s.run.cause {
	case NoCause:
	case Unwanted:
		c.kill(s, s.run.why)
	default:
		c.stop(s, s.run.cause, s.run.why)
	}
}

func (c *Core) spawnFailed(s *slot, e SpawnFailed) {
	if s.state != Launching {
		return
	}
	s.run.cause, s.run.exit = NoCause, &exit.Status{Code: e.Code}
	c.conclude(s, ending{text: "could not start: " + e.Reason, failed: true, retry: e.Transient})
}

func (c *Core) spawnCancelled(s *slot) {
	if s.state == Launching {
		c.abandon(s)
		s.job.resume()
		c.launch(s)
	}
}

// abandon closes a run without an outcome.
func (c *Core) abandon(s *slot) {
	c.emit(Close{s.id})
	c.release(s)
}

func (c *Core) copyFound(s *slot, pid int) {
	if s.state != Launching {
		return
	}
	copyRuns := fmt.Sprintf("a copy is already running, pid %d", pid)
	job := s.spec.Job
	switch {
	case !c.wanted(s) || s.run.cause != NoCause:
		c.spawnCancelled(s)
	case s.spec.OnDuplicate == config.DuplicateReplace:
		s.run.pid = pid
		c.stop(s, Replacing, copyRuns+", and is being replaced")
	case job != nil && job.Overlap == config.OverlapSkip:
		c.abandon(s)
		c.giveUpRun(s, copyRuns, true)
	default:
		s.note = copyRuns
		s.job.resume()
		c.enter(s, Duplicate)
		c.report(s, slog.LevelWarn, "%s", c.reason(s))
	}
}

func (c *Core) copyEnded(s *slot) {
	if s.state == Duplicate {
		c.launch(s)
	}
}

// timed reports whether time alone makes a program ready.
func timed(r *config.Ready) bool { return r.Check == nil && r.Log == nil && !r.Notify }

// readyBy is the deadline of Starting.
func (s *slot) readyBy() time.Duration {
	switch ready := s.spec.Ready; {
	case ready == nil:
		return Never
	case timed(ready):
		return after(s.run.began.Mono, ready.After)
	case s.run.progress == unproven:
		return after(s.run.began.Mono, ready.Timeout)
	}
	return Never
}

func (c *Core) readyTimeCame(s *slot) {
	ready := s.spec.Ready
	if timed(ready) {
		c.becameReady(s)
		return
	}
	s.run.progress = late
	text := "not ready within " + config.FormatDuration(ready.Timeout)
	c.report(s, slog.LevelWarn, "%s; still checking", text)
	c.failTrial(s, text)
}

func (c *Core) becameReady(s *slot) {
	if s.state == Starting {
		s.run.progress = proven
		c.enter(s, Running)
		c.report(s, slog.LevelInfo, "ready after %s", span(c.now.Mono-s.run.began.Mono))
	}
}
