package watch

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	nap      = 20 * time.Millisecond // lets a neighbour's events pile up
	minShift = time.Millisecond      // between naps, so that a pile always shrinks
	caughtUp = 30 * time.Microsecond // an event that was already queued comes sooner
)

// readEvents naps when it has caught up with writes that nobody wants, since
// waking for each would cost far more than reading them in a heap. The kernel
// also merges equal events while they queue, so a repeat means an empty queue.
func (w *Watcher) readEvents(events <-chan fsnotify.Event) {
	var (
		previous    fsnotify.Event
		woke, ready time.Time
	)
	for event := range events {
		waited := time.Since(ready) > caughtUp && time.Since(woke) > minShift
		if wanted := w.dispatch(event); !wanted && event.Op == fsnotify.Write && (waited || event == previous) {
			time.Sleep(nap)
			woke = time.Now()
		}
		previous, ready = event, time.Now()
	}
}

// readErrors must never wait for w.mu: fsnotify sends errors while it holds the
// lock that adding a watch needs. All but an overflow are about watches that
// were gone before it could remove them.
func (w *Watcher) readErrors(errs <-chan error) {
	for err := range errs {
		if errors.Is(err, fsnotify.ErrEventOverflow) {
			go w.overflowed()
		}
	}
}

func (w *Watcher) overflowed() {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.unclosed) // the closes may be among the lost events
	for _, s := range w.sets {
		w.checkIn(s, quiet)
	}
}

// dispatch passes an event to the sets it concerns, and reports whether there
// were any.
func (w *Watcher) dispatch(event fsnotify.Event) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	path := filepath.Clean(event.Name)
	owners, passers := w.inodes.concerned(path)
	for _, s := range owners {
		// New bytes are a change even if size and mtime stay the same, and a
		// close may be followed by the next step of the same save.
		if event.Has(fsnotify.Write|fsnotify.Create) || event.Op == closeWrite && !s.stirred.IsZero() {
			s.stirred = time.Now()
		}
	}
	if event.Op == fsnotify.Write {
		w.written(path, owners)
		return len(owners) > 0
	}
	if event.Op != fsnotify.Chmod {
		delete(w.unclosed, path)
	}
	for _, s := range append(owners, passers...) {
		w.checkIn(s, soon)
	}
	return len(owners)+len(passers) > 0
}

// written notes that path has a writer. The note names the inode, so that it
// does not stick to a file that takes over the path.
func (w *Watcher) written(path string, owners []*set) {
	if len(owners) == 0 {
		return
	}
	if st, err := stampOf(path); err == nil {
		w.unclosed[path] = st.id
	}
	for _, s := range owners {
		w.checkIn(s, quiet)
	}
}

// concerned returns the sets that have path among their files, and those that
// have it on the way to them.
func (in *inodes) concerned(path string) (owners, passers []*set) {
	add := func(e entry, sets map[*set]bool) {
		if e.last || e == (entry{}) {
			owners = slices.AppendSeq(owners, maps.Keys(sets))
		} else {
			passers = slices.AppendSeq(passers, maps.Keys(sets))
		}
	}
	if n := in.byPath[path]; n != nil {
		if sets, isFile := n.names[entry{}]; isFile {
			add(entry{}, sets)
		} else {
			passers = n.sets()
		}
	}
	if folder := in.byPath[filepath.Dir(path)]; folder != nil {
		name := filepath.Base(path)
		for _, e := range []entry{{name: name}, {name: name, last: true}} {
			add(e, folder.names[e])
		}
		for glob, sets := range folder.globs {
			if glob.matches(name) {
				add(glob, sets)
			}
		}
	}
	return owners, passers
}
