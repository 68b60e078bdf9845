package watch

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"
)

const (
	// closeWrite is IN_CLOSE_WRITE, which fsnotify knows but does not export.
	closeWrite fsnotify.Op = 1 << 7

	nameOps  = fsnotify.Create | fsnotify.Remove | fsnotify.Rename | fsnotify.Chmod
	writeOps = fsnotify.Write | closeWrite
)

// addOnly watches path for just ops. fsnotify has that option but does not
// export it yet. Without it every line of a log beside the config would wake
// tend, and nothing would tell when another user's writer has finished.
func addOnly[Option ~func(*T), T any](add func(string, ...Option) error, path string, ops fsnotify.Op) error {
	return add(path, func(options *T) {
		*(*fsnotify.Op)(reflect.ValueOf(options).Elem().FieldByName("op").Addr().UnsafePointer()) = ops
	})
}

// descriptorOf returns the inotify instance, which fsnotify does not export.
func descriptorOf(w *fsnotify.Watcher) int {
	return int(reflect.ValueOf(w).Elem().FieldByName("b").Elem().Elem().FieldByName("fd").Int())
}

// inodes is the inotify instance and what it watches.
type inodes struct {
	events *fsnotify.Watcher // nil until one could be had
	byID   map[fileID]*inode
	byPath map[string]*inode
}

// inode is one watched file or folder. Hard links and bind mounts can give it
// several paths, but its events all come under the first.
type inode struct {
	id    fileID
	path  string
	ops   fsnotify.Op
	names subscribers // by literal name, and the zero entry
	globs subscribers
}

type subscribers map[entry]map[*set]bool

// interest is a set's reason to hear from an inode.
type interest struct {
	inode *inode
	entry entry
}

func (i interest) subscribers() subscribers {
	if i.entry.glob {
		return i.inode.globs
	}
	return i.inode.names
}

// listen makes the inotify instance, unless there is one.
func (w *Watcher) listen() error {
	if w.inodes.events != nil {
		return nil
	}
	events, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	w.inodes = inodes{events, map[fileID]*inode{}, map[string]*inode{}}
	go w.readEvents(events.Events)
	go w.readErrors(events.Errors)
	return nil
}

func (in *inodes) close() {
	if in.events != nil {
		defer leaveToKernel(descriptorOf(in.events))()
		_ = in.events.Close() // it has nothing to flush
	}
}

// leaveToKernel keeps a reference to fd that, once release is called, a kernel
// worker will drop. The last close of an inotify instance takes about 10 ms,
// and a process can't exit before it is over. So the descriptor is sent to a
// socket together with that socket itself, which only the kernel's collector
// of such cycles can free.
func leaveToKernel(fd int) (release func()) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return func() {}
	}
	_ = unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(fd, pair[1]), nil, 0)
	return func() {
		_ = unix.Close(pair[1])
		_ = unix.Close(pair[0])
	}
}

// watch makes sure that changes to a place raise events. It returns neither an
// inode nor an error where another watch will do.
func (w *Watcher) watch(at place) (*inode, error) {
	st, err := stampOf(at.path)
	isFile := at.entry == entry{}
	if err != nil || isFile && !st.is(unix.S_IFREG) || !isFile && !st.is(unix.S_IFDIR) {
		return nil, nil
	}
	n := w.inodeAt(at.path, st.id)
	n.ops |= nameOps
	// A file's own watch comes too late for its first writer. Where no lease
	// will reveal that one, its folder has to.
	if isFile || at.entry.last && !mayLease(st.uid) {
		n.ops |= writeOps
	}
	// A known inode is added again, since its number may have been reused.
	err = addOnly(w.inodes.events.AddWith, n.path, n.ops)
	if err == nil {
		w.inodes.byID[n.id], w.inodes.byPath[n.path] = n, n
		return n, nil
	}
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) && leadsToFolder(at) {
		return nil, nil
	}
	return nil, err
}

// leadsToFolder reports whether at is only a step to a real folder, whose own
// watch tells when it moves. Homes are often searchable but not readable.
func leadsToFolder(at place) bool {
	st, err := stampOf(filepath.Join(at.path, at.entry.name))
	return err == nil && !at.entry.glob && !at.entry.last && st.is(unix.S_IFDIR)
}

// inodeAt returns the inode to watch for path, dropping any that moved.
func (w *Watcher) inodeAt(path string, id fileID) *inode {
	if n := w.inodes.byPath[path]; n != nil && n.id != id {
		w.drop(n)
	}
	if n := w.inodes.byID[id]; n != nil {
		if n.path == path {
			return n
		}
		if st, _ := stampOf(n.path); st.id == id {
			return n
		}
		w.drop(n)
	}
	return &inode{id: id, path: path, names: subscribers{}, globs: subscribers{}}
}

// drop ends the watch on n, and has any sets that counted on it look again.
func (w *Watcher) drop(n *inode) {
	if w.inodes.byID[n.id] != n {
		return
	}
	delete(w.inodes.byID, n.id)
	delete(w.inodes.byPath, n.path)
	_ = w.inodes.events.Remove(n.path) // the watch may have gone with the file
	for _, s := range n.sets() {
		w.checkIn(s, soon)
	}
}

// sets returns the sets with an interest in n, once for each interest.
func (n *inode) sets() (sets []*set) {
	for _, subs := range []subscribers{n.names, n.globs} {
		for _, subscribed := range subs {
			sets = slices.AppendSeq(sets, maps.Keys(subscribed))
		}
	}
	return sets
}

// subscribe replaces the interests of s, and drops the watches left unwanted.
func (w *Watcher) subscribe(s *set, interests map[interest]bool) {
	for i := range interests {
		subs := i.subscribers()
		if subs[i.entry] == nil {
			subs[i.entry] = map[*set]bool{}
		}
		subs[i.entry][s] = true
	}
	for i := range s.interests {
		if interests[i] {
			continue
		}
		subs := i.subscribers()
		if delete(subs[i.entry], s); len(subs[i.entry]) == 0 {
			delete(subs, i.entry)
		}
		if len(i.inode.names)+len(i.inode.globs) == 0 {
			w.drop(i.inode)
			if w.inodes.byPath[i.inode.path] == nil {
				delete(w.unclosed, i.inode.path) // its close would go unheard
			}
		}
	}
	s.interests = interests
}

// advice names the limit behind an error whose own text misleads.
func advice(err error) string {
	switch {
	case errors.Is(err, unix.EMFILE):
		return " (raise the sysctl fs.inotify.max_user_instances)"
	case errors.Is(err, unix.ENOSPC):
		return " (raise the sysctl fs.inotify.max_user_watches)"
	}
	return ""
}
