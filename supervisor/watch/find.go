package watch

import (
	"maps"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinks is how many symbolic links the kernel follows in one path.
const maxLinks = 40

// files holds what some patterns match, by paths that are free of links.
type files map[string]stamp

// A Snapshot is the state of some files at one time.
type Snapshot struct{ files files }

// Look takes a Snapshot of the files that patterns match.
func Look(patterns []string) Snapshot { return Snapshot{find(patterns, nil)} }

// Equal reports whether no file has come, gone or changed between the two.
func (s Snapshot) Equal(other Snapshot) bool { return maps.Equal(s.files, other.files) }

// stamp differs whenever a file does. It leaves out ctime, which also moves
// when only the atime or the link count is changed.
type stamp struct {
	id             fileID
	mode, uid, gid uint32
	size           int64
	mtime          unix.Timespec
}

type fileID struct{ dev, ino uint64 }

func stampOf(path string) (stamp, error) {
	var st unix.Stat_t
	if err := unix.Lstat(path, &st); err != nil {
		return stamp{}, err
	}
	s := stamp{id: fileID{uint64(st.Dev), st.Ino}, mode: st.Mode, uid: st.Uid, gid: st.Gid} //nolint:unconvert // Dev is narrower on MIPS
	if s.is(unix.S_IFREG) {
		s.size, s.mtime = st.Size, st.Mtim
	}
	return s, nil
}

func (s stamp) is(kind uint32) bool { return s.mode&unix.S_IFMT == kind }

// entry picks names in a folder. The zero entry stands for a file itself.
type entry struct {
	name string
	glob bool
	last bool // it ends a pattern, so it names files rather than the way to them
}

func parseEntry(pattern string) entry {
	var name []byte
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '*' || c == '?' || c == '[':
			return entry{name: pattern, glob: true}
		case c == '\\' && i+1 < len(pattern):
			i++
		}
		name = append(name, pattern[i])
	}
	return entry{name: string(name)}
}

// matches passes over the files that an include does: editors' swap files and
// backups, and a ConfigMap's plumbing.
func (e entry) matches(name string) bool {
	hidden := name[0] == '.' && e.name[0] != '.'
	if e.last && (hidden || name[0] == '#' || strings.HasSuffix(name, "~")) {
		return false
	}
	ok, _ := filepath.Match(e.name, name) // a malformed pattern matches nothing
	return ok
}

// place is something that the outcome of a walk depends on.
type place struct {
	path  string
	entry entry
}

// walk resolves patterns one name at a time, as the kernel does, to learn every
// folder and link on the way.
type walk struct {
	visit   func(place)
	visited map[place]bool
	found   files
}

// find returns what patterns match. It calls visit, if any, before it reads a
// place, so a watch set there sees whatever the walk has missed.
func find(patterns []string, visit func(place)) files {
	w := walk{visit, map[place]bool{}, files{}}
	for _, pattern := range patterns {
		w.descend("/", split(pattern, parseEntry), 0)
	}
	return w.found
}

func split(path string, parse func(string) entry) (entries []entry) {
	for name := range strings.SplitSeq(path, "/") {
		if name != "" && name != "." {
			entries = append(entries, parse(name))
		}
	}
	return entries
}

func (w *walk) dependOn(at place) {
	if w.visit != nil && !w.visited[at] {
		w.visited[at] = true
		w.visit(at)
	}
}

func (w *walk) descend(path string, rest []entry, links int) {
	if len(rest) == 0 {
		w.record(path)
		return
	}
	next, rest := rest[0], rest[1:]
	next.last = len(rest) == 0
	w.dependOn(place{path, next})
	if !next.glob {
		w.enter(path, next.name, rest, links)
		return
	}
	children, _ := os.ReadDir(path) // what can't be listed holds no match
	for _, child := range children {
		if next.matches(child.Name()) {
			w.enter(path, child.Name(), rest, links)
		}
	}
}

func (w *walk) enter(dir, name string, rest []entry, links int) {
	path := filepath.Join(dir, name)
	target, err := os.Readlink(path)
	switch {
	case err != nil:
		w.descend(path, rest, links)
	case links < maxLinks:
		if filepath.IsAbs(target) {
			dir = "/"
		}
		literal := func(name string) entry { return entry{name: name} }
		w.descend(dir, append(split(target, literal), rest...), links+1)
	}
}

func (w *walk) record(path string) {
	w.dependOn(place{path: path})
	if s, err := stampOf(path); err == nil {
		w.found[path] = s
	}
}
