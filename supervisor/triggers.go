package supervisor

import (
	"fmt"
	"slices"

	"tend/supervisor/config"
	"tend/supervisor/lifecycle"
)

// watchTriggers follows restart_on_change.
func (r *reloader) watchTriggers() {
	before := r.triggers
	r.triggers = map[string][]string{}
	for _, p := range r.applied.Programs {
		var patterns []string
		for _, spec := range slices.Compact(slices.Clone(p.Replicas)) {
			patterns = append(patterns, spec.RestartOnChange...)
		}
		if len(patterns) == 0 {
			continue
		}
		name := p.Name
		if r.triggers[name] = union(patterns); !slices.Equal(r.triggers[name], before[name]) {
			r.watcher.Watch(name, r.triggers[name], func() { r.jobs.Post(func() { r.triggered(name) }) })
		}
	}
	for name := range before {
		if r.triggers[name] == nil {
			r.watcher.Watch(name, nil, nil)
		}
	}
}

func (r *reloader) triggered(name string) {
	i := slices.IndexFunc(r.applied.Programs, func(p *config.Program) bool { return p.Name == name })
	if i < 0 || r.triggers[name] == nil {
		return
	}
	if err := Runnable(r.applied.Programs[i], r.environ); err != nil {
		r.warn(fmt.Sprintf("%s: a file in restart_on_change has changed, but it is not restarted: %v", name, err))
		return
	}
	r.send(lifecycle.FilesChanged{Program: name})
}
