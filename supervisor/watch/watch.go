// Package watch tells when a set of files has been saved.
//
// Events only say where to look. What changed is settled by comparing one walk
// over the files with the last, so every way of saving, a lost event and a
// system without inotify all go through the same code.
package watch

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	quiet = 100 * time.Millisecond // how long files must rest to count as saved
	soon  = 10 * time.Millisecond  // lets one walk serve a burst of events
	poll  = time.Second            // between walks that no event will ask for
)

// Watcher watches any number of named sets of files with one inotify instance.
// Callbacks must not block, nor call Watch or OpenForWriting.
type Watcher struct {
	report  func(error)
	closed  atomic.Bool
	writing sync.Map // a set's name to the file it waits for; readable during a walk

	mu       sync.Mutex
	sets     map[string]*set
	inodes   inodes
	unclosed map[string]fileID // files that were written to and not closed since
	reported bool
}

// set is the files that one caller waits for.
type set struct {
	name     string
	patterns []string
	changed  func()

	files     files
	interests map[interest]bool
	stirred   time.Time // of the last change that is still to be reported, or zero

	timer *time.Timer
	due   time.Time // when timer fires, or zero
}

// New returns a Watcher with nothing to watch. It calls report once if it ever
// has to fall back to polling.
func New(report func(error)) *Watcher {
	return &Watcher{report: report, sets: map[string]*set{}, unclosed: map[string]fileID{}}
}

// Watch sets or replaces the set of absolute glob patterns called name; nil
// removes it. Every change after Watch returns leads to a call of changed, once
// all the files have been quiet for a moment and none is open for writing. So
// does a change to the replaced set that had not been reported yet.
//
// A wildcard passes over files named like .x, #x and x~. A folder that matches
// counts as changed when it is replaced, not when its contents are. Watch blocks
// for as long as it takes to stat the files.
func (w *Watcher) Watch(name string, patterns []string, changed func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.sets[name]
	switch {
	case w.closed.Load():
	case len(patterns) == 0:
		if s != nil {
			w.remove(s)
		}
	case s == nil:
		s = &set{name: name, patterns: slices.Clone(patterns), changed: changed}
		w.sets[name] = s
		w.survey(s)
	default:
		s.changed = changed
		if !slices.Equal(s.patterns, patterns) {
			w.replace(s, slices.Clone(patterns))
		}
	}
}

// Stir has the named set count as changed, for a caller that could not use the
// files as they were.
func (w *Watcher) Stir(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := w.sets[name]; s != nil {
		s.stirred = time.Now()
		w.checkIn(s, quiet)
	}
}

// Writing returns the file whose writer the named set is waiting for, or "".
// It never blocks.
func (w *Watcher) Writing(name string) string {
	if path, ok := w.writing.Load(name); ok {
		return path.(string)
	}
	return ""
}

// OpenForWriting returns a file matching patterns that is open for writing now,
// or "". It blocks for as long as it takes to open the files.
func (w *Watcher) OpenForWriting(patterns []string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return find(patterns, nil).openForWriting(w.unclosed)
}

// Close ends all watching. It returns at once, though the kernel takes many
// milliseconds to dispose of an inotify instance.
func (w *Watcher) Close() {
	w.closed.Store(true)
	go func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.inodes.close()
		for _, s := range w.sets {
			w.remove(s)
		}
	}()
}

func (w *Watcher) remove(s *set) {
	if s.timer != nil {
		s.timer.Stop()
	}
	w.subscribe(s, nil)
	w.writing.Delete(s.name)
	delete(w.sets, s.name)
}

// replace compares the old files last, so that no change falls between the two
// walks.
func (w *Watcher) replace(s *set, patterns []string) {
	oldPatterns, oldFiles := s.patterns, s.files
	s.patterns = patterns
	w.survey(s)
	if !maps.Equal(oldFiles, find(oldPatterns, nil)) {
		s.stirred = time.Now()
	}
	if !s.stirred.IsZero() {
		w.checkIn(s, soon)
	}
}

// checkIn has s checked after d at the latest.
func (w *Watcher) checkIn(s *set, d time.Duration) {
	due := time.Now().Add(d)
	if !s.due.IsZero() && s.due.Before(due) {
		return
	}
	s.due = due
	if s.timer == nil {
		s.timer = time.AfterFunc(d, func() { w.check(s) })
	} else {
		s.timer.Reset(d)
	}
}

// check looks for changes to s, and reports them if the save is over.
func (w *Watcher) check(s *set) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed.Load() || w.sets[s.name] != s {
		return
	}
	s.due = time.Time{}
	before := s.files
	w.survey(s)
	if !maps.Equal(before, s.files) {
		s.stirred = time.Now()
	}
	if s.stirred.IsZero() {
		return
	}
	if rest := quiet - time.Since(s.stirred); rest > 0 {
		w.checkIn(s, rest)
		return
	}
	if path := s.files.openForWriting(w.unclosed); path != "" {
		w.writing.Store(s.name, path)
		w.checkIn(s, poll)
		return
	}
	w.writing.Delete(s.name)
	s.stirred = time.Time{}
	s.changed()
}

// survey finds the files of s and moves its watches to where they are now.
func (w *Watcher) survey(s *set) {
	failure := w.listen()
	interests := map[interest]bool{}
	s.files = find(s.patterns, func(at place) {
		if w.inodes.events == nil {
			return
		}
		n, err := w.watch(at)
		if n != nil {
			interests[interest{n, at.entry}] = true
		} else if err != nil {
			failure = fmt.Errorf("%s: %w", at.path, err)
		}
	})
	w.subscribe(s, interests)
	if failure != nil {
		w.checkIn(s, poll)
		w.reportOnce(failure)
	}
}

func (w *Watcher) reportOnce(err error) {
	if !w.reported {
		w.reported = true
		w.report(fmt.Errorf("cannot watch for changes, so looking once a second instead: %w%s", err, advice(err)))
	}
}
