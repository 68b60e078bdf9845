package supervisor

import (
	"slices"

	"tend/supervisor/config"
	"tend/supervisor/control"
	"tend/supervisor/lifecycle"
	"tend/supervisor/process"
)

// A proposal is a valid config, and what applying it would do.
type proposal struct {
	config  *config.Config
	changes control.Changes
	// unrunnable has the changed programs whose new command can't be run.
	unrunnable map[string]string
}

func (r *reloader) propose() (proposal, error) {
	cfg, err := r.readWhole()
	if err != nil {
		return proposal{}, err
	}
	diff := config.Diff(r.applied, cfg)
	p := proposal{config: cfg, unrunnable: map[string]string{}, changes: control.Changes{
		Added: list(diff.Added), Restarted: list(diff.Restarted), Updated: list(diff.Updated), Removed: list(diff.Removed), Settings: diff.Settings,
	}}
	unchanged := newTo(union(diff.Restarted))
	for _, program := range cfg.Programs {
		if !unchanged(program.Name) {
			if err := r.allRunnable(program); err != nil {
				p.unrunnable[program.Name] = err.Error()
			}
		}
	}
	return p, nil
}

// list makes JSON show no names as [], not null.
func list(names []string) []string { return append([]string{}, names...) }

// runnable may touch a disk, so it is not for the loop.
func (s *Supervisor) runnable(id lifecycle.ID, spec *config.Spec) error {
	p := &spec.Process
	return process.Runnable(p.Command.Args[0], p.Dir, p.Environ(s.environ, id.Program, id.Replica))
}

// allRunnable is runnable for each replica whose spec is its own.
func (s *Supervisor) allRunnable(p *config.Program) error {
	for i, spec := range slices.Compact(slices.Clone(p.Replicas)) {
		if err := s.runnable(lifecycle.ID{Program: p.Name, Replica: i}, spec); err != nil {
			return err
		}
	}
	return nil
}
