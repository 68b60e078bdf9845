package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"tend/supervisor/cascade"
	"tend/supervisor/config"
	"tend/supervisor/control"
	"tend/supervisor/lifecycle"
	"tend/supervisor/mailbox"
	"tend/supervisor/output"
	"tend/supervisor/process"
)

// progressInterval is how often a command that takes long says what it waits for.
const progressInterval = 500 * time.Millisecond

var errShuttingDown = errors.New("tend is shutting down")

// ask has the loop do a task, and waits for it. The task may still run after
// an error from ctx, so its results are not to be read then.
func (s *Supervisor) ask(ctx context.Context, task func() error) error {
	result := make(chan error, 1)
	s.tasks.Post(func() { result <- task() })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-s.done:
		select {
		case err := <-result:
			return err
		default:
			return errShuttingDown
		}
	}
}

// Info implements control.Backend.
func (s *Supervisor) Info() control.Info { return s.info }

// choose returns the slots that names select, in start order.
func (s *Supervisor) choose(names []string) ([]*slot, error) {
	everything := len(names) == 0 || slices.Contains(names, "all")
	matched := make(map[string]bool, len(names))
	var globs []string
	for _, name := range names {
		if matched[name] = name == "all"; strings.ContainsAny(name, "*?[") {
			globs = append(globs, name)
		}
	}
	var chosen []*slot
	for id := range s.core.Slots() {
		sl, hit := s.slots[id], everything
		for _, own := range []string{id.Program, sl.name} {
			if _, named := matched[own]; named {
				matched[own], hit = true, true
			}
			for _, glob := range globs {
				if ok, _ := path.Match(glob, own); ok {
					matched[glob], hit = true, true
				}
			}
		}
		if hit {
			chosen = append(chosen, sl)
		}
	}
	for _, name := range names {
		if !matched[name] {
			return nil, s.unknown(name)
		}
	}
	return chosen, nil
}

func (s *Supervisor) unknown(name string) error {
	var known []string
	for _, p := range s.config.Programs {
		if p.Name == name {
			return &control.Error{Status: http.StatusNotFound, Message: fmt.Sprintf("%q has no replicas", name)}
		}
		known = append(known, p.Name)
	}
	message := fmt.Sprintf("there is no program %q%s", name, config.DidYouMean(name, known))
	return &control.Error{Status: http.StatusNotFound, Message: message}
}

// A waiter is a command that waits for the answers of its slots.
type waiter struct {
	up      bool
	answers *mailbox.Box[control.Progress]
	pending map[*slot]bool // belongs to the loop
}

func (s *Supervisor) request(verb lifecycle.Verb, slots []*slot) *waiter {
	w := &waiter{verb.Up(), mailbox.New[control.Progress](), make(map[*slot]bool, len(slots))}
	ids := make([]lifecycle.ID, len(slots))
	for i, sl := range slots {
		ids[i], w.pending[sl], sl.waiters = sl.id, true, append(sl.waiters, w)
	}
	s.saver.stale = true
	s.step(lifecycle.Requested{Verb: verb, Slots: ids})
	return w
}

func (s *Supervisor) answer(sl *slot, e lifecycle.Answer) {
	p := sl.progress(e.Reason)
	p.Done, p.OK = true, e.OK
	sl.waiters = slices.DeleteFunc(sl.waiters, func(w *waiter) bool {
		if w.up == e.Up {
			delete(w.pending, sl)
			w.answers.Post(p)
		}
		return w.up == e.Up
	})
}

func (sl *slot) progress(reason string) control.Progress {
	p := control.Progress{Name: sl.name, State: sl.state.Public().String(), Text: sl.explain(reason)}
	if tree := sl.tree(); tree != nil {
		p.PID = tree.Main().PID
	}
	return p
}

// Command implements control.Backend.
func (s *Supervisor) Command(ctx context.Context, verb lifecycle.Verb, names []string, tell func(control.Progress)) error {
	unrunnable, err := s.vetRestart(ctx, verb, names)
	if err != nil {
		return err
	}
	var w *waiter
	var count int
	err = s.ask(ctx, func() error {
		slots, err := s.choose(names)
		if err != nil {
			return err
		}
		slots = slices.DeleteFunc(slots, func(sl *slot) bool { return unrunnable[sl] != nil })
		w, count = s.request(verb, slots), len(slots)
		return nil
	})
	if err != nil {
		return err
	}
	for _, refusal := range unrunnable {
		tell(*refusal)
	}
	// A stop that has been confirmed must stick, even if tend is killed next.
	stored := make(chan struct{})
	s.tasks.Post(func() { s.saver.waiting = append(s.saver.waiting, func() { close(stored) }) })
	select {
	case <-stored:
	case <-s.done:
	}
	s.follow(ctx, w, count, tell)
	return nil
}

// vetRestart finds the running processes that a restart could only take down.
func (s *Supervisor) vetRestart(ctx context.Context, verb lifecycle.Verb, names []string) (map[*slot]*control.Progress, error) {
	if verb != lifecycle.Restart {
		return nil, nil
	}
	specs, refusals := map[*slot]*config.Spec{}, map[*slot]*control.Progress{}
	err := s.ask(ctx, func() error {
		slots, err := s.choose(names)
		for _, sl := range slots {
			if sl.tree() != nil {
				specs[sl], refusals[sl] = sl.spec, new(sl.progress(""))
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for sl, spec := range specs {
		if err := s.runnable(sl.id, spec); err != nil {
			refusals[sl].Done, refusals[sl].Text = true, "not restarted, as it could not start again: "+err.Error()
		} else {
			delete(refusals, sl)
		}
	}
	return refusals, nil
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
				news, stopping = append(news, sl.progress(s.core.Status(id).Reason)), append(stopping, tree)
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

// Shutdown implements control.Backend.
func (s *Supervisor) Shutdown(ctx context.Context, tell func(control.Progress)) error {
	var w *waiter
	var slots []*slot
	err := s.ask(ctx, func() error {
		s.step(lifecycle.ShutdownRequested{By: "asked by \"tend shutdown\""})
		slots, _ = s.choose(nil)
		slots = slices.DeleteFunc(slots, func(sl *slot) bool { return sl.run == nil })
		w = s.request(lifecycle.Halt, slots) // which, by now, only waits
		return nil
	})
	if err != nil {
		return err
	}
	s.follow(ctx, w, len(slots), tell)
	select {
	case <-s.done:
	case <-ctx.Done():
	}
	return nil
}

// Signal implements control.Backend.
func (s *Supervisor) Signal(ctx context.Context, sig syscall.Signal, names []string, tell func(control.Progress)) error {
	var news []control.Progress
	err := s.ask(ctx, func() error {
		slots, err := s.choose(names)
		for _, sl := range slots {
			p := sl.progress("not signalled: it has no process")
			if p.Done, p.OK = true, s.core.Status(sl.id).PID != 0; p.OK {
				sl.tree().Signal(sig)
				p.Text = "sent " + config.SignalName(sig)
			}
			news = append(news, p)
		}
		return err
	})
	if err != nil {
		return err
	}
	s.keeper.Members() // returns once the signals have been sent
	for _, p := range news {
		tell(p)
	}
	return nil
}

// Logs implements control.Backend.
func (s *Supervisor) Logs(ctx context.Context, q control.LogQuery, tell func([]output.Line)) error {
	var channels []*output.Channel
	err := s.ask(ctx, func() error {
		slots, err := s.choose(q.Names)
		for _, sl := range slots {
			channels = append(channels, sl.output)
		}
		return err
	})
	if err != nil {
		return err
	}
	if !q.Follow {
		var lines []output.Line
		for _, channel := range channels {
			lines = append(lines, channel.Recent(q.Lines)...)
		}
		slices.SortStableFunc(lines, func(a, b output.Line) int { return a.Time.Compare(b.Time) })
		tell(lines)
		return nil
	}

	follower := s.hub.Follow(channels, q.Lines)
	defer follower.Close()
	for lines := []output.Line(nil); err == nil; lines, err = follower.Next(ctx) {
		tell(lines)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
