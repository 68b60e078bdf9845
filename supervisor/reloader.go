package supervisor

import (
	"context"
	"time"

	"tend/supervisor/config"
	"tend/supervisor/control"
	"tend/supervisor/mailbox"
	"tend/supervisor/watch"
)

// removalDelay is how long an edit that removes a program must stand. A file
// cut short between two programs is still valid.
const removalDelay = 2 * time.Second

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
	removal  removal
}

// A removal is an edit that has yet to stand for removalDelay.
type removal struct {
	digest [32]byte
	due    time.Time
	timer  *time.Timer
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

// saved follows a change on disk.
func (r *reloader) saved() {
	earlier := r.removal
	r.forgetRemoval()
	p, err := r.propose()
	switch {
	case err != nil:
		r.tasks.Post(func() { r.configRefused(err) })
	case !r.applied.AutoReload:
		r.tasks.Post(func() { r.configNoted(p.changes, "auto_reload is off: \"tend reload\" applies it") })
	case len(p.changes.Removed) > 0 && earlier.digest != r.digest:
		r.awaitRemoval(time.Now().Add(removalDelay))
		r.tasks.Post(func() { r.configNoted(p.changes, "it removes programs, so it must stand for 2s") })
	case len(p.changes.Removed) > 0 && time.Now().Before(earlier.due):
		r.awaitRemoval(earlier.due)
	default:
		_, _ = r.offer(p, false)
	}
}

func (r *reloader) awaitRemoval(due time.Time) {
	r.removal = removal{r.digest, due, time.AfterFunc(time.Until(due), func() { r.jobs.Post(r.saved) })}
}

func (r *reloader) forgetRemoval() {
	if r.removal.timer != nil {
		r.removal.timer.Stop()
	}
	r.removal = removal{}
}

// offer hands p to the loop, and returns what came of it.
func (r *reloader) offer(p proposal, dryRun bool) (control.Changes, error) {
	applied := r.applied
	if !dryRun {
		reserveDescriptors(p.config)
	}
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
		r.forgetRemoval()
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
