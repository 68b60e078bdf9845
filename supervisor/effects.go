package supervisor

import (
	"context"
	"log/slog"

	"tend/proctable"
	"tend/supervisor/cascade"
	"tend/supervisor/exit"
	"tend/supervisor/lifecycle"
	"tend/supervisor/process"
)

func (s *Supervisor) carryOut(effect lifecycle.Effect) {
	switch e := effect.(type) {
	case lifecycle.Report:
		s.log.report(e.Level, e.Name, e.Text)
	case lifecycle.Assign:
		s.assign(e)
	case lifecycle.Exit:
		s.exitCode = &e.Code
	case lifecycle.SlotEffect:
		if sl := s.slots[e.Slot()]; sl != nil {
			s.carryOutFor(sl, e)
		}
	}
}

func (s *Supervisor) carryOutFor(sl *slot, effect lifecycle.SlotEffect) {
	switch e := effect.(type) {
	case lifecycle.Entered:
		s.entered(sl, e.State)
	case lifecycle.Spawn:
		s.spawn(sl, e)
	case lifecycle.CancelSpawn:
		sl.run.withdrawn.Store(true)
	case lifecycle.Stop:
		s.stop(sl, e)
	case lifecycle.Warn:
		sl.run.tree.Warn()
	case lifecycle.Kill:
		sl.run.tree.Kill()
	case lifecycle.Close:
		s.closeRun(sl)
	case lifecycle.Alert:
		s.alert(sl, e)
	case lifecycle.Acquire:
		s.acquire(sl, e)
	case lifecycle.Release:
		s.release(sl)
	case lifecycle.Answer:
		s.answer(sl, e)
	case lifecycle.Drop:
		s.drop(sl)
	}
}

func (s *Supervisor) entered(sl *slot, state lifecycle.State) {
	sl.state = state
	s.saver.stale = true
	s.syncChecks(sl)
	s.followFront(sl)
	switch state {
	case lifecycle.Duplicate:
		s.awaitCopy(sl)
		fallthrough
	case lifecycle.Stopped, lifecycle.Done, lifecycle.Failed, lifecycle.Standby:
		s.sockets.Release(sl.id)
	}
}

// observer turns the news of a run's tree into events.
func (s *Supervisor) observer(sl *slot) process.Observer {
	during, r := s.forRun(sl), sl.run
	// An end waits for the last output, so that the log tells of it after
	// that, and on_failure gets all of it.
	drained := func(event lifecycle.Event) {
		during(func() {
			s.inFlight++
			sl.output.Drain(func() {
				s.tasks.Post(func() { s.inFlight-- })
				during(func() { s.step(event) })
			})
		})
	}
	leftovers := false
	return process.Observer{
		Started: func(tree *process.Tree) {
			s.tasks.Post(func() {
				r.tree = tree
				s.answered(r, lifecycle.Spawned{ID: sl.id, PID: tree.Main().PID})
			})
		},
		Exited: func(status exit.Status, n int) {
			event := lifecycle.Exited{ID: sl.id, Status: status, Leftovers: n}
			if leftovers = n > 0; leftovers {
				during(func() { s.step(event) })
			} else {
				drained(event)
			}
		},
		Emptied: func() {
			if leftovers {
				drained(lifecycle.Emptied{ID: sl.id})
			}
		},
		Warned: func(why string) { during(func() { s.log.report(slog.LevelWarn, sl.name, why) }) },
	}
}

func (s *Supervisor) stop(sl *slot, e lifecycle.Stop) {
	r := sl.run
	if r.tree == nil {
		r.tree = s.keeper.Adopt(r.rival, process.NoTag, sl.spec.Process.Command.Shell, s.observer(sl))
	}
	plan := cascade.Plan{Signal: e.Signal, AllAtOnce: e.AllAtOnce}
	asked := plan
	switch main := r.tree.Main().PID; {
	case e.Command != nil:
		asked = cascade.Plan{Signal: e.Signal, Commanded: true}
	case e.Resumed:
		asked = cascade.Plan{Signal: e.Signal, Told: func(p proctable.Process) bool { return p.PID == main || e.AllAtOnce }}
	}
	r.tree.Stop(asked)
	if e.Command != nil {
		s.runStopCommand(sl, e.Command, func() { r.tree.Stop(plan) })
	}
}

func (s *Supervisor) awaitCopy(sl *slot) {
	during, rival := s.forRun(sl), sl.run.rival
	ctx, cancel := context.WithCancel(context.Background())
	sl.run.stopWait = cancel
	go func() {
		if rival.Wait(ctx) == nil {
			during(func() { s.step(lifecycle.CopyEnded{ID: sl.id}) })
		}
	}()
}

func (s *Supervisor) closeRun(sl *slot) {
	r := sl.run
	sl.run = nil
	r.checks.stop()
	if r.tree != nil {
		r.tree.Forget()
	}
	if r.stopWait != nil {
		r.stopWait()
	}
	s.starter.free(sl.id.Program, r.rival)
}
