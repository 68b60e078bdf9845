package lifecycle

import (
	"log/slog"
	"slices"
)

// turn is a slot's part in a roll, which restarts replicas one at a time.
type turn int

const (
	noTurn  turn = iota
	queued       // its process is to be replaced
	onTrial      // its new process has yet to come up, and the roll waits for it
)

func (c *Core) setTurn(s *slot, t turn) {
	g := s.group
	if s.turn == onTrial {
		g.onTrial--
	}
	s.turn = t
	switch {
	case t == onTrial:
		g.onTrial++
	case t == queued && s.run.progress != proven:
		// What does not work yet goes first, so that a second bad version
		// costs no second replica.
		g.queue = slices.Insert(g.queue, 0, s)
	case t == queued:
		g.queue = append(g.queue, s)
	}
	c.touch(s)
}

// renew gives a wanted slot a new process, in its turn if it has one now.
func (c *Core) renew(s *slot, why string) {
	switch {
	case !c.wanted(s):
	case s.state == Launching || s.state.working():
		s.note = why
		if s.turn != queued {
			c.setTurn(s, queued)
		}
	case s.state.signalled() && !s.run.cause.blameless() && s.run.cause != Replacing:
		c.setTurn(s, queued) // the run on its way out says nothing of the new one
	default:
		c.setTurn(s, onTrial)
		c.revive(s)
	}
}

func (c *Core) filesChanged(program string) {
	if g := c.byName[program]; g != nil {
		for s := range g.all() {
			if s.spec.Job == nil {
				c.renew(s, "a file in restart_on_change has changed")
			}
		}
	}
}

// roll ends the slot's turn if it is over, and begins the next one's.
func (c *Core) roll(s *slot) {
	g := s.group
	for c.endTurn(s); len(g.queue) > 0; g.queue = g.queue[1:] {
		if c.endTurn(g.queue[0]); g.queue[0].turn == queued {
			break
		}
	}
	if len(g.queue) == 0 || g.onTrial > 0 || g.blocker() != nil {
		return
	}
	if next := g.queue[0]; next.state.working() {
		c.setTurn(next, onTrial)
		c.stop(next, Restarting, next.note)
	}
}

func (c *Core) endTurn(s *slot) {
	if s.turn != noTurn && c.turnOver(s) {
		c.setTurn(s, noTurn)
	}
}

func (c *Core) turnOver(s *slot) bool {
	switch {
	case !c.wanted(s) || s.spec.Job != nil:
		return true
	case s.turn == queued:
		return !s.state.live()
	case s.state == Running:
		return s.run.progress == proven && s.service()
	}
	return s.state == Done || s.state == Failed || s.state == Duplicate || s.state == Standby && s.lease != asking
}

// failTrial takes note that a slot's newest process has not come up: the
// command that waits for it fails, and so does a roll.
func (c *Core) failTrial(s *slot, why string) {
	if s.turn == queued {
		return
	}
	if s.job.due == notDue || s.spec.Job == nil {
		c.refuse(s, why)
	}
	if s.turn != onTrial {
		return
	}
	c.setTurn(s, noTurn)
	spared := false
	for _, other := range s.group.queue {
		if other.turn == queued {
			c.setTurn(other, noTurn)
			c.refuse(other, "not restarted: the roll halted at "+s.name())
			spared = true
		}
	}
	s.group.queue = nil
	if spared {
		s.group.haltedAt = s.name()
		c.report(s, slog.LevelError, "the roll halts here; the other replicas keep their old processes")
	}
}
