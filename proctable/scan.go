package proctable

import (
	"cmp"
	"os"
	"runtime"
	"slices"
	"sync"
)

// A Table holds the command lines of one moment, for any number of calls of
// [Table.Copies]. It is not safe for concurrent use.
type Table struct {
	entries []entry
	taken   uint64 // no process in it has a later Start

	// The rest is filled in as it is needed.
	indexes   map[string]*index // by #! line; "" for the interpreters known by name
	matches   map[string][]int  // by regular expression
	files     map[string]file   // by path
	multiCall map[string]bool   // by path
}

type entry struct {
	pid  int
	argv []string
}

// Scan reads the command line of every process but the caller and those that
// skip, if not nil, returns true for. Skip is called on the caller's goroutine,
// before anything of that process is read. It does not extend to descendants.
func Scan(skip func(pid int) bool) (*Table, error) {
	var s scanner
	self := os.Getpid()
	err := eachNumber("/proc", func(pid int) {
		if pid != self && (skip == nil || !skip(pid)) {
			s.add(pid)
		}
	})
	entries, readErr := s.finish()
	if err := cmp.Or(err, readErr); err != nil {
		return nil, err
	}
	return &Table{
		entries:   entries,
		taken:     uint64(sinceBoot() / tick),
		indexes:   make(map[string]*index),
		matches:   make(map[string][]int),
		files:     make(map[string]file),
		multiCall: make(map[string]bool),
	}, nil
}

// A scanner reads command lines in batches. Nearly all the time is the
// kernel's, so a large table is shared among CPUs while it is still being
// listed; one that fits in a batch starts no goroutine.
type scanner struct {
	filling []entry
	batches []*batch
	queue   chan *batch
	helpers sync.WaitGroup
}

const (
	batchSize  = 32
	maxReaders = 4
)

type batch struct {
	entries []entry
	err     error
}

func (s *scanner) add(pid int) {
	if s.filling = append(s.filling, entry{pid: pid}); len(s.filling) < batchSize {
		return
	}
	if s.queue == nil {
		s.queue = make(chan *batch, 16)
		for range min(runtime.GOMAXPROCS(0), maxReaders) - 1 {
			s.helpers.Go(s.drain)
		}
	}
	full := s.cut()
	select {
	case s.queue <- full:
	default:
		full.read()
	}
}

func (s *scanner) cut() *batch {
	b := &batch{entries: s.filling}
	s.batches, s.filling = append(s.batches, b), nil
	return b
}

func (s *scanner) drain() {
	for b := range s.queue {
		b.read()
	}
}

func (s *scanner) finish() ([]entry, error) {
	s.cut().read()
	if s.queue != nil {
		close(s.queue)
		s.drain()
		s.helpers.Wait()
	}
	all := make([]entry, 0, len(s.batches)*batchSize)
	for _, b := range s.batches {
		if b.err != nil {
			return nil, b.err
		}
		all = append(all, b.entries...)
	}
	return slices.DeleteFunc(all, func(e entry) bool { return len(e.argv) == 0 }), nil
}

func (b *batch) read() {
	for i := range b.entries {
		argv, err := Args(b.entries[i].pid)
		if err != nil && !unseen(err) {
			b.err = err
			return
		}
		b.entries[i].argv = argv
	}
}
