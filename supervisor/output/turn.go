package output

import (
	"bytes"
	"time"
	"unicode/utf8"

	"tend/supervisor/config"
)

const (
	maxLine = grownPipe // longer lines are delivered in pieces
	bulk    = 32 << 10  // a delivery big enough to pay for its system calls

	// gather is the pause that lets many small writes become one delivery.
	gather = time.Millisecond

	// How long an unfinished line may wait for its end.
	patience         = time.Second
	rawPatience      = 100 * time.Millisecond
	bufferedPatience = 10 * time.Second
	lookAgain        = 200 * time.Millisecond
	stdioBlock       = 4096

	// All pipes of a user share 64 MB, and past that new ones are tiny.
	maxGrownPipes = 16
	shrinkAfter   = time.Second
)

// turn delivers some of the source's bytes to a sink. It takes the lock itself.
func (s *source) turn(to *sink, b *buffers) {
	c := s.channel
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.queuedOn != to || s.closed {
		return // it has been sent elsewhere since it queued
	}
	s.queuedOn = nil
	if c.hub.suspended.Load() && len(s.ends) == 0 {
		return
	}
	now, pending := time.Now(), s.pending()
	data, endsRun := s.next(b, pending, to.turnSize(), now)
	if len(data) == 0 && !endsRun {
		s.rest(now, pending)
		return
	}
	s.observe(data, now, endsRun)
	p := parcel{from: s, data: data, time: now, label: c.label, stream: s.stream, log: c.log, continues: s.midLine}
	if len(data) > 0 {
		s.midLine = unfinished(data)
	}
	if endsRun && s.midLine && c.log.Format != config.Raw {
		p.data = append(p.data, '\n')
	}

	s.servedBy, s.again = to, false
	c.mu.Unlock()
	to.deliver(&p, b)
	c.mu.Lock()
	s.servedBy = nil
	if !s.closed {
		s.take(data, endsRun)
		s.pace(now, len(data), pending)
	}
}

// next returns the bytes to deliver now: whole lines, the end of a run, or an
// unfinished line that can wait no longer.
func (s *source) next(b *buffers, pending, turnSize int, now time.Time) (data []byte, endsRun bool) {
	runEnded := len(s.ends) > 0
	if runEnded {
		pending = min(pending, int(s.ends[0]-s.taken))
	}
	data = s.peek(b, min(pending, turnSize))
	if len(data) < pending && !s.midLine && bytes.IndexByte(data, '\n') < 0 {
		data = s.peek(b, min(pending, maxLine))
	}
	if runEnded && len(data) == pending {
		return data, true
	}
	if bytes.IndexByte(data, '\n') >= 0 { // far quicker than searching backwards in vain
		return data[:bytes.LastIndexByte(data, '\n')+1], false
	}
	if len(data) == pending && (pending == 0 || s.awaitLineEnd(data, now)) {
		return nil, false
	}
	return wholeRunes(data), false
}

// awaitLineEnd reports whether an unfinished line should stay in the pipe, and
// if so sets the timer for the next look at it.
func (s *source) awaitLineEnd(line []byte, now time.Time) bool {
	n := len(line)
	// A pipe that has filled since n was counted may well hold the line's end.
	if s.midLine && n >= bulk || s.full() && s.pending() == n && !s.grow() {
		return false
	}
	if s.waiting.IsZero() {
		s.waiting = now
	}
	limit, waited := patience, now.Sub(s.waiting)
	switch {
	case s.channel.log.Format == config.Raw:
		limit = rawPatience
	case !utf8.FullRune(line):
		// Half a character shows nothing, and JSON would spoil it: it never runs out of time.
		limit += waited
	case n < stdioBlock && (s.taken+int64(n)-s.runStart)%stdioBlock == 0:
		// This is no prompt. A buffer was flushed, and the rest is in the next.
		limit = bufferedPatience
	}
	if waited >= limit {
		return false
	}
	// A write too big for a pipe that isn't empty blocks without waking epoll,
	// so only another look can find it.
	s.wakeAfter(min(max(waited, gather), lookAgain, limit-waited))
	return true
}

// wholeRunes drops an incomplete last character, unless that is all there is.
func wholeRunes(data []byte) []byte {
	for i := len(data) - 1; i > 0 && i > len(data)-utf8.UTFMax; i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return data[:i]
		}
	}
	return data
}

// take removes from the pipe the bytes that have been written out.
func (s *source) take(data []byte, endsRun bool) {
	if len(data) > 0 {
		s.channel.hub.peeker.skip(&s.pipe, data)
	}
	s.taken += int64(len(data))
	s.sent.Store(0)
	s.waiting = time.Time{}
	s.channel.hub.progress.Add(1)
	if !endsRun {
		return
	}
	s.ends, s.midLine = s.ends[1:], false
	s.channel.finishDrains((*drain).delivered)
	if s.retired && len(s.ends) == 0 {
		s.release()
	}
}

// pace arranges the next turn, after one that delivered n of the pending bytes.
// A wake-up for each write would cost a busy program more than the write, so
// such a source is muted and visited until it is found empty.
func (s *source) pace(now time.Time, n, pending int) {
	if s.closed {
		return
	}
	hub := s.channel.hub
	busy := s.muted || now.Sub(s.lastTurn) < gather
	s.lastTurn = now
	if pending >= bulk && hub.grown.Load() < maxGrownPipes {
		s.grow()
	}
	switch {
	case len(s.ends) > 0:
		s.wake()
	case pending >= bulk || busy && pending >= stdioBlock && s.smallSize == 0:
		hub.poller.mute(s, true)
		s.wake()
	case busy:
		hub.poller.mute(s, true)
		s.wakeAfter(gather)
	case s.again || n < pending || s.smallSize != 0:
		s.wake()
	}
}

// rest leaves a source with nothing to deliver to the poller.
func (s *source) rest(now time.Time, pending int) {
	hub := s.channel.hub
	hub.poller.mute(s, false)
	if s.smallSize == 0 || pending > 0 {
		return
	}
	if left := shrinkAfter - now.Sub(s.lastTurn); left > 0 {
		s.wakeAfter(left)
	} else if s.resize(s.smallSize) {
		s.smallSize = 0
		hub.grown.Add(-1)
	}
}

// grow enlarges the pipe, and reports whether that made room.
func (s *source) grow() bool {
	if s.smallSize != 0 {
		return false
	}
	size := s.capacity()
	if size >= grownPipe || !s.resize(grownPipe) {
		return false
	}
	s.smallSize = size
	s.channel.hub.grown.Add(1)
	return true
}
