package supervisor

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"sync/atomic"

	"tend/proctable"
	"tend/supervisor/config"
	"tend/supervisor/lifecycle"
	"tend/supervisor/output"
	"tend/supervisor/process"
)

// A slot holds the real things behind one of the core's slots.
type slot struct {
	id     lifecycle.ID
	name   string
	spec   *config.Spec
	state  lifecycle.State
	tag    process.Tag // of its latest run
	output *output.Channel

	run     *run // from Spawn to Close
	lease   *lease
	side    [sideKinds]*output.Channel // for its helpers, made on first use
	waiters []*waiter
}

// A run is one try at running a slot's process. News from other goroutines
// names its run, and is dropped once that is no longer the slot's.
type run struct {
	withdrawn atomic.Bool
	forking   atomic.Bool // it may have a process that the loop has not heard of
	held      []func()    // until the loop has
	shell     bool
	tree      *process.Tree
	rival     proctable.ID // the copy that was found instead
	stopWait  func()       // for the copy's end

	checks   checks
	notified bool   // its readiness came by its own word, perhaps before Spawned
	trouble  string // the last error of a check
	says     string // its last STATUS= over sd_notify
}

// tree returns the slot's own processes, or nil.
func (sl *slot) tree() *process.Tree {
	if sl.run == nil || sl.run.rival.PID != 0 {
		return nil
	}
	return sl.run.tree
}

// onceKnown does task now or, if the slot is in the middle of a fork, as soon as
// the loop knows what came of that.
func (sl *slot) onceKnown(task func()) {
	if sl != nil && sl.run != nil && sl.run.forking.Load() {
		sl.run.held = append(sl.run.held, task)
	} else {
		task()
	}
}

// key names a slot's files, whatever its name is.
func key(id lifecycle.ID) string {
	const longest = 64
	name := id.Program
	if len(name) > longest {
		name = fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	return name + ":" + strconv.Itoa(id.Replica)
}

func (s *Supervisor) assign(e lifecycle.Assign) {
	sl := s.slots[e.ID]
	if sl == nil {
		sl = &slot{id: e.ID, name: e.Name, spec: e.Spec, output: s.hub.Channel(key(e.ID), e.Name, e.Spec.Log)}
		s.slots[e.ID] = sl
		s.retag(sl, s.newTag(e.ID))
		return
	}
	sl.name, sl.spec = e.Name, e.Spec
	sl.output.Configure(sl.name, sl.spec.Log)
	for kind, channel := range sl.side {
		if channel != nil {
			channel.Configure(sideKind(kind).output(sl))
		}
	}
	s.syncChecks(sl)
}

func (s *Supervisor) newTag(id lifecycle.ID) process.Tag {
	tag := s.firstTag(id)
	for s.tags[tag] != nil {
		tag = tag.Next()
	}
	return tag
}

func (s *Supervisor) drop(sl *slot) {
	delete(s.slots, sl.id)
	delete(s.tags, sl.tag.Base())
	s.sockets.Release(sl.id)
	sl.output.Remove()
	for _, channel := range sl.side {
		if channel != nil {
			s.helpers.afterwards(channel.Remove)
		}
	}
}

// forRun returns a function that has the loop do a task, from any goroutine,
// unless the slot's current run is over by then.
func (s *Supervisor) forRun(sl *slot) func(task func()) { return s.whileSame(&sl.run) }

// forLease is to a lease what forRun is to a run.
func (s *Supervisor) forLease(sl *slot) func(task func()) { return s.whileSame(&sl.lease) }

func (s *Supervisor) whileSame[T comparable](field *T) func(task func()) {
	was := *field
	return func(task func()) {
		s.tasks.Post(func() {
			if *field == was {
				task()
			}
		})
	}
}
