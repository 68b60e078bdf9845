package supervisor

import (
	"time"

	"tend/proctable"
	"tend/supervisor/state"
)

const (
	// saveDelay gathers the changes of a burst into one write, and keeps that
	// write out of the way of the restart that caused it.
	saveDelay = 5 * time.Millisecond
	// saveShare keeps a crash loop among thousands of programs from spending
	// more than about one part in this many on writing state.
	saveShare = 20
	// saveRetry is the pause after a write that failed.
	saveRetry = 5 * time.Second
)

// A saver keeps the state file close behind the loop. It may lag, as tags let
// the next tend find runs that it does not mention.
type saver struct {
	stale     bool // something has changed since the last write began
	replanned bool // that includes the config, which must be stored before it is acted on
	ripe      bool // its delay is over
	timing    bool
	writing   chan error // nil unless a write is under way
	pause     time.Duration
	trouble   error
	holds     int // of holdStarts

	// These wait for the next write.
	held    []*order
	waiting []func()
}

// saveIfDue ends a turn of the loop: it sends the turn's orders on their way,
// some of them by way of the disk.
func (s *Supervisor) saveIfDue() {
	if len(s.orders) > 0 {
		s.starter.queue.Post(s.orders)
		s.orders = nil
	}
	v := &s.saver
	switch {
	case v.writing != nil || v.holds > 0:
	case len(v.held) > 0 || len(v.waiting) > 0 || v.stale && v.ripe:
		s.save()
	case v.stale && !v.timing && s.instance.Dir != "":
		v.timing = true
		time.AfterFunc(max(saveDelay, v.pause), func() { s.tasks.Post(func() { v.timing, v.ripe = false, true }) })
	}
}

// holdStarts puts off the first write, for which all the first starts wait.
// Any goroutine may release them.
func (s *Supervisor) holdStarts() (release func()) {
	s.saver.holds++
	return func() { s.tasks.Post(func() { s.saver.holds-- }) }
}

func (s *Supervisor) save() {
	v := &s.saver
	held, waiting, snapshot := v.held, v.waiting, s.snapshot()
	v.held, v.waiting, v.stale, v.ripe = nil, nil, false, false
	plan := s.config
	writing := make(chan error, 1)
	v.writing = writing
	go func() {
		// The next tend does not signal again what is stored as stopping.
		s.keeper.Flush()
		began := time.Now()
		err := s.write(snapshot)
		took := time.Since(began)
		writing <- err
		// Whatever the outcome: a full disk must not keep programs down.
		if len(held) > 0 {
			s.starter.queue.Post(held)
		}
		for _, task := range waiting {
			task()
		}
		s.tasks.Post(func() {
			v.writing, v.pause, v.replanned = nil, took*saveShare, v.replanned && s.config != plan
			s.saved(err)
		})
	}()
}

func (s *Supervisor) saved(err error) {
	v := &s.saver
	switch {
	case err != nil && v.trouble == nil:
		s.log.warn("can't write the state, so were tend killed now, the next would know less: " + err.Error())
	case err == nil && v.trouble != nil:
		s.log.info("the state is being written again")
	}
	if v.trouble = err; err != nil {
		v.stale, v.pause = true, saveRetry
	}
}

func (s *Supervisor) write(snapshot state.State) error {
	if s.instance.Dir == "" {
		return nil
	}
	return state.Save(s.instance.Dir, snapshot)
}

// writeNow makes the loop wait for the disk, which is right only when it is
// about to end.
func (s *Supervisor) writeNow(snapshot state.State) error {
	if w := s.saver.writing; w != nil {
		w <- <-w
	}
	return s.write(snapshot)
}

// saveLast stores what outlasts a shutdown.
func (s *Supervisor) saveLast() {
	if err := s.writeNow(s.snapshot().Lasting()); err != nil {
		s.log.warn("can't write the state: " + err.Error())
	}
}

func (s *Supervisor) snapshot() state.State {
	snapshot := state.State{Version: state.Version, Config: s.info.Config, Epoch: proctable.Epoch(), Slots: make([]state.Slot, 0, len(s.slots))}
	_, snapshot.Sockets = s.sockets.Open()
	for record := range s.core.Records() {
		sl := s.slots[record.ID]
		stored := state.Slot{Record: record, Tag: sl.tag}
		if tree := sl.tree(); tree != nil {
			stored.Start = tree.Main().Start
		}
		if sl.run != nil {
			stored.Shell = sl.run.shell
		}
		if sl.lease != nil {
			stored.Token = sl.lease.token
		}
		snapshot.Slots = append(snapshot.Slots, stored)
	}
	return snapshot
}
