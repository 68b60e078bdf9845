package process

import (
	"context"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"tend/proctable"
	"tend/supervisor/cascade"
	"tend/supervisor/exit"
)

// blindInterval is how often a tree that is ending is looked at while the
// process table can't be read.
const blindInterval = 20 * time.Millisecond

// look does what the state of the tree calls for. It comes after each order,
// and after each end that may matter.
func (t *Tree) look(view *census) {
	if t.status == nil && t.stop == nil && !t.killing {
		return
	}
	members, sure := view.members(t)
	t.seen = members
	if !sure && len(members) == 0 && proctable.Available() == nil && len(t.orphans) > 0 {
		return // only zombies, and reaping them brings the next look
	}
	if t.status != nil && !t.reported {
		t.reported = true
		if t.observer.Exited != nil {
			t.observer.Exited(*t.status, len(members))
		}
	}
	if t.status != nil && len(members) == 0 {
		t.close()
		if t.observer.Emptied != nil {
			t.observer.Emptied()
		}
		return
	}

	again := t.signal(members)
	if !sure && t.status != nil {
		again = time.Now().Add(blindInterval)
	}
	t.lookAgainAt(again)
	t.watchForeigners(members)
}

// signal sends what is due, and says when more may be.
func (t *Tree) signal(members []proctable.Process) (again time.Time) {
	var orders []cascade.Order
	switch {
	case t.killing:
		for _, p := range members {
			t.send(p, syscall.SIGKILL)
		}
	case t.stop == nil:
	case t.lastCall:
		var why string
		t.lastCall = false
		if orders, why = t.stop.LastCall(members); why != "" && t.observer.Warned != nil {
			t.observer.Warned(why)
		}
	default:
		orders, again = t.stop.Next(time.Now(), members)
	}
	for _, o := range orders {
		t.send(o.To, o.Signal)
		t.send(o.To, syscall.SIGCONT) // or a suspended process would never hear it
	}
	return again
}

// send ignores failure: the process has ended, or it is one that tend may not
// signal, which shows when it outlives SIGKILL.
func (t *Tree) send(p proctable.Process, sig syscall.Signal) {
	if p.Start == 0 || t.reaps(p) {
		_ = syscall.Kill(p.PID, sig)
	} else {
		_ = p.Signal(sig)
	}
}

// reaps reports whether p is a child, whose pid is ours until we reap it, and
// whose end brings a look.
func (t *Tree) reaps(p proctable.Process) bool {
	return t.orphans[p.PID] || p.PID == t.main.PID && !t.foreign && t.status == nil
}

func (t *Tree) lookAgainAt(at time.Time) {
	if t.again != nil {
		t.again.Stop()
	}
	if !at.IsZero() {
		t.again = time.AfterFunc(time.Until(at), func() { t.do(func() { t.keeper.touch(t) }) })
	}
}

// watchForeigners asks to hear of the ends that raise no SIGCHLD: those that
// the cascade waits for, and those that may leave the tree empty.
func (t *Tree) watchForeigners(members []proctable.Process) {
	if len(members) == 1 && t.reaps(members[0]) {
		return
	}
	inTree := make(map[int]bool, len(members))
	for _, p := range members {
		inTree[p.PID] = true
		matters := !inTree[p.Parent] || t.stop != nil && t.stop.Reached(p.PID)
		if matters && p.Start != 0 && !t.reaps(p) {
			t.watch(p.ID)
		}
	}
}

func (t *Tree) watch(id proctable.ID) {
	if t.watched[id] != nil {
		return
	}
	if t.watched == nil {
		t.watched = map[proctable.ID]context.CancelFunc{}
	}
	ctx, cancel := context.WithCancel(context.Background())
	t.watched[id] = cancel
	witness := id.Witness()
	go func() {
		defer cancel()
		defer witness.Close()
		if witness.Wait(ctx) != nil {
			return
		}
		status := exit.Unknown
		if id == t.main && t.tag != NoTag { // a stranger's status is not worth waiting for
			if told, known := witness.Status(ctx); known {
				status = exit.Of(told)
			}
		}
		t.do(func() {
			delete(t.watched, id)
			if id == t.main && t.foreign && t.status == nil {
				t.mainEnded(status)
			}
			t.keeper.touch(t)
		})
	}()
}

// inspector answers a cascade's questions from the process table.
type inspector struct{}

// Shell goes by the command line: a script's process bears the script's name.
func (inspector) Shell(pid int) bool {
	args, _ := proctable.Args(pid)
	if len(args) > 1 && filepath.Base(args[0]) == "busybox" {
		args = args[1:]
	}
	if len(args) == 0 {
		return false
	}
	switch strings.TrimPrefix(filepath.Base(args[0]), "-") {
	case "sh", "bash", "dash", "ash", "zsh", "ksh", "mksh":
		return true
	}
	return false
}

func (inspector) Catches(pid int, sig syscall.Signal) bool { return proctable.Catches(pid, sig) }

// Pipe leaves out tend's own stdin, which a foreground command inherits.
func (inspector) Pipe(pid, fd int) (uint64, bool) {
	inode, ok := proctable.Pipe(pid, fd)
	if ok {
		own, _ := proctable.Pipe(syscall.Getpid(), 0)
		ok = inode != own
	}
	return inode, ok
}
