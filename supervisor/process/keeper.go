// Package process spawns, signals and reaps. It is the only caller of wait.
//
// A Keeper makes tend the subreaper of all it starts, and knows each spawned
// process with all its descendants as a Tree. One goroutine reaps and signals,
// so a child's pid is never signalled after it has been reaped.
package process

import (
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"tend/proctable"
	"tend/supervisor/exit"
	"tend/supervisor/mailbox"
)

// A Keeper looks after all of this process's children. There can be only one.
type Keeper struct {
	self    int
	inbox   *mailbox.Box[func()]
	sigchld chan os.Signal
	stray   func(proctable.Process)
	forker  *forker // nil until ForkApart

	// forking is shared from before each fork until its child is in mains.
	forking sync.RWMutex

	mu     sync.Mutex
	mains  map[int]*Tree // by the main pid, which is also the session's id
	tagged map[Tag]*Tree

	// The rest belongs to the goroutine in run.
	orphans map[int]*Tree // nil for one that no tree claims
	heir    *Tree         // has the orphans that no other tree claims
	dirty   []*Tree       // to be looked at in this turn
	frozen  bool
}

// NewKeeper returns a Keeper that tells stray of each orphan it cannot place.
// It reaps nothing until Start, so that children from before an exec can be
// adopted first.
func NewKeeper(stray func(proctable.Process)) *Keeper {
	k := &Keeper{
		self:    os.Getpid(),
		inbox:   mailbox.New[func()](),
		sigchld: make(chan os.Signal, 1),
		stray:   stray,
		mains:   map[int]*Tree{},
		tagged:  map[Tag]*Tree{},
		orphans: map[int]*Tree{},
	}
	// It fails only in sandboxes that lack it, where orphans go to init.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	return k
}

// Start begins reaping.
func (k *Keeper) Start() { go k.run() }

// Flush returns once the signals that earlier orders call for have been sent.
func (k *Keeper) Flush() { k.call(k.lookAtDirty) }

// Freeze stops reaping until Thaw. When it returns, every earlier order has been
// carried out and every end that was reaped is reported; the rest are zombies.
func (k *Keeper) Freeze() {
	k.call(func() {
		k.frozen = true
		k.lookAtDirty()
	})
}

// Thaw undoes Freeze.
func (k *Keeper) Thaw() {
	k.call(func() {
		k.frozen = false
		k.reap()
	})
}

// Bar waits for the spawns under way, and keeps others waiting until lift is called.
func (k *Keeper) Bar() (lift func()) {
	k.forking.Lock()
	return k.forking.Unlock
}

func (k *Keeper) call(task func()) {
	done := make(chan struct{})
	k.inbox.Post(func() {
		task()
		close(done)
	})
	<-done
}

func (k *Keeper) run() {
	signal.Notify(k.sigchld, syscall.SIGCHLD)
	for reap := true; ; {
		for _, task := range k.inbox.Take() {
			task()
		}
		// A wait that finds nothing still walks the list of all children.
		if reap && !k.frozen {
			k.reap()
		}
		k.lookAtDirty()
		select {
		case <-k.sigchld:
			reap = true
		case <-k.inbox.Ready():
			reap = false
		}
	}
}

func (k *Keeper) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		switch {
		case err == syscall.EINTR:
		case pid <= 0:
			return
		case status.Stopped():
			if t := k.childTree(pid); t != nil && t.observer.Suspended != nil {
				t.observer.Suspended()
			}
		default:
			k.reaped(pid, exit.Of(status))
		}
	}
}

func (k *Keeper) reaped(pid int, status exit.Status) {
	if t, known := k.orphans[pid]; known {
		delete(k.orphans, pid)
		if t != nil {
			delete(t.orphans, pid)
			k.touch(t)
		}
	} else if t := k.childTree(pid); t != nil {
		t.mainEnded(status)
		return
	}
	if k.heir != nil && k.heir.observer.Reaped != nil {
		k.heir.observer.Reaped(pid)
	}
}

// childTree returns the tree whose main process is the child pid.
func (k *Keeper) childTree(pid int) *Tree {
	t := k.session(pid)
	if t == nil || t.status != nil {
		// A child can end before its fork has returned.
		k.Bar()()
		t = k.session(pid)
	}
	if t == nil || t.status != nil {
		return nil
	}
	return t
}

func (k *Keeper) session(pid int) *Tree {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.mains[pid]
}

// Started reports whether pid is the main process of a tagged tree, which is
// one of tend's own. It reads nothing.
func (k *Keeper) Started(pid int) bool {
	t := k.session(pid)
	return t != nil && t.tag != NoTag
}

// Owns reports whether pid is anywhere in one of the Keeper's own trees.
func (k *Keeper) Owns(pid int) bool { return k.Owner(pid) != nil }

// Owner returns the tree that pid is part of, or nil.
func (k *Keeper) Owner(pid int) *Tree {
	k.Bar()() // it may have been forked just now
	for pid > 1 && pid != k.self {
		if t := k.treeTagged(TagOf(pid)); t != nil {
			return t
		}
		if k.Started(pid) {
			return k.session(pid)
		}
		p, err := proctable.Get(pid)
		if err != nil {
			break
		}
		pid = p.Parent
	}
	return nil
}

func (k *Keeper) treeTagged(tag Tag) *Tree {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.tagged[tag.Base()]
}

func (k *Keeper) register(t *Tree) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if t.main.PID != 0 {
		k.mains[t.main.PID] = t
	}
	if t.tag != NoTag {
		k.tagged[t.tag.Base()] = t
	}
}

func (k *Keeper) unregister(t *Tree) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.mains[t.main.PID] == t {
		delete(k.mains, t.main.PID)
	}
	if k.tagged[t.tag.Base()] == t {
		delete(k.tagged, t.tag.Base())
	}
}

func (k *Keeper) touch(t *Tree) {
	if !t.dirty && !t.over {
		t.dirty = true
		k.dirty = append(k.dirty, t)
	}
}

func (k *Keeper) lookAtDirty() {
	view := census{keeper: k}
	for i := 0; i < len(k.dirty); i++ {
		t := k.dirty[i]
		t.dirty = false
		if !t.over {
			t.look(&view)
		}
	}
	k.dirty = nil
}
