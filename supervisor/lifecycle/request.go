package lifecycle

// Verb is a command for a slot.
type Verb int

// The commands.
const (
	noVerb Verb = iota
	Start
	Restart
	Halt
	HaltNow // with SIGKILL
)

// Up reports whether the command is to bring a process up.
func (v Verb) Up() bool { return v == Start || v == Restart }

func (c *Core) request(e Requested) {
	var slots []*slot
	for _, id := range e.Slots {
		switch s := c.slot(id); {
		case s == nil || s.want == Gone && e.Verb.Up():
			c.emit(Answer{id, e.Verb.Up(), false, "it is no longer in the config"})
		case c.shutdown != nil && e.Verb.Up():
			c.emit(Answer{id, e.Verb.Up(), false, "tend is shutting down"})
		default:
			if s.asked != noVerb && s.asked.Up() != e.Verb.Up() {
				c.reply(s, false, "a later command has overruled this one")
			}
			s.asked = e.Verb
			slots = append(slots, s)
			if e.Verb.Up() {
				c.setWant(s, Up)
			} else if c.shutdown == nil {
				c.setWant(s, max(s.want, Halted))
			}
		}
	}
	for _, s := range slots {
		c.obey(s, e.Verb)
	}
	for _, s := range slots {
		c.roll(s) // in start order, so that a dependent sees its dependency go down
	}
}

func (c *Core) obey(s *slot, verb Verb) {
	switch {
	case verb == HaltNow && s.run.cause != Replacing:
		c.kill(s, "stopped with --now")
	case !verb.Up():
	case s.spec.Job != nil:
		c.runByHand(s, verb)
	case verb == Restart || s.state.signalled():
		c.renew(s, "restarted by hand")
	default:
		c.revive(s)
	}
}

// answer tells the command that waits on s how it went, once that is known.
func (c *Core) answer(s *slot) {
	switch {
	case s.asked == noVerb:
	case !s.asked.Up() && c.wanted(s):
		c.reply(s, false, "a reload has brought it back")
	case !s.asked.Up():
		if !s.state.live() || s.run.stuck {
			c.reply(s, !s.state.live(), c.reason(s))
		}
	case !c.wanted(s):
		c.reply(s, false, c.reason(s))
	case s.turn == queued || s.state == Waiting:
		if s.group.hopeless() {
			c.reply(s, false, c.reason(s))
		}
	case s.spec.Job != nil && s.job.due != notDue && s.state.live():
	case s.state == Running && s.run.progress == proven && !s.spec.Oneshot,
		s.state == Done, s.state == Scheduled, s.state == Standby && s.lease == elsewhere:
		c.reply(s, true, c.reason(s))
	case s.standing == stuck:
		c.reply(s, false, c.reason(s))
	}
}

// refuse fails a start or restart that waits on s.
func (c *Core) refuse(s *slot, reason string) {
	if s.asked.Up() {
		c.reply(s, false, reason)
	}
}

func (c *Core) reply(s *slot, ok bool, reason string) {
	c.emit(Answer{s.id, s.asked.Up(), ok, reason})
	s.asked = noVerb
}
