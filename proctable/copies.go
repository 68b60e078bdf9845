package proctable

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Copies returns the running copies of a command, oldest first. A copy is a
// live process that has
//
//   - the command's user, or root, and the caller's PID namespace,
//   - the same executable or script, by file or by path as written, and the
//     same arguments (an interpreter's own options don't count),
//   - and the same working directory, unless AnyDir is set.
//
// So "perl -w /opt/job.pl" is a copy of "./job.pl", even after the file or a
// symlink to it was replaced, while "vim job.pl" and "sh -c ./job.pl" are not.
// A copy's descendants are no further copies. With [Command.Match], the
// caller's ancestors are none either, as their command lines tend to quote it.
//
// A copy is missed if it has rewritten its command line, executed another
// program or ended its main thread. Only root may see the working directory of
// another user's or a non-dumpable process; for other callers such a process is
// a copy only with AnyDir, and not if it was started by a relative path.
//
// A call costs time in proportion to the processes that resemble the command,
// not to the table, except for the first with each regular expression.
func (t *Table) Copies(c Command) []Process {
	var pids []int
	if c.Match != nil {
		pids = t.matching(c.Match)
	} else {
		pids = t.running(c)
	}
	copies := make(map[int]Process)
	for _, pid := range slices.Compact(slices.Sorted(slices.Values(pids))) {
		p, err := Get(pid)
		if err == nil && p.Start <= t.taken && !p.Zombie() && isPeer(pid, c.UID) {
			copies[pid] = p
		}
	}
	return topmost(copies)
}

// isPeer reports whether a process is uid's or root's, and in this PID namespace.
func isPeer(pid int, uid uint32) bool {
	peer, _ := read(pid, "status", func(status []byte) (bool, error) {
		owner, err := parseUID(status)
		return err == nil && (owner == uid || owner == 0) && !nested(status), nil
	})
	return peer
}

// topmost returns the copies that descend from no other, oldest first.
func topmost(copies map[int]Process) []Process {
	known := map[int]bool{0: false}
	var inCopy func(pid int) bool
	inCopy = func(pid int) bool {
		if _, ok := copies[pid]; ok {
			return true
		}
		if _, ok := known[pid]; !ok {
			known[pid] = false // A reused pid could close a loop.
			known[pid] = inCopy(parentOf(pid))
		}
		return known[pid]
	}
	var top []Process
	for _, p := range copies {
		if !inCopy(p.Parent) {
			top = append(top, p)
		}
	}
	slices.SortFunc(top, func(a, b Process) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.PID, b.PID))
	})
	return top
}

// parentOf returns 0 where the line of ancestors ends.
func parentOf(pid int) int {
	p, _ := Get(pid)
	return p.Parent
}

func (t *Table) matching(pattern *regexp.Regexp) []int {
	if pids, ok := t.matches[pattern.String()]; ok {
		return pids
	}
	ancestors := make(map[int]bool)
	for pid := os.Getppid(); pid != 0 && !ancestors[pid]; pid = parentOf(pid) {
		ancestors[pid] = true
	}
	var pids []int
	for _, e := range t.entries {
		// A rewritten title is padded to the length of the original.
		if !ancestors[e.pid] && pattern.MatchString(strings.TrimRight(strings.Join(e.argv, " "), " ")) {
			pids = append(pids, e.pid)
		}
	}
	t.matches[pattern.String()] = pids
	return pids
}

// running finds the processes that run the command, whoever's they are. Each
// step is dearer than the one before, and taken for fewer processes.
func (t *Table) running(c Command) (pids []int) {
	target := c.target()
	program := fileAt(target.path)
	place := key{program: program, word: target.applet}
	if !c.AnyDir {
		place.dir = fileAt(c.Dir)
	}
	lines := []shebang{nil}
	if line := readShebang(target.path); len(line) > 0 {
		lines = append(lines, line)
	}
	for _, line := range lines {
		sameArgs := t.indexFor(line).narrow(argsKeys, key{word: joinArgs(target.args)})
		for _, hint := range [...]key{{program: program}, {word: filepath.Base(target.written)}} {
			for _, s := range sameArgs.narrow(t.hintKeys, hint).narrow(t.placeKeys, place).suspects {
				pids = append(pids, s.pid)
			}
		}
	}
	return pids
}

// indexFor returns the processes that line would have started, or with no line
// all of them.
func (t *Table) indexFor(line shebang) *index {
	name := joinArgs(line)
	if ix, ok := t.indexes[name]; ok {
		return ix
	}
	ix := new(index)
	for _, e := range t.entries {
		if line == nil {
			ix.suspects = append(ix.suspects, &suspect{e.pid, parseInvocation(e.argv)})
		} else if run, ok := line.parse(e.argv); ok {
			ix.suspects = append(ix.suspects, &suspect{e.pid, run})
		}
	}
	t.indexes[name] = ix
	return ix
}

// An index is a set of processes that sorts itself into subsets when first
// asked for one, so no process is examined twice, or without cause.
type index struct {
	suspects []*suspect
	subsets  map[key]*index
}

type key struct {
	word         string
	program, dir file
}

// narrow returns the processes that have want among their keys. All calls on
// one index must pass the same keysOf.
func (ix *index) narrow(keysOf func(*suspect) []key, want key) *index {
	if ix.subsets == nil && len(ix.suspects) > 0 {
		ix.subsets = make(map[key]*index)
		for _, s := range ix.suspects {
			for _, k := range keysOf(s) {
				subset := ix.subsets[k]
				if subset == nil {
					subset = new(index)
					ix.subsets[k] = subset
				}
				subset.suspects = append(subset.suspects, s)
			}
		}
	}
	if subset := ix.subsets[want]; subset != nil {
		return subset
	}
	return new(index)
}
