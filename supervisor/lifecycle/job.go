package lifecycle

import (
	"fmt"
	"log/slog"
	"time"

	"tend/supervisor/config"
)

const (
	// maxSkips is how many skipped runs in a row count as a failure.
	maxSkips = 3
	// smallStep is the largest step back of the clock that is taken for a
	// correction, after which the slot that has just run does not run again.
	smallStep = 3 * time.Hour
)

// A trigger is what calls for a job's run.
type trigger int

const (
	notDue trigger = iota
	bySlot
	byInterval
	byRetry
	byHand
)

// job is the part of a slot that knows when the next run is.
type job struct {
	due     trigger // of the run that waits
	running trigger // of the run in flight

	plan     string    // the schedule that next was worked out from
	next     time.Time // the coming slot; zero while paused
	last     time.Time // every slot up to here is dealt with
	catchUp  bool      // slots since last were missed while tend was down
	rested   bool      // a run has ended, at restedAt
	restedAt time.Duration

	skips       int
	lastSuccess time.Time
}

func (j *job) start() { j.running, j.due = j.due, notDue }

// resume makes the run that was about to start due again.
func (j *job) resume() { j.due = max(j.due, j.running) }

func (j *job) pause() { j.due, j.next, j.plan, j.catchUp = notDue, time.Time{}, "", false }

func (j *job) ended(now Now, success bool) {
	j.rested, j.restedAt = true, now.Mono
	if success {
		j.lastSuccess = now.Wall
	}
}

// pauseEnd is the deadline of Scheduled.
func (s *slot) pauseEnd() time.Duration {
	switch job := s.spec.Job; {
	case job == nil || job.Schedule != nil:
		return Never
	case !s.job.rested:
		return 0
	default:
		return after(s.job.restedAt, job.Every)
	}
}

func (s *slot) overrunAt() time.Duration {
	if job := s.spec.Job; job != nil && job.MaxRuntime > 0 {
		return after(s.run.began.Mono, job.MaxRuntime)
	}
	return Never
}

// finishBy is the deadline of Finishing.
func (s *slot) finishBy() time.Duration {
	if s.spec.Job == nil { // a reload has made it a service
		return Never
	}
	return after(s.since.Mono, s.spec.Job.FinishTimeout)
}

// planSlots works out the next slot when a schedule begins, resumes or changes.
func (c *Core) planSlots(s *slot) {
	j := &s.job
	if s.spec.Job == nil || s.spec.Job.Schedule == nil {
		j.next, j.plan = time.Time{}, ""
		return
	}
	schedule := s.spec.Job.Schedule
	plan := schedule.String()
	if j.plan == plan {
		return
	}
	j.plan, j.next = plan, schedule.Next(c.now.Wall)
	switch missed := schedule.Next(j.last); {
	case j.catchUp && s.spec.Job.CatchUp && !missed.After(c.now.Wall):
		j.next = missed
		c.report(s, slog.LevelInfo, "catching up on the run of %s", missed.Format(time.DateTime))
	case j.next.Equal(j.last) && j.last.Sub(c.now.Wall) < smallStep:
		j.next = missed
	case j.last.Before(c.now.Wall):
		j.last = c.now.Wall
	}
	j.catchUp = false
}

// nextSlot is a slot's place on the calendar.
func (c *Core) nextSlot(s *slot) time.Duration {
	if s.job.next.IsZero() {
		return Never
	}
	return wallTime(s.job.next)
}

func wallTime(t time.Time) time.Duration { return time.Duration(t.UnixNano()) }

// advance moves the time on. If the wall clock was set back, the slots that
// were worked out before now lie too far ahead.
func (c *Core) advance(now Now) {
	setBack := !c.now.Wall.IsZero() && now.Wall.Sub(c.now.Wall) < now.Mono-c.now.Mono-time.Second
	c.now = now
	if setBack {
		for _, e := range c.calendar {
			e.slot.job.plan = ""
			c.touch(e.slot)
		}
	}
}

// slotCame makes one run due, however many slots have passed: after a suspend
// or a step of the clock there is no burst.
func (c *Core) slotCame(s *slot) {
	j, spec := &s.job, s.spec.Job
	for !j.next.After(c.now.Wall) {
		j.last, j.next = j.next, spec.Schedule.Next(j.next)
		if c.now.Wall.Sub(j.next) > 24*time.Hour {
			j.last, j.next = c.now.Wall, spec.Schedule.Next(c.now.Wall)
		}
	}
	switch {
	case s.state.live() && spec.Overlap == config.OverlapSkip:
		c.skip(s, "the last run is still going")
	case j.due != notDue:
		c.skip(s, "an earlier run is still waiting")
		fallthrough
	default:
		j.due = max(j.due, bySlot)
		c.revive(s)
	}
}

// skip notes a run that was due and is not made.
func (c *Core) skip(s *slot, why string) {
	s.job.skips++
	r := Run{Began: c.now.Wall, Text: "skipped: " + why}
	level := slog.LevelWarn
	if s.job.skips%maxSkips == 0 {
		level, r.Failed = slog.LevelError, true
		r.Text = fmt.Sprintf("skipped %d runs in a row: %s", s.job.skips, why)
		s.failures++
		c.alert(s, r)
	}
	s.remember(r)
	c.report(s, level, "%s", r.Text)
}

// giveUpRun goes back to waiting for the next run, as this one is somebody else's.
func (c *Core) giveUpRun(s *slot, why string, overlap bool) {
	if overlap {
		c.skip(s, why)
	} else {
		s.job.skips, s.failures = 0, 0 // the job is getting done, if not here
		s.remember(Run{Began: c.now.Wall, Text: "left out: " + why})
		c.report(s, slog.LevelInfo, "%s", s.lastRun().Text)
	}
	c.refuse(s, s.lastRun().Text)
	s.job.due = notDue
	s.job.ended(c.now, false)
	c.launch(s)
}

// runByHand makes a run due now. With one in flight, overlap decides, and a
// restart always queues.
func (c *Core) runByHand(s *slot, verb Verb) {
	if s.state.live() && verb == Start && s.spec.Job.Overlap == config.OverlapSkip {
		c.report(s, slog.LevelInfo, "not started by hand: a run is already going")
		c.reply(s, true, "a run is already going, so none is added")
		return
	}
	s.job.due = byHand
	c.revive(s)
}
