package supervisor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tend/supervisor/config"
	"tend/supervisor/control"
	"tend/supervisor/lifecycle"
	"tend/supervisor/mailbox"
	"tend/supervisor/process"
	"tend/supervisor/watch"
)

// removalDelay is how long an edit that removes a program must stand. A file
// cut short between two programs is still valid.
const removalDelay = 2 * time.Second

// configSet is the watcher's name for the config's files; no program has it.
const configSet = "the config"

// A reloader reads the config and watches files, on a goroutine of its own, as
// disks can be slow. It hands the loop only whole, valid configs.
type reloader struct {
	*Supervisor
	jobs    *mailbox.Box[func()]
	watcher *watch.Watcher

	// The rest belongs to its goroutine.
	patterns []string
	digest   [32]byte // of the last read
	applied  *config.Config
	triggers map[string][]string // each program's restart_on_change
	removal  *time.Timer
}

func newReloader(s *Supervisor) *reloader {
	return &reloader{
		Supervisor: s,
		jobs:       mailbox.New[func()](),
		watcher:    watch.New(func(err error) { s.warn(err.Error()) }),
	}
}

func (r *reloader) serve(first *config.Config) {
	r.applied = first
	r.watchTriggers()
	for range r.jobs.Ready() {
		for _, job := range r.jobs.Take() {
			job()
		}
	}
}

// read loads the config, and returns only what was read with all its files
// already watched, so that no save can fall between the two.
func (r *reloader) read() (*config.Config, error) {
	if r.patterns == nil {
		r.watch([]string{config.EscapeGlob(r.info.Config)})
	}
	for {
		cfg, sources, err := config.Load(r.info.Config, config.Options{Environ: r.environ, Init: r.isInit()})
		r.digest = sources.Digest
		unwatched := slices.ContainsFunc(sources.Patterns, newTo(r.patterns))
		switch {
		case unwatched:
			r.watch(union(r.patterns, sources.Patterns))
		case err != nil: // it may have stopped short of files that still matter
			return nil, err
		default:
			if len(sources.Patterns) < len(r.patterns) {
				r.watch(sources.Patterns)
			}
			return cfg, nil
		}
	}
}

func newTo(sorted []string) func(string) bool {
	return func(s string) bool {
		_, found := slices.BinarySearch(sorted, s)
		return !found
	}
}

func union(lists ...[]string) []string {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

func (r *reloader) watch(patterns []string) {
	r.patterns = union(patterns)
	r.watcher.Watch(configSet, r.patterns, func() { r.jobs.Post(func() { r.saved(false) }) })
}

// A proposal is a valid config, and what applying it would do.
type proposal struct {
	config  *config.Config
	changes control.Changes
	// unrunnable has the changed programs whose new command can't be run.
	unrunnable map[string]string
}

func (r *reloader) propose() (proposal, error) {
	cfg, err := r.read()
	if file := r.watcher.OpenForWriting(r.patterns); file != "" {
		return proposal{}, errWriting(file)
	}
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
			if err := r.runnable(lifecycle.ID{Program: program.Name}, program.Replicas[0]); err != nil {
				p.unrunnable[program.Name] = err.Error()
			}
		}
	}
	return p, nil
}

func errWriting(file string) error {
	return fmt.Errorf("%s is still open for writing; it will be read when that ends", file)
}

// list makes JSON show no names as [], not null.
func list(names []string) []string { return append([]string{}, names...) }

// runnable may touch a disk, so it is not for the loop.
func (s *Supervisor) runnable(id lifecycle.ID, spec *config.Spec) error {
	p := &spec.Process
	return process.Runnable(p.Command.Args[0], p.Dir, p.Environ(s.environ, id.Program, id.Replica))
}

// saved follows a change on disk. ripe says that the delay for removals is over.
func (r *reloader) saved(ripe bool) {
	if r.removal != nil {
		r.removal.Stop()
	}
	before := r.digest
	p, err := r.propose()
	switch {
	case err != nil:
		r.tasks.Post(func() { r.configRefused(err) })
	case !r.applied.AutoReload:
		r.tasks.Post(func() { r.configNoted(p.changes, "auto_reload is off: \"tend reload\" applies it") })
	case len(p.changes.Removed) > 0 && (!ripe || r.digest != before):
		r.removal = time.AfterFunc(removalDelay, func() { r.jobs.Post(func() { r.saved(true) }) })
		r.tasks.Post(func() { r.configNoted(p.changes, "it removes programs, so it must stand for 2s") })
	default:
		_, _ = r.offer(p, false)
	}
}

// offer hands p to the loop, and returns what came of it.
func (r *reloader) offer(p proposal, dryRun bool) (control.Changes, error) {
	applied := r.applied
	err := r.ask(context.Background(), func() error {
		if r.core.ShuttingDown() {
			return errShuttingDown
		}
		r.keepRunnable(&p)
		if !dryRun {
			r.apply(p)
			applied = p.config
		}
		return nil
	})
	if err == nil && !dryRun {
		r.applied = applied
		r.watchTriggers()
	}
	return p.changes, err
}

func (r *reloader) reload(dryRun bool) (control.Changes, error) {
	p, err := r.propose()
	if err != nil {
		if !dryRun {
			r.tasks.Post(func() { r.configRefused(err) })
		}
		return control.Changes{}, &control.Error{Status: control.StatusBadConfig, Message: err.Error()}
	}
	return r.offer(p, dryRun)
}

func (r *reloader) hangUp() { r.jobs.Post(func() { _, _ = r.reload(false) }) }

// Reload implements control.Backend.
func (s *Supervisor) Reload(ctx context.Context, dryRun bool) (control.Changes, error) {
	var changes control.Changes
	result := make(chan error, 1)
	s.reloader.jobs.Post(func() {
		var err error
		changes, err = s.reloader.reload(dryRun)
		result <- err
	})
	select {
	case err := <-result:
		return changes, err
	case <-ctx.Done():
		return control.Changes{}, ctx.Err()
	}
}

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
	if err := r.runnable(lifecycle.ID{Program: name}, r.applied.Programs[i].Replicas[0]); err != nil {
		r.warn(fmt.Sprintf("%s: a file in restart_on_change has changed, but it is not restarted: %v", name, err))
		return
	}
	r.send(lifecycle.FilesChanged{Program: name})
}
