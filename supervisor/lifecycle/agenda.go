package lifecycle

import (
	"container/heap"
	"time"
)

// An agenda orders slots by a time. Each slot has one entry, so setting a new
// time always replaces the old one.
type agenda []*entry

type entry struct {
	slot   *slot
	at     time.Duration
	index  int
	listed bool
}

// set moves e to at, or takes it off the agenda if that is Never.
func (a *agenda) set(e *entry, at time.Duration) {
	switch {
	case !e.listed && at != Never:
		e.at = at
		heap.Push(a, e)
	case e.listed && at == Never:
		heap.Remove(a, e.index)
	case e.listed && at != e.at:
		e.at = at
		heap.Fix(a, e.index)
	}
}

func (a agenda) first() time.Duration {
	if len(a) == 0 {
		return Never
	}
	return a[0].at
}

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].at < a[j].at }

func (a agenda) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].index, a[j].index = i, j
}

func (a *agenda) Push(x any) {
	e := x.(*entry)
	e.index, e.listed = len(*a), true
	*a = append(*a, e)
}

func (a *agenda) Pop() any {
	last := len(*a) - 1
	e := (*a)[last]
	(*a)[last], *a = nil, (*a)[:last]
	e.listed = false
	return e
}
