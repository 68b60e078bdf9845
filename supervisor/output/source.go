package output

import (
	"bytes"
	"slices"
	"sync/atomic"
	"time"
)

// source is one pipe and how far it has been read. Offsets count from the first
// byte that tend saw in it. The channel's lock guards it, and its methods are
// called with that held unless they say otherwise.
type source struct {
	pipe
	channel *Channel
	stream  Stream

	taken    int64        // written out and taken from the pipe
	sent     atomic.Int64 // how much more the turn under way has written
	seen     int64        // given to Recent, Follow and Expect
	glanced  int64        // the end of the pipe at the last glance
	runStart int64
	ends     []int64 // where runs end, if not yet reached; no more of them than bytes in the pipe

	midLine     bool      // what was taken ends within a line
	seenMidLine bool      // likewise for what was seen
	waiting     time.Time // since when the pipe has held only an unfinished line
	lastTurn    time.Time // when bytes were last delivered
	smallSize   int       // the pipe's capacity before it grew, or zero

	queuedOn *sink // where it waits for a turn
	servedBy *sink // whose worker is writing its bytes
	again    bool  // it was woken during its turn
	muted    bool  // the poller ignores it
	timer    *time.Timer
	lag      *time.Timer // set while a check for a stuck destination is due

	retired bool // it is closed when the last of ends is reached
	closed  bool
	fate    fifoFate
}

// wake asks for a turn.
func (s *source) wake() {
	if s.closed {
		return
	}
	if s.servedBy != nil {
		s.again = true
	} else if to := s.channel.sinkFor(s.stream); s.queuedOn != to {
		s.queuedOn = to
		to.enqueue(s)
	}
	s.watchLag()
}

// lockAndWake is wake for callers without the lock.
func (s *source) lockAndWake() {
	s.channel.mu.Lock()
	defer s.channel.mu.Unlock()
	s.wake()
}

func (s *source) wakeAfter(d time.Duration) {
	if s.timer == nil {
		s.timer = time.AfterFunc(d, s.lockAndWake)
	} else {
		s.timer.Reset(d)
	}
}

// watchLag sees to it that a stuck destination hides nothing from supervision.
func (s *source) watchLag() {
	if s.lag != nil {
		return
	}
	s.lag = time.AfterFunc(lagLimit, func() {
		s.channel.mu.Lock()
		defer s.channel.mu.Unlock()
		s.lag = nil
		sink := s.servedBy
		if sink == nil {
			sink = s.queuedOn
		}
		switch {
		case sink == nil || s.closed:
		case sink.stalledFor(lagLimit / 2):
			s.channel.hub.poller.mute(s, false)
			s.glance()
		default:
			s.watchLag()
		}
	})
}

// head returns the offset that the next byte written will have.
func (s *source) head() int64 { return s.taken + int64(s.pending()) }

// endRun marks all that is in the pipe as belonging to runs that have ended.
func (s *source) endRun() int64 {
	if s.retired {
		return s.runStart
	}
	s.runStart = s.head()
	if s.runStart > s.taken || s.midLine {
		s.endAt(s.runStart)
	}
	return s.runStart
}

func (s *source) endAt(offset int64) {
	if len(s.ends) == 0 || s.ends[len(s.ends)-1] < offset {
		s.ends = append(s.ends, offset)
	}
	s.wake()
}

// glance shows the whole lines in the pipe to all but their destination.
func (s *source) glance() {
	head := s.head()
	if head == s.glanced && (len(s.ends) == 0 || s.ends[len(s.ends)-1] <= s.seen) {
		return
	}
	s.glanced = head
	b := getBuffers()
	defer b.release()
	data, now := s.peek(b, int(head-s.taken)), time.Now()
	for _, end := range s.ends {
		if n := int(end - s.taken); n <= len(data) {
			s.observe(data[:n], now, true)
		}
	}
	s.observe(data[:bytes.LastIndexByte(data, '\n')+1], now, false)
}

func (s *source) peek(b *buffers, n int) []byte {
	if n == 0 {
		return nil
	}
	b.in = slices.Grow(b.in[:0], n+1) // with room to end a line
	return s.channel.hub.peeker.peek(&s.pipe, b.in[:n])
}

// observe passes on what is new in data, which starts where the pipe does.
func (s *source) observe(data []byte, now time.Time, endsRun bool) {
	skip := int(s.seen - s.taken)
	if skip > len(data) {
		return
	}
	if data = data[skip:]; len(data) > 0 {
		s.channel.match(s, data)
		s.seen += int64(len(data))
		continues := s.seenMidLine
		s.seenMidLine = unfinished(data)
		if continues {
			data = bytes.TrimPrefix(data, []byte{'\n'})
		}
		s.channel.remember(segment{now, s.channel.label, s.stream, data})
	}
	if endsRun {
		s.seenMidLine = false
	}
}

// retire closes the source once what is in it now has been delivered.
func (s *source) retire(fate fifoFate) {
	if s.retired {
		return
	}
	s.endRun()
	s.retired, s.fate = true, fate
	if len(s.ends) == 0 {
		s.release()
	}
}

// abandon counts what a retired source still holds as dropped.
func (s *source) abandon() {
	s.channel.hub.dropped.Add(max(s.runStart-s.taken-s.sent.Load(), 0))
	s.release()
}

func (s *source) release() {
	c := s.channel
	s.closed, s.ends = true, nil
	if s.timer != nil {
		s.timer.Stop()
	}
	if s.smallSize != 0 {
		c.hub.grown.Add(-1)
	}
	c.hub.poller.forget(s)
	c.hub.chore(func() { c.hub.fifos.release(s, s.fate) })
	c.sources = slices.DeleteFunc(c.sources, func(other *source) bool { return other == s })
	c.freeIfEmpty()
}

func unfinished(data []byte) bool { return len(data) > 0 && data[len(data)-1] != '\n' }
