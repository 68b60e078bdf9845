package supervisor

import (
	"context"
	"slices"
	"syscall"
	"time"

	"tend/supervisor/cascade"
	"tend/supervisor/control"
	"tend/supervisor/lifecycle"
	"tend/supervisor/mailbox"
	"tend/supervisor/process"
)

// progressInterval is how often a command that takes long says what it waits for.
const progressInterval = 500 * time.Millisecond

// A waiter is a command that waits for the answers of its slots.
type waiter struct {
	up      bool
	answers *mailbox.Box[control.Progress]

	// These belong to the loop.
	pending map[*slot]bool
	busy    map[*slot]bool // had a process when the command came
}

func (s *Supervisor) request(verb lifecycle.Verb, slots []*slot) *waiter {
	w := &waiter{verb.Up(), mailbox.New[control.Progress](), map[*slot]bool{}, map[*slot]bool{}}
	ids := make([]lifecycle.ID, len(slots))
	for i, sl := range slots {
		ids[i], sl.waiters = sl.id, append(sl.waiters, w)
		w.pending[sl], w.busy[sl] = true, sl.tree() != nil
	}
	s.saver.stale = true
	s.step(lifecycle.Requested{Verb: verb, Slots: ids})
	return w
}

func (s *Supervisor) answer(sl *slot, e lifecycle.Answer) {
	sl.waiters = slices.DeleteFunc(sl.waiters, func(w *waiter) bool {
		if w.up == e.Up {
			delete(w.pending, sl)
			// After the rest of this step's effects, which may change the slot's
			// state, or drop it as the core has already.
			p := sl.progress(e.Reason)
			s.tasks.Post(func() { w.answers.Post(s.outcome(sl, p, e, w.busy[sl])) })
		}
		return w.up == e.Up
	})
}

// outcome makes p a command's last word on a slot.
func (s *Supervisor) outcome(sl *slot, p control.Progress, e lifecycle.Answer, hadProcess bool) control.Progress {
	p.Done, p.OK = true, e.OK
	if s.slots[sl.id] != sl {
		return p
	}
	switch st := s.core.Status(sl.id); {
	case !e.OK:
		p.State, p.PID = st.State.String(), st.PID
	case !e.Up && hadProcess && len(st.History) > 0:
		// A stop that took SIGKILL must not read like a clean one.
		if last := st.History[len(st.History)-1]; last.Exit != nil && last.Exit.Code == 128+int(syscall.SIGKILL) {
			p.Text = last.Text
		}
	}
	return p
}

func (sl *slot) progress(reason string) control.Progress {
	p := control.Progress{Name: sl.name, State: sl.state.Public().String(), Text: sl.explain(reason)}
	if tree := sl.tree(); tree != nil {
		p.PID = tree.Main().PID
	}
	return p
}

// follow passes on count answers, and meanwhile what they are waiting for.
func (s *Supervisor) follow(ctx context.Context, w *waiter, count int, tell func(control.Progress)) {
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for over := false; ; {
		for _, p := range w.answers.Take() {
			tell(p)
			count--
		}
		if count == 0 || over {
			return
		}
		select {
		case <-w.answers.Ready():
		case <-ticker.C:
			s.tellPending(ctx, w, tell)
		case <-s.done:
			over = true
		case <-ctx.Done():
			return
		}
	}
}

func (s *Supervisor) tellPending(ctx context.Context, w *waiter, tell func(control.Progress)) {
	const most = 20
	var news []control.Progress
	var stopping []*process.Tree
	if s.ask(ctx, func() error {
		s.step(lifecycle.TimePassed{})
		for id := range s.core.Slots() {
			if sl := s.slots[id]; w.pending[sl] && len(news) < most {
				var tree *process.Tree
				if sl.state >= lifecycle.Stopping {
					tree = sl.run.tree
				}
				p := sl.progress(s.core.Status(id).Reason)
				if p.Text == "" && w.up && sl.state == lifecycle.Running {
					p.Text = "waiting to see how it goes"
				}
				news, stopping = append(news, p), append(stopping, tree)
			}
		}
		return nil
	}) != nil {
		return
	}
	for i, members := range s.keeper.Members(stopping...) {
		if len(members) > 0 {
			news[i].Text = "waiting for " + cascade.Describe(members...) + "; " + news[i].Text
		}
		tell(news[i])
	}
}
