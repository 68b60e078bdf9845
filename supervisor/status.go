package supervisor

import (
	"context"
	"slices"

	"tend/proctable"
	"tend/supervisor/config"
	"tend/supervisor/control"
	"tend/supervisor/copies"
	"tend/supervisor/lifecycle"
	"tend/supervisor/output"
	"tend/supervisor/process"
	"tend/supervisor/show"
)

// statusLines is how much of the last output a detailed status has.
const statusLines = 10

// A subject is what the costly part of a status is worked out from, off the loop.
type subject struct {
	id     lifecycle.ID
	spec   *config.Spec
	tree   *process.Tree
	output *output.Channel
}

// Status implements control.Backend.
func (s *Supervisor) Status(ctx context.Context, q control.Query) (control.Status, error) {
	var status control.Status
	var subjects []subject
	err := s.ask(ctx, func() error {
		s.step(lifecycle.TimePassed{})
		slots, err := s.choose(q.Names)
		status = s.ownStatus()
		status.Programs = make([]control.Program, len(slots))
		for i, sl := range slots {
			status.Programs[i] = s.describe(sl, q.Detail)
			if q.Usage || q.Detail {
				subjects = append(subjects, subject{sl.id, sl.spec, sl.tree(), sl.output})
			}
		}
		return err
	})
	if err != nil {
		return control.Status{}, err
	}
	if len(subjects) > 0 {
		s.inspect(status.Programs, subjects, q.Detail)
	}
	return status, nil
}

func (s *Supervisor) ownStatus() control.Status {
	status := control.Status{Info: s.Info(), ConfigError: s.disk.problem, Unapplied: s.disk.unapplied}
	if file := s.reloader.watcher.Writing(configSet); file != "" {
		status.ConfigError = errWriting(file).Error()
	}
	if err := s.saver.trouble; err != nil {
		status.Warnings = append(status.Warnings, "can't write the state: "+err.Error())
	}
	if err := s.metrics.trouble; err != nil {
		status.Warnings = append(status.Warnings, "can't serve metrics: "+err.Error())
	}
	return status
}

func (s *Supervisor) describe(sl *slot, detail bool) control.Program {
	st := s.core.Status(sl.id)
	p := control.Program{
		Name: st.Name, State: st.State.String(), PID: st.PID, Restarts: st.Restarts, LastExit: lastExit(st.History),
		Reason: sl.explain(st.Reason), Since: st.Since, Next: st.Next,
		Job: sl.spec.Job != nil, Down: st.Down, Flapping: st.Flapping,
	}
	if p.Job {
		p.LastSuccess = st.LastSuccess
	}
	if why := s.disk.kept[sl.id.Program]; why != "" {
		p.Reason = and(p.Reason, "keeps its old command until the new one can be run and is reloaded: "+why)
	}
	p.Reason = and(p.Reason, sl.output.Trouble())
	if !detail {
		return p
	}

	p.Detail = &control.Detail{DependsOn: st.DependsOn, LogFile: sl.spec.Log.File}
	if job := sl.spec.Job; job != nil {
		p.Detail.Schedule = job.String()
	}
	if sl.run != nil {
		p.Detail.Says = sl.run.says
	}
	for _, r := range st.History {
		p.Detail.Runs = append(p.Detail.Runs, control.Run{
			Began: r.Began, Seconds: r.Took.Seconds(), Exit: lastExit([]lifecycle.Run{r}), Failed: r.Failed, Text: r.Text,
		})
	}
	return p
}

// explain adds to the core's reason what the slot's checks have found.
func (sl *slot) explain(reason string) string {
	if sl.run != nil && (sl.state == lifecycle.Starting || sl.state == lifecycle.Running) {
		return and(reason, sl.run.trouble)
	}
	return reason
}

func and(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "; " + b
}

// lastExit returns the code of the latest run that had one, or nil.
func lastExit(history []lifecycle.Run) *int {
	for _, r := range slices.Backward(history) {
		switch {
		case r.Exit == nil:
		case r.Exit.Unknown:
			return nil
		default:
			return &r.Exit.Code
		}
	}
	return nil
}

// inspect adds what only the process table knows.
func (s *Supervisor) inspect(programs []control.Program, subjects []subject, detail bool) {
	trees := make([]*process.Tree, len(subjects))
	for i, sub := range subjects {
		trees[i] = sub.tree
	}
	search := &copies.Search{Started: s.keeper.Started, Owns: s.keeper.Owns}
	for i, members := range s.keeper.Members(trees...) {
		p, sub := &programs[i], subjects[i]
		if len(members) > 0 {
			p.Usage = &control.Usage{Processes: len(members), MemoryBytes: memoryOf(members, detail)}
			for _, m := range members {
				p.Usage.CPUSeconds += m.CPU.Seconds()
			}
		}
		if !detail {
			continue
		}
		p.Detail.Command = show.Command(sub.spec.Process.Command.Text)
		p.Detail.Tree, p.Detail.Output = named(members), sub.output.Recent(statusLines)
		own := &sub.spec.Process
		env := own.Environ(s.environ, sub.id.Program, sub.id.Replica)
		if path, err := process.Find(own.Command.Args[0], own.Dir, env); err == nil {
			strays, _ := search.Running(copies.OfProgram(sub.spec, path, env))
			p.Detail.Copies = named(strays)
		}
	}
}

func named(processes []proctable.Process) (list []control.Process) {
	for _, p := range processes {
		list = append(list, control.Process{PID: p.PID, Name: p.Name})
	}
	return list
}
