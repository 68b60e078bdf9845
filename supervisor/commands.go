package supervisor

import (
	"context"
	"slices"
	"syscall"

	"tend/supervisor/config"
	"tend/supervisor/control"
	"tend/supervisor/lifecycle"
)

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
		if err := runnable(sl.id, spec, s.environ); err != nil {
			refusals[sl].Done, refusals[sl].Text = true, "not restarted, as it could not start again: "+err.Error()
		} else {
			delete(refusals, sl)
		}
	}
	return refusals, nil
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
	s.keeper.Bar()() // so that the loop hears first of every process that is running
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
	s.keeper.Flush()
	for _, p := range news {
		tell(p)
	}
	return nil
}
