package proctable

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Tree describes the roots and all their descendants, each once and after its
// parent. It costs two reads a process, plus one for each further thread; on a
// kernel built without the children files, it costs a [Snapshot].
//
// The kernel can't list a tree atomically: a process that is forked or orphaned
// during the call, or whose sibling is reaped then, may be missed.
func Tree(roots ...int) ([]Process, error) {
	childrenOf, err := childFinder()
	if err != nil {
		return nil, err
	}
	var tree []Process
	seen := make(map[int]bool)
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		pid := queue[0]
		if seen[pid] {
			continue
		}
		seen[pid] = true
		p, err := Get(pid)
		if err == nil {
			tree = append(tree, p)
			queue, err = childrenOf(queue, p)
		}
		if err != nil && !unseen(err) {
			return nil, err
		}
	}
	if len(roots) > 1 {
		return parentsFirst(tree), nil // One root may descend from another.
	}
	return tree, nil
}

func parentsFirst(tree []Process) []Process {
	pending := make(map[int]Process, len(tree))
	for _, p := range tree {
		pending[p.PID] = p
	}
	sorted := make([]Process, 0, len(tree))
	var place func(pid int)
	place = func(pid int) {
		if p, ok := pending[pid]; ok {
			delete(pending, pid)
			place(p.Parent)
			sorted = append(sorted, p)
		}
	}
	for _, p := range tree {
		place(p.PID)
	}
	return sorted
}

// ThreadChildren lists the children of one thread: those it forked, and those
// it adopted. Orphans go to a subreaper's main thread, whose tid is its pid.
// On a kernel without the children files, all count as the main thread's.
func ThreadChildren(pid, tid int) ([]int, error) {
	if hasChildrenFiles() {
		return read(pid, "task/"+strconv.Itoa(tid)+"/children", parsePIDs)
	}
	p, err := Get(pid)
	if err != nil || tid != pid {
		return nil, err
	}
	childrenOf, err := childFinder()
	if err != nil {
		return nil, err
	}
	return childrenOf(nil, p)
}

// childFinder returns the cheapest function that appends a process's children
// to a list. It returns the list even with an error.
func childFinder() (func([]int, Process) ([]int, error), error) {
	if hasChildrenFiles() {
		return appendChildren, nil
	}
	all, err := Snapshot()
	children := make(map[int][]int)
	for _, p := range all {
		children[p.Parent] = append(children[p.Parent], p.PID)
	}
	return func(pids []int, p Process) ([]int, error) {
		return append(pids, children[p.PID]...), nil
	}, err
}

func appendChildren(pids []int, p Process) (_ []int, err error) {
	threads := []int{p.PID}
	if p.Threads > 1 {
		if threads, err = numbers(procPath(p.PID, "task")); err != nil {
			return pids, err
		}
	}
	for _, tid := range threads {
		children, err := ThreadChildren(p.PID, tid)
		if err != nil && !unseen(err) {
			return pids, err
		}
		pids = append(pids, children...)
	}
	return pids, nil
}

var childrenFiles atomic.Pointer[bool]

func hasChildrenFiles() bool {
	if known := childrenFiles.Load(); known != nil {
		return *known
	}
	has := unix.Access("/proc/self/task/"+strconv.Itoa(os.Getpid())+"/children", unix.F_OK) == nil
	childrenFiles.Store(&has)
	return has
}

func parsePIDs(list []byte) ([]int, error) {
	var pids []int
	for word := range bytes.FieldsSeq(list) {
		pid, err := strconv.Atoi(string(word))
		if err != nil {
			return nil, err
		}
		pids = append(pids, pid)
	}
	return pids, nil
}
