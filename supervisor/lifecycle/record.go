package lifecycle

import (
	"iter"
	"log/slog"
	"syscall"
	"time"

	"tend/supervisor/config"
)

// A Record is what a later tend must know of a slot to carry on. It is stored,
// so a field keeps its name and meaning for good.
type Record struct {
	ID
	Want     Want      `json:"want"`
	State    State     `json:"state"`
	Since    time.Time `json:"since,omitzero"`
	Digest   string    `json:"digest,omitempty"`  // of its last process; empty if unknown
	Planned  string    `json:"planned,omitempty"` // of its next one
	Restarts int       `json:"restarts,omitempty"`
	Failures int       `json:"failures,omitempty"`
	History  []Run     `json:"history,omitempty"`

	// Of the run in flight.
	PID   int       `json:"pid,omitempty"`
	Began time.Time `json:"began,omitzero"`
	Cause Cause     `json:"cause,omitempty"`
	Why   string    `json:"why,omitempty"`
	Lease bool      `json:"lease,omitempty"`
	// How to stop it, should it have left the config by then.
	StopSignal  syscall.Signal `json:"stop_signal,omitempty"`
	StopTimeout time.Duration  `json:"stop_timeout,omitempty"`

	// Of a job.
	Job         bool      `json:"job,omitempty"`
	LastSlot    time.Time `json:"last_slot,omitzero"`
	LastEnd     time.Time `json:"last_end,omitzero"`
	LastSuccess time.Time `json:"last_success,omitzero"`
}

// Live reports whether the slot had a process, or was about to.
func (r Record) Live() bool { return r.State.live() }

// Lasting returns what is still true of a slot once all its processes are
// known to be gone, as after a shutdown or a reboot: a job's history. It
// reports whether there is any.
func (r Record) Lasting() (Record, bool) {
	lasting := Record{ID: r.ID, Want: Off, Job: true, History: r.History, LastSlot: r.LastSlot, LastSuccess: r.LastSuccess}
	if r.Want == Halted {
		lasting.LastSlot = time.Time{} // it was paused, so it missed nothing
	}
	return lasting, r.Job
}

// Records describes every slot. They share nothing that the Core will change.
func (c *Core) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for id := range c.Slots() {
			if !yield(c.record(c.slot(id))) {
				return
			}
		}
	}
}

func (c *Core) record(s *slot) Record {
	r := Record{
		ID: s.id, Want: s.want, State: s.state, Since: s.since.Wall, Digest: s.run.digest, Planned: s.digest,
		Restarts: s.restarts, Failures: s.failures, History: s.history,
	}
	switch {
	case s.state.live() && s.run.cause == Replacing:
		r.State = Stopped // the process is not ours to take back
	case s.state.live():
		r.PID, r.Began, r.Lease = s.run.pid, s.run.began.Wall, s.lease == held
		r.StopSignal, r.StopTimeout = s.spec.StopSignal, s.spec.StopTimeout
		if s.state.signalled() {
			r.Cause, r.Why = s.run.cause, s.run.why
		}
	}
	if s.spec.Job != nil {
		r.Job, r.LastSlot, r.LastSuccess = true, s.job.last, s.job.lastSuccess
		if s.job.rested {
			r.LastEnd = c.wall(s.job.restedAt)
		}
	}
	return r
}

func (c *Core) wall(mono time.Duration) time.Time { return c.now.Wall.Add(mono - c.now.Mono) }

func (c *Core) mono(wall time.Time) time.Duration { return c.now.Mono - max(0, c.now.Wall.Sub(wall)) }

// recall puts a slot back as an earlier tend left it. For a live record the
// caller owes an Exited, at once if the process is already gone.
func (c *Core) recall(r Record) {
	s := c.slot(r.ID)
	switch {
	case s == nil && !r.Live():
		return
	case s == nil:
		s = c.orphanSlot(r)
	case r.Want == Halted || r.Want == Up:
		c.setWant(s, r.Want)
	}
	s.restarts, s.failures, s.history, s.run.digest = r.Restarts, r.Failures, r.History, r.Digest
	s.job.last, s.job.lastSuccess, s.job.catchUp = r.LastSlot, r.LastSuccess, !r.LastSlot.IsZero()
	if !r.LastEnd.IsZero() {
		s.job.rested, s.job.restedAt = true, c.mono(r.LastEnd)
	}
	switch {
	case r.Live():
		c.takeBack(s, r)
	case (r.State == Done || r.State == Failed) && s.spec.Job == nil && r.Digest == s.digest:
		c.enter(s, r.State)
	case r.State == Scheduled && s.spec.Job != nil:
		c.enter(s, Scheduled)
	}
	if s.state == r.State && !r.Live() && !r.Since.IsZero() {
		s.since = Now{c.mono(r.Since), r.Since}
	}
}

// orphanSlot makes a slot for a process whose program has left the config.
func (c *Core) orphanSlot(r Record) *slot {
	g := c.byName[r.Program]
	if g == nil {
		g = c.newGroup(r.Program)
		c.groups = append(c.groups, g)
	}
	spec := config.Defaults()
	if r.StopSignal != 0 {
		spec.StopSignal, spec.StopTimeout = r.StopSignal, r.StopTimeout
	}
	s := c.newSlot(g, r.Replica)
	c.assign(s, &spec, r.Replica > 0)
	c.setWant(s, Gone)
	return s
}

func (c *Core) takeBack(s *slot, r Record) {
	s.run = run{digest: r.Digest, pid: r.PID, began: Now{c.mono(r.Began), r.Began}, limit: Never}
	if r.Digest == "" {
		s.run.digest = s.digest
	}
	if r.Lease {
		s.lease = held
	}
	if s.want == Off { // it is running, so somebody must have started it
		c.setWant(s, Up)
	}
	switch {
	case r.State.signalled() && r.Cause != NoCause && r.Cause != Replacing:
		order := c.beginStop(s, r.Cause, r.Why)
		order.Command, order.Resumed = nil, true
		c.emit(order)
	case r.State < Running && s.spec.Ready != nil:
		c.enter(s, Starting)
	default:
		if s.spec.Ready != nil {
			s.run.progress = proven
		}
		c.enter(s, Running)
	}
	if r.PID != 0 {
		c.report(s, slog.LevelInfo, "taken back, pid %d", r.PID)
	}
}
