// Package lifecycle decides what happens to programs. It takes a time and an
// event and returns effects; it has no clock, goroutine, lock or system call.
//
// Each process of a program has a slot, which stores what is wanted apart from
// what is. Events change one or the other, and reconcile closes the difference.
// A slot's deadline is a function of its state, so no timer can go stale.
package lifecycle

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"
)

// Now is one instant on two clocks. Only schedules read Wall, which can jump.
type Now struct {
	Mono time.Duration
	Wall time.Time
}

// Options say what a Core cannot learn from the config.
type Options struct {
	// Init is set for PID 1, which exits once nothing can run any more.
	Init bool
	// Seed seeds the jitter of backoff.
	Seed uint64
}

// Core holds the state of every program.
type Core struct {
	init   bool
	jitter *rand.Rand
	now    Now

	groups []*group // in start order, those that have left the config last
	byName map[string]*group

	deadlines agenda // on Mono
	calendar  agenda // on Wall: each scheduled job's next slot

	shutdownTimeout time.Duration
	shutdown        *shutdown
	firstFailure    int // the exit code of the first program to be given up on
	census          [states]int
	halted          int // slots stopped by hand

	dirty   []*slot // to be reconciled before Step returns
	effects []Effect
}

// New returns a Core with no programs. Its first event is Configured.
func New(opt Options) *Core {
	return &Core{
		init:   opt.Init,
		jitter: rand.New(rand.NewPCG(opt.Seed, 0)),
		byName: map[string]*group{},
	}
}

// Step takes in one event and returns what to do about it, in order.
func (c *Core) Step(now Now, event Event) []Effect {
	c.advance(now)
	c.apply(event)
	c.settle()
	for c.expire() {
		c.settle()
	}
	c.considerExit()

	effects := c.effects
	c.effects = nil
	return effects
}

// Never is a deadline that does not come.
const Never = time.Duration(1<<63 - 1)

// Wake says when the Core next needs a TimePassed: at mono, or at wall,
// whichever comes first. They are Never and the zero time where nothing is due.
func (c *Core) Wake() (mono time.Duration, wall time.Time) {
	if at := c.calendar.first(); at != Never {
		wall = time.Unix(0, int64(at))
	}
	return min(c.deadlines.first(), c.hurryAt()), wall
}

func (c *Core) apply(event Event) {
	switch e := event.(type) {
	case Configured:
		c.configure(e)
	case Requested:
		c.request(e)
	case FilesChanged:
		c.filesChanged(e.Program)
	case ShutdownRequested:
		c.shutdownRequested(e)
	case slotEvent:
		if s := c.slot(e.Slot()); s != nil {
			c.touch(s)
			c.applyTo(s, e)
		}
	}
}

// applyTo ignores an event that the slot's state has no use for: news from
// outside can always cross a decision on its way out.
func (c *Core) applyTo(s *slot, event slotEvent) {
	switch e := event.(type) {
	case Spawned:
		c.spawned(s, e.PID)
	case SpawnFailed:
		c.spawnFailed(s, e)
	case SpawnCancelled:
		c.spawnCancelled(s)
	case CopyFound:
		c.copyFound(s, e.PID)
	case CopyEnded:
		c.copyEnded(s)
	case BecameReady:
		c.becameReady(s)
	case FellSick:
		c.fellSick(s, e.Reason)
	case Exited:
		c.exited(s, e)
	case Emptied:
		c.emptied(s)
	case LockGranted:
		c.lockGranted(s)
	case LockDelayed:
		c.lockDelayed(s, e)
	case LockRefused:
		c.lockRefused(s, e)
	case LockLost:
		c.lockLost(s, e)
	}
}

// touch has s reconciled before Step returns.
func (c *Core) touch(s *slot) {
	if !s.dirty {
		s.dirty = true
		c.dirty = append(c.dirty, s)
	}
}

// settle reconciles slots until none is left that another's change affects.
func (c *Core) settle() {
	for i := 0; i < len(c.dirty); i++ {
		s := c.dirty[i]
		s.dirty = false
		if !s.dropped {
			c.reconcile(s)
		}
	}
	clear(c.dirty)
	c.dirty = c.dirty[:0]
}

func (c *Core) reconcile(s *slot) {
	if c.wanted(s) {
		c.bringUp(s)
	} else {
		c.bringDown(s)
	}
	c.roll(s)
	c.tellNeighbours(s)
	c.answer(s)
	c.deadlines.set(&s.timer, c.deadline(s))
	c.calendar.set(&s.alarm, c.nextSlot(s))
	if s.want == Gone && !s.state.live() {
		c.drop(s)
	}
}

func (c *Core) wanted(s *slot) bool { return s.want == Up && c.shutdown == nil }

// enter is the one place where a slot's state changes.
func (c *Core) enter(s *slot, state State) {
	if s.state == state {
		return
	}
	if s.state == Duplicate {
		c.emit(Close{s.id})
	}
	c.census[s.state]--
	c.census[state]++
	s.state, s.since = state, c.now
	c.touch(s)
	c.tellNeighbours(s)
	c.emit(Entered{s.id, state})
}

func (c *Core) slot(id ID) *slot {
	if g := c.byName[id.Program]; g != nil && id.Replica < len(g.slots) {
		return g.slots[id.Replica]
	}
	return nil
}

func (c *Core) touchAll() {
	for _, g := range c.groups {
		c.touchGroup(g)
	}
}

func (c *Core) touchGroup(g *group) {
	for s := range g.all() {
		c.touch(s)
	}
}

func (c *Core) emit(e Effect) { c.effects = append(c.effects, e) }

func (c *Core) report(s *slot, level slog.Level, format string, args ...any) {
	c.emit(Report{level, s.name(), fmt.Sprintf(format, args...)})
}
