package supervisor

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"tend/supervisor/config"
	"tend/supervisor/control"
	"tend/supervisor/lifecycle"
)

// diskConfig is how the config on disk differs from the one in force.
type diskConfig struct {
	problem   string
	unapplied *control.Changes
	kept      map[string]string // programs that keep their old command, and why
}

func (s *Supervisor) configRefused(err error) {
	if problem := err.Error(); problem != s.disk.problem {
		s.disk.problem, s.disk.unapplied = problem, nil
		s.log.report(slog.LevelError, "", "the config is not applied, and nothing has changed:\n"+problem)
	}
}

func (s *Supervisor) configNoted(changes control.Changes, why string) {
	s.disk.problem, s.disk.unapplied = "", nil
	if summary := changes.String(); summary != "" {
		s.disk.unapplied = &changes
		s.log.info(fmt.Sprintf("an edit is not applied yet (%s); %s", summary, why))
	}
}

// keepRunnable takes out of p the changes that would swap a running process
// for a command that can't be run.
func (s *Supervisor) keepRunnable(p *proposal) {
	maps.DeleteFunc(p.unrunnable, func(name, _ string) bool {
		for id := (lifecycle.ID{Program: name}); s.slots[id] != nil; id.Replica++ {
			if s.slots[id].tree() != nil {
				return false
			}
		}
		return true
	})
	if len(p.unrunnable) == 0 {
		return
	}
	old := map[string]*config.Program{}
	for _, program := range s.config.Programs {
		old[program.Name] = program
	}
	cfg := *p.config
	cfg.Programs = slices.Clone(cfg.Programs)
	for i, program := range cfg.Programs {
		if p.unrunnable[program.Name] != "" {
			kept := *program
			kept.Replicas = old[program.Name].Replicas
			cfg.Programs[i] = &kept
		}
	}
	p.config, p.changes.Kept = &cfg, p.unrunnable
	p.changes.Restarted = slices.DeleteFunc(p.changes.Restarted, func(name string) bool { return p.unrunnable[name] != "" })
}

func (s *Supervisor) apply(p proposal) {
	summary := p.changes.String()
	switch {
	case summary != "":
		s.log.info("reloading: " + summary)
	case s.disk.problem != "":
		s.log.info("the config is valid again")
	}
	s.disk = diskConfig{kept: p.changes.Kept}
	for _, effect := range s.configure(p.config, nil) {
		s.carryOut(effect)
	}
}

// configure puts cfg in force, and returns the effects that are yet to be carried out.
func (s *Supervisor) configure(cfg *config.Config, records []lifecycle.Record) []lifecycle.Effect {
	s.config = cfg
	s.log.configure(cfg)
	s.serveMetrics(cfg.Metrics)
	s.saver.stale, s.saver.replanned = true, true
	return s.core.Step(s.clock.now(), lifecycle.Configured{Config: s.front.join(cfg), Records: records})
}
