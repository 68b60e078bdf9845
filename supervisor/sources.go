package supervisor

import (
	"errors"
	"fmt"
	"slices"

	"tend/supervisor/config"
	"tend/supervisor/watch"
)

// configSet is the watcher's name for the config's files; no program has it.
const configSet = "the config"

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

// readWhole is read for a running tend: it refuses files that were being written
// at any time during the read, since half a config may well be valid.
func (r *reloader) readWhole() (*config.Config, error) {
	for range 3 {
		before := watch.Look(r.patterns)
		cfg, err := r.read()
		if file := r.watcher.OpenForWriting(r.patterns); file != "" {
			r.watcher.Stir(configSet) // its writer may close it without another write
			return nil, errWriting(file)
		}
		if watch.Look(r.patterns).Equal(before) {
			return cfg, err
		}
	}
	r.watcher.Stir(configSet)
	return nil, errors.New("the config keeps changing; it will be read when that ends")
}

func errWriting(file string) error {
	return fmt.Errorf("%s is still open for writing; it will be read when that ends", file)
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
	r.watcher.Watch(configSet, r.patterns, func() { r.jobs.Post(r.saved) })
}
