package supervisor

import (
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
			if err := Runnable(program, r.environ); err != nil {
				p.unrunnable[program.Name] = err.Error()
			}
		}
	}
	return p, nil
}

// list makes JSON show no names as [], not null.
func list(names []string) []string { return append([]string{}, names...) }

// Runnable says why a program's command can't be run, for the first replica
// where it can't. It touches the disk, so it is not for the loop.
func Runnable(p *config.Program, environ []string) error {
	for i, spec := range p.Replicas {
		if i > 0 && spec == p.Replicas[i-1] {
			continue
		}
		if err := runnable(lifecycle.ID{Program: p.Name, Replica: i}, spec, environ); err != nil {
			return err
		}
	}
	return nil
}

func runnable(id lifecycle.ID, spec *config.Spec, environ []string) error {
	p := &spec.Process
	return process.Runnable(p.Command.Args[0], p.Dir, p.Environ(environ, id.Program, id.Replica))
}
