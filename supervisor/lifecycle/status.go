package lifecycle

import (
	"fmt"
	"iter"
	"time"
)

const (
	// A service flaps if its last flapRuns runs failed within flapWindow.
	flapRuns   = 3
	flapWindow = 10 * time.Minute
)

// Status is a slot as users see it.
type Status struct {
	ID
	Name        string
	DependsOn   []string
	State       State // a Public one
	Since       time.Time
	PID         int
	Restarts    int
	History     []Run  // oldest first
	Reason      string // why it is not simply running, and what happens next
	Next        time.Time
	LastSuccess time.Time
	Flapping    bool
	Down        bool // it should be up and is not
}

// Slots yields each slot's ID, in start order.
func (c *Core) Slots() iter.Seq[ID] {
	return func(yield func(ID) bool) {
		for _, g := range c.groups {
			for s := range g.all() {
				if !yield(s.id) {
					return
				}
			}
		}
	}
}

// Status describes one of Slots as of the last Step.
func (c *Core) Status(id ID) Status {
	s := c.slot(id)
	st := Status{
		ID: id, Name: s.name(), DependsOn: s.group.program.DependsOn, State: s.state.Public(), Since: s.since.Wall,
		Restarts: s.restarts, History: s.history, Reason: c.reason(s), Next: s.job.next,
		LastSuccess: s.job.lastSuccess, Flapping: c.flapping(s), Down: c.down(s),
	}
	if s.state.live() {
		st.Since = s.run.began.Wall
		if s.run.exit == nil && s.run.cause != Replacing {
			st.PID = s.run.pid
		}
	}
	if at := c.deadline(s); at != Never && (s.state == Backoff || s.state == Scheduled) {
		st.Next = c.wall(at)
	}
	return st
}

func (c *Core) down(s *slot) bool {
	switch {
	case s.want != Up || s.state == Done:
		return false
	case c.shutdown != nil:
		return true
	case s.state == Standby:
		return s.lease == unreachable
	case !s.service():
		return s.standing == stuck
	}
	return s.state != Running
}

// flapping holds until the current run has clearly outlasted the failed ones,
// so that a rough start is soon forgiven and a death every minute is not.
func (c *Core) flapping(s *slot) bool {
	if !s.service() || !c.wanted(s) || min(s.failures, len(s.history)) < flapRuns || s.state == Failed {
		return false
	}
	longest := s.spec.Backoff.Reset / 2
	for _, r := range s.history[len(s.history)-flapRuns:] {
		if !r.Failed || c.now.Wall.Sub(r.Began.Add(r.Took)) > flapWindow {
			return false
		}
		longest = max(longest, r.Took)
	}
	return !s.state.live() || c.now.Mono-s.run.began.Mono < 2*longest
}

func (c *Core) reason(s *slot) string {
	switch s.state {
	case Stopped:
		return c.whyUnwanted(s)
	case Waiting:
		return c.waitsFor(s.group)
	case Scheduled:
		return c.nextRun(s)
	case Standby:
		return s.note
	case Duplicate:
		return s.note + "; starts when that ends"
	case Backoff:
		return fmt.Sprintf("%s; next try in %s", s.lastRun().Text, span(s.retryAt-c.now.Mono))
	case Done:
		return s.lastRun().Text
	case Failed:
		return fmt.Sprintf("%s; stays down until \"tend start %s\"", s.lastRun().Text, s.name())
	case Launching:
		return ""
	case Starting, Running:
		return c.whyRunning(s)
	case Finishing:
		return fmt.Sprintf("waiting up to %s for its run to finish, pid %d", span(s.finishBy()-c.now.Mono), s.run.pid)
	}
	return c.whyStopping(s)
}

func (c *Core) whyUnwanted(s *slot) string {
	switch {
	case s.want == Gone:
		return "removed from the config"
	case s.want == Halted:
		return "stopped by hand"
	case s.want == Off:
		return "autostart is false"
	case c.shutdown != nil:
		return "tend is shutting down"
	}
	return ""
}

func (c *Core) waitsFor(g *group) string {
	b := g.blocker()
	switch b {
	case nil:
		return ""
	case g.replaces:
		return fmt.Sprintf("waits for its old process, %s, to stop", b.program.Name)
	}
	for s := range b.all() {
		if s.standing != b.standing {
			continue
		}
		is := "is " + s.state.Public().String()
		switch s.state {
		case Failed:
			is = "has failed"
		case Backoff, Standby:
			is = "is in " + s.state.String()
		case Duplicate:
			is = "waits for a copy to end"
		case Starting:
			is = "is not ready yet"
		}
		return fmt.Sprintf("waits for %s, which %s", s.name(), is)
	}
	return "waits for " + b.program.Name
}

func (c *Core) nextRun(s *slot) string {
	in := s.pauseEnd() - c.now.Mono
	if !s.job.next.IsZero() {
		in = s.job.next.Sub(c.now.Wall)
	}
	text := "next run in " + span(in)
	if last := s.lastRun(); last.Failed {
		text = "last run " + last.Text + "; " + text
	}
	return text
}

func (c *Core) whyRunning(s *slot) string {
	switch {
	case !c.wanted(s) && s.group.holder() != nil:
		return fmt.Sprintf("%s; stops after %s", c.whyUnwanted(s), s.group.holder().program.Name)
	case !c.wanted(s):
		return c.whyUnwanted(s)
	case s.turn == queued && s.group.blocker() != nil:
		return "its restart " + c.waitsFor(s.group)
	case s.turn == queued:
		return "waits for its turn to restart"
	case c.flapping(s):
		return "flapping: last run " + s.lastRun().Text
	case s.state == Starting:
		return "not ready after " + span(c.now.Mono-s.run.began.Mono)
	case s.spec.Job != nil && s.job.due != notDue:
		return "another run is queued"
	case s.spec.Job == nil && s.group.haltedAt != "" && s.run.digest != s.digest:
		return "runs the old config: the roll halted at " + s.group.haltedAt
	case s.service() && s.lastRun().Failed && c.now.Mono-s.run.began.Mono < flapWindow:
		return "last run " + s.lastRun().Text
	}
	return ""
}

func (c *Core) whyStopping(s *slot) string {
	why := s.run.why
	if why == "" {
		why = c.whyUnwanted(s)
	}
	if why != "" {
		why += "; "
	}
	switch {
	case s.run.stuck:
		return why + "its processes have outlived SIGKILL: they are stuck in the kernel, or another user's"
	case s.state == Killing:
		return why + "SIGKILL sent"
	}
	return why + "SIGKILL in " + span(c.killAt(s)-c.now.Mono)
}
