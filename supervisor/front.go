package supervisor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"tend/supervisor/config"
	"tend/supervisor/foreground"
	"tend/supervisor/lifecycle"
	"tend/supervisor/process"
)

// front is the CMD of "tend run -- CMD". To the core it is one more program,
// essential and dependent on all the others.
type front struct {
	name     string
	spec     *config.Spec
	needs    []string
	terminal *foreground.Terminal
	started  bool
}

func newFront(args []string) *front {
	if len(args) == 0 {
		return nil
	}
	spec := config.Defaults()
	spec.Process.Command = config.Command{Text: filepath.Base(args[0]), Args: args}
	spec.Process.Dir, _ = os.Getwd()
	spec.Essential, spec.Restart, spec.OnDuplicate = true, config.RestartNever, config.DuplicateIgnore
	// No program's name has a space in it.
	return &front{name: "-- " + strings.Fields(spec.Process.Command.Text + " CMD")[0], spec: &spec, terminal: foreground.OpenTerminal()}
}

// check finds a command that can't be run before anything is started for it.
func (f *front) check() error {
	if f == nil {
		return nil
	}
	return process.Runnable(f.spec.Process.Command.Args[0], f.spec.Process.Dir, os.Environ())
}

// join returns cfg with the command added.
func (f *front) join(cfg *config.Config) *config.Config {
	if f == nil {
		return cfg
	}
	f.needs = nil
	for _, p := range cfg.Programs {
		if p.Autostart && len(p.Replicas) > 0 && p.Replicas[0].Job == nil && p.Replicas[0].Process.ClusterLock == "" {
			f.needs = append(f.needs, p.Name)
		}
	}
	joined := *cfg
	joined.Programs = append(slices.Clip(cfg.Programs), &config.Program{
		Name: f.name, Autostart: true, DependsOn: f.needs, Replicas: []*config.Spec{f.spec},
	})
	return &joined
}

func (s *Supervisor) isFront(sl *slot) bool { return s.front != nil && sl.spec == s.front.spec }

// frontSlot returns nil if there is no command.
func (s *Supervisor) frontSlot() *slot {
	if s.front == nil {
		return nil
	}
	return s.slots[lifecycle.ID{Program: s.front.name}]
}

// passToFront gives the command a signal, if it is there to take it.
func (s *Supervisor) passToFront(sig syscall.Signal) bool {
	sl := s.frontSlot()
	if sl == nil || sl.state >= lifecycle.Stopping {
		return false
	}
	switch tree := sl.tree(); {
	case tree == nil:
		return false
	case sig == syscall.SIGCONT && s.front.terminal != nil:
		s.front.terminal.Continued(tree)
	default:
		tree.Signal(sig)
	}
	return true
}

// followFront hands the terminal back when the command ends, and ends tend if
// the command will never get to start.
func (s *Supervisor) followFront(sl *slot) {
	switch f := s.front; {
	case f == nil:
	case s.isFront(sl) && sl.state == lifecycle.Launching:
		f.started = true
	case s.isFront(sl) && sl.state != lifecycle.Running:
		f.terminal.Reclaim()
	case !f.started && sl.state == lifecycle.Failed && slices.Contains(f.needs, sl.id.Program):
		code := 1
		if last := lastExit(s.core.Status(sl.id).History); last != nil {
			code = max(*last, 1)
		}
		s.send(lifecycle.ShutdownRequested{By: sl.name + " has failed, so the command can't start", Code: &code})
	}
}
