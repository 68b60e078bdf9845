package supervisor

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"tend/proctable"
	"tend/supervisor/config"
	"tend/supervisor/lifecycle"
	"tend/supervisor/probe"
	"tend/supervisor/process"
)

// checks are the probes at work on a run.
type checks struct {
	ready  check[*config.Ready]
	health check[*config.Health]
	memory check[config.Size]
}

// A check is a probe, and the setting that it was started for.
type check[Setting comparable] struct {
	setting Setting
	cancel  func()
}

// set has the check run for a setting, or for the zero setting not at all.
func (c *check[Setting]) set(setting Setting, start func() (cancel func())) {
	if setting == c.setting {
		return
	}
	if c.cancel != nil {
		c.cancel()
	}
	var none Setting
	if c.setting, c.cancel = setting, nil; setting != none {
		c.cancel = start()
	}
}

func (c *checks) stop() {
	c.ready.set(nil, nil)
	c.health.set(nil, nil)
	c.memory.set(0, nil)
}

// syncChecks runs just the probes that the slot's state and spec call for.
func (s *Supervisor) syncChecks(sl *slot) {
	r := sl.run
	if r == nil {
		return
	}
	var (
		ready  *config.Ready
		health *config.Health
		memory config.Size
	)
	switch spec := sl.spec; sl.state {
	case lifecycle.Launching:
		if spec.Ready != nil && spec.Ready.Log != nil { // its first line may be the one
			ready = spec.Ready
		}
	case lifecycle.Starting:
		ready, memory = spec.Ready, spec.MaxMemory
		if r.notified {
			s.forRun(sl)(func() { s.becameReady(sl) })
		}
	case lifecycle.Running, lifecycle.Finishing:
		health, memory = spec.Health, spec.MaxMemory
	}
	r.checks.ready.set(ready, func() func() { return s.awaitReady(sl, ready) })
	r.checks.health.set(health, func() func() { return s.watchHealth(sl, *health) })
	r.checks.memory.set(memory, func() func() { return s.watchMemory(sl, memory) })
}

func (s *Supervisor) becameReady(sl *slot) {
	sl.run.notified, sl.run.trouble = true, ""
	s.step(lifecycle.BecameReady{ID: sl.id})
}

func (s *Supervisor) awaitReady(sl *slot, ready *config.Ready) (cancel func()) {
	during := s.forRun(sl)
	passed := func() { during(func() { s.becameReady(sl) }) }
	switch {
	case ready.Log != nil:
		sl.run.trouble = "no line of its output has matched ready.log"
		return sl.output.Expect(ready.Log, passed)
	case ready.Notify:
		sl.run.trouble = "it has not sent READY=1"
	case ready.Check != nil:
		ctx, cancel := context.WithCancel(context.Background())
		exec := s.probeExec(sl, *ready.Check)
		go func() {
			failed := func(err error) { during(func() { sl.run.trouble = "the readiness check fails: " + err.Error() }) }
			if probe.Until(ctx, *ready.Check, exec, failed) == nil {
				passed()
			}
		}()
		return cancel
	}
	return nil
}

func (s *Supervisor) watchHealth(sl *slot, health config.Health) (cancel func()) {
	during := s.forRun(sl)
	sl.run.trouble = ""
	return probe.Monitor(health, s.probeExec(sl, health.Check), func(err error, sick bool) {
		during(func() {
			switch {
			case err == nil:
				sl.run.trouble = ""
				s.log.report(slog.LevelInfo, sl.name, "the health check passes again")
			case sick:
				sl.run.trouble = ""
				s.step(lifecycle.FellSick{ID: sl.id, Reason: fmt.Sprintf("the health check failed %s: %v", times(health.Failures), err)})
			default:
				sl.run.trouble = "the health check fails: " + err.Error()
				s.log.report(slog.LevelWarn, sl.name, sl.run.trouble)
			}
		})
	})
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprint(n, " times in a row")
}

func (s *Supervisor) watchMemory(sl *slot, limit config.Size) (cancel func()) {
	during, tree := s.forRun(sl), sl.run.tree
	measure := func() int64 {
		members := s.keeper.Members(tree)[0]
		// PSS is costly to read, and never more than RSS.
		if rss := memoryOf(members, false); rss <= int64(limit) {
			return rss
		}
		return memoryOf(members, true)
	}
	return probe.Memory(limit, measure, func(used config.Size) {
		during(func() {
			s.step(lifecycle.FellSick{ID: sl.id, Reason: fmt.Sprintf("it uses %s of memory, over its max_memory of %s", used, limit)})
		})
	})
}

// memoryOf sums RSS or, where asked for and allowed, PSS.
func memoryOf(members []proctable.Process, proportional bool) (bytes int64) {
	for _, p := range members {
		size := p.RSS
		if proportional {
			if pss, err := proctable.PSS(p.PID); err == nil {
				size = pss
			}
		}
		bytes += size
	}
	return bytes
}

// listenForNotify uses a name that the next tend will use too, so that programs
// which it takes back can still be heard.
func (s *Supervisor) listenForNotify() (address string, err error) {
	name := "tend-notify" + strings.TrimPrefix(s.instance.Name, "@tend")
	socket, err := probe.ListenNotify(name, s.notified)
	if err != nil {
		socket, err = probe.ListenNotify(fmt.Sprint(name, ".", os.Getpid()), s.notified)
	}
	if err != nil {
		return "", err
	}
	return socket.Addr(), nil
}

// notified takes a message from any process of a program's tree.
func (s *Supervisor) notified(pid int, m probe.Notification) {
	tree := s.keeper.Owner(pid)
	if tree == nil {
		return
	}
	s.tasks.Post(func() {
		sl := s.slotOf(tree)
		if sl == nil {
			return
		}
		if m.Status != "" {
			sl.run.says = m.Status
		}
		if m.Ready && sl.spec.Ready != nil && sl.spec.Ready.Notify {
			s.becameReady(sl)
		}
	})
}

func (s *Supervisor) slotOf(tree *process.Tree) *slot {
	if sl := s.tags[tree.Tag().Base()]; sl != nil && sl.tree() == tree {
		return sl
	}
	return nil
}
