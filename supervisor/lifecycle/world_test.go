package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"tend/supervisor/config"
)

// A world stands where the supervisor does, on fake time. It keeps its own
// account of what the core has ordered, and fails on an order that makes no
// sense by that account.
type world struct {
	fatalf func(format string, args ...any)
	watch  func(Effect) // sees each effect before it is carried out

	core   *Core
	now    Now
	slots  map[ID]*fakeSlot
	pids   int
	exited *int
}

type fakeSlot struct {
	spec  *config.Spec
	state State
	run   *fakeRun
	lease fakeLease
	asked map[bool]bool // commands that await an answer, by Verb.Up
}

type fakeLease int

const (
	notAsked fakeLease = iota
	wanted
	granted
	lost
)

type fakeRun struct {
	digest    string
	pid       int // zero until Spawn is answered
	cancelled bool
	copy      bool // the process is somebody else's
	mainEnded bool
	empty     bool
	stoppedAt *time.Duration
	killed    bool
}

func (r *fakeRun) alive() bool { return r != nil && r.pid != 0 && !r.empty && !r.copy }

var epoch = time.Date(2030, time.January, 7, 11, 59, 30, 0, time.UTC)

func newWorld(opt Options, fatalf func(string, ...any), watch func(Effect)) *world {
	return &world{fatalf: fatalf, watch: watch, core: New(opt), now: Now{Wall: epoch}, slots: map[ID]*fakeSlot{}, pids: 100}
}

func (w *world) require(ok bool, effect Effect, otherwise string) {
	if !ok {
		w.fatalf("at %v: %T%+v, but %s", w.now.Mono, effect, effect, otherwise)
	}
}

func (w *world) step(event Event) {
	if e, ok := event.(Requested); ok {
		for _, id := range e.Slots {
			w.slots[id].asked[e.Verb.Up()] = true
		}
	}
	for _, effect := range w.core.Step(w.now, event) {
		w.watch(effect)
		w.carryOut(effect)
	}
	if mono, wall := w.core.Wake(); mono <= w.now.Mono || !wall.IsZero() && !wall.After(w.now.Wall) {
		w.fatalf("at %v: the core wants to be woken in the past, at %v or %v", w.now.Mono, mono, wall)
	}
	for id := range w.core.Slots() {
		if st := w.core.Status(id); st.State != w.slots[id].state.Public() {
			w.fatalf("%v is %v, and was last said to be %v", id, st.State, w.slots[id].state)
		}
	}
}

func (w *world) carryOut(effect Effect) {
	switch e := effect.(type) {
	case Exit:
		w.require(w.exited == nil, e, "it has exited before")
		for id, s := range w.slots {
			w.require(s.run == nil && s.lease == notAsked, e, fmt.Sprint(id, " has a run or a lease"))
		}
		w.exited = &e.Code
	case Assign:
		if w.slots[e.ID] == nil {
			w.slots[e.ID] = &fakeSlot{asked: map[bool]bool{}}
		}
		w.slots[e.ID].spec = e.Spec
	case SlotEffect:
		s := w.slots[e.Slot()]
		w.require(s != nil, e, "there is no such slot")
		w.carryOutFor(s, e)
	}
}

func (w *world) carryOutFor(s *fakeSlot, effect SlotEffect) {
	r := s.run
	switch e := effect.(type) {
	case Entered:
		s.state = e.State
	case Spawn:
		w.require(r == nil, e, "the slot has a run")
		w.require(s.spec.Process.ClusterLock == "" || s.lease == granted, e, "it has no cluster lock")
		s.run = &fakeRun{digest: s.spec.Process.Digest()}
	case CancelSpawn:
		w.require(r != nil && r.pid == 0, e, "no spawn is under way")
		r.cancelled = true
	case Stop:
		w.require(r != nil && r.pid != 0 && !r.empty, e, "there is no process")
		w.require(r.stoppedAt == nil, e, "it has had its signal")
		r.stoppedAt = new(w.now.Mono)
	case Warn:
		w.require(r != nil && r.stoppedAt != nil, e, "it has had no stop signal")
	case Kill:
		w.require(r != nil && r.pid != 0, e, "there is no process")
		r.killed = true
	case Close:
		w.require(r != nil, e, "there is no run")
		w.require(!r.alive() || r.killed && w.core.ShuttingDown(), e, "its tree is not empty")
		s.run = nil
	case Acquire:
		w.require(s.lease == notAsked, e, "it has asked before")
		s.lease = wanted
	case Release:
		w.require(s.lease != notAsked, e, "it has not asked")
		w.require(!r.alive(), e, "its tree is not empty")
		s.lease = notAsked
	case Answer:
		w.require(s.asked[e.Up], e, "nobody has asked")
		delete(s.asked, e.Up)
	case Drop:
		w.require(r == nil && s.lease == notAsked && len(s.asked) == 0, e, "it has a run, a lease or a command")
		delete(w.slots, e.ID)
	}
}

// sleep lets time pass, and wakes the core just when it has asked for it.
func (w *world) sleep(d time.Duration, afterWake func()) {
	for end := w.now.Mono + d; w.now.Mono < end && w.exited == nil; {
		mono, wall := w.core.Wake()
		if !wall.IsZero() {
			mono = min(mono, w.now.Mono+wall.Sub(w.now.Wall))
		}
		pass := min(mono, end) - w.now.Mono
		w.now = Now{w.now.Mono + pass, w.now.Wall.Add(pass)}
		if mono <= end {
			w.step(TimePassed{})
			afterWake()
		}
	}
}

// setClock moves the wall clock alone, as an administrator or a suspend does.
func (w *world) setClock(by time.Duration) {
	w.now.Wall = w.now.Wall.Add(by)
	w.step(TimePassed{})
}

func (w *world) spawn(id ID) {
	w.pids++
	w.slots[id].run.pid = w.pids
	w.step(Spawned{id, w.pids})
}

func (w *world) findCopy(id ID) {
	w.pids++
	r := w.slots[id].run
	r.pid, r.copy = w.pids, true
	w.step(CopyFound{id, w.pids})
}

func (w *world) exit(e Exited) {
	r := w.slots[e.ID].run
	r.mainEnded, r.empty = true, e.Leftovers == 0
	w.step(e)
}

func (w *world) empty(id ID) {
	w.slots[id].run.empty = true
	w.step(Emptied{id})
}

// replaceCore is tend's death, and the start of the next with cfg.
func (w *world) replaceCore(cfg *config.Config, downtime time.Duration) {
	records := slices.Collect(w.core.Records())
	w.core = New(Options{Init: w.core.init})
	w.now = Now{w.now.Mono + downtime, w.now.Wall.Add(downtime)}
	old := w.slots
	w.slots = map[ID]*fakeSlot{}
	for i, r := range records {
		switch s := old[r.ID]; {
		case r.State == Launching:
			records[i].State = Stopped
		case r.Live():
			s.state, s.asked, s.run.stoppedAt = Stopped, map[bool]bool{}, nil
			w.slots[r.ID] = s
		}
	}
	w.step(Configured{cfg, records})
	for _, r := range records {
		if s := w.slots[r.ID]; r.Live() && s != nil && s.run != nil && s.run.mainEnded {
			w.step(Exited{ID: r.ID, Leftovers: 1})
		}
	}
}
