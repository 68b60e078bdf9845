package process

import (
	"context"
	"syscall"
	"time"

	"tend/proctable"
	"tend/supervisor/cascade"
	"tend/supervisor/exit"
)

// An Observer is told what becomes of a tree. Any field may be nil; none may
// block, or call the Keeper's Spawn.
type Observer struct {
	// Started comes before all else, from Spawn.
	Started func(*Tree)
	// Suspended says a stop signal has suspended the main process.
	Suspended func()
	// Exited says the main process has ended, and how many others remain.
	Exited func(status exit.Status, leftovers int)
	// Emptied comes last, after Exited.
	Emptied func()
	// Warned explains a last call that had someone to warn.
	Warned func(why string)
	// Reaped tells an heir of the end of each orphan.
	Reaped func(pid int)
}

// A Tree is a main process and all its descendants, wherever they have gone.
// Its methods but Members return at once, and do nothing once it is empty.
type Tree struct {
	keeper     *Keeper
	main       proctable.ID // Start is zero where it could not be read
	tag        Tag
	addedShell bool
	foreign    bool // not descended from this process, so wait tells nothing
	observer   Observer

	// The rest belongs to the Keeper's goroutine.
	status   *exit.Status // once the main process has ended
	reported bool
	orphans  map[int]bool
	seen     []proctable.Process
	watched  map[proctable.ID]context.CancelFunc
	stop     *cascade.Cascade
	lastCall bool // is due
	killing  bool
	again    *time.Timer
	timers   []*time.Timer
	dirty    bool
	over     bool
}

// Main returns the main process.
func (t *Tree) Main() proctable.ID { return t.main }

// Tag returns the tag that the tree's processes bear.
func (t *Tree) Tag() Tag { return t.tag }

func (t *Tree) do(task func()) {
	t.keeper.inbox.Post(func() {
		if !t.over {
			task()
		}
	})
}

// Signal sends sig to the main process.
func (t *Tree) Signal(sig syscall.Signal) {
	t.do(func() {
		if t.status == nil {
			t.send(proctable.Process{ID: t.main}, sig)
		}
	})
}

// SignalGroup sends sig to the process group that the main process leads.
func (t *Tree) SignalGroup(sig syscall.Signal) {
	t.do(func() {
		if t.status == nil {
			_ = syscall.Kill(-t.main.PID, sig)
		}
	})
}

// Stop begins a cascade, in place of any that has begun.
func (t *Tree) Stop(plan cascade.Plan) {
	t.do(func() {
		main := t.main.PID
		if t.status != nil {
			main = 0
		}
		t.stop = cascade.New(plan, main, t.addedShell, inspector{})
		t.keeper.touch(t)
	})
}

// Warn makes the last call of the cascade that Stop began.
func (t *Tree) Warn() {
	t.do(func() {
		t.lastCall = true
		t.keeper.touch(t)
	})
}

// Kill sends SIGKILL to every process, until there is none.
func (t *Tree) Kill() {
	t.do(func() {
		t.killing = true
		t.keeper.touch(t)
	})
}

// KillIn makes the last call and then kills, so that the tree is gone after d.
func (t *Tree) KillIn(d time.Duration) {
	t.do(func() {
		t.timers = append(t.timers, time.AfterFunc(d-cascade.Notice(d), t.Warn), time.AfterFunc(d, t.Kill))
	})
}

// Forget leaves the tree to itself. The observer hears no more.
func (t *Tree) Forget() { t.do(t.close) }

// Members lists the living processes of each tree, parents first.
func (k *Keeper) Members(trees ...*Tree) [][]proctable.Process {
	lists := make([][]proctable.Process, len(trees))
	k.call(func() {
		view := census{keeper: k}
		for i, t := range trees {
			if t != nil && !t.over {
				lists[i], _ = view.members(t)
			}
		}
	})
	return lists
}

// Adopt makes a tree of processes that this Keeper did not spawn: those that
// bear tag, and main with its descendants. main may have ended, or be zero.
func (k *Keeper) Adopt(main proctable.ID, tag Tag, addedShell bool, observer Observer) *Tree {
	t := &Tree{keeper: k, main: main, tag: tag, addedShell: addedShell, foreign: true, observer: observer}
	if p, err := proctable.Get(main.PID); err == nil && p.ID == main && p.Parent == k.self {
		t.foreign = false // a child from before an exec
	}
	k.register(t)
	if t.foreign {
		t.do(func() {
			if main.Alive() {
				t.watch(main)
			} else {
				t.mainEnded(exit.Unknown)
			}
		})
	}
	return t
}

// Strays makes a tree of the orphans that no other claims, now and later.
func (k *Keeper) Strays(observer Observer) *Tree {
	t := &Tree{keeper: k, observer: observer}
	t.do(func() {
		k.heir = t
		t.mainEnded(exit.Status{})
	})
	return t
}

func (t *Tree) mainEnded(status exit.Status) {
	t.status = &status
	t.keeper.touch(t)
}

func (t *Tree) close() {
	t.over = true
	k := t.keeper
	k.unregister(t)
	for pid := range t.orphans {
		k.orphans[pid] = nil
	}
	if k.heir == t {
		k.heir = nil
	}
	for _, cancel := range t.watched {
		cancel()
	}
	for _, timer := range append(t.timers, t.again) {
		if timer != nil {
			timer.Stop()
		}
	}
}
