package output

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	maxFollowed = 16 << 20 // memory that the lines waiting for a follower may take
	lineCost    = 80       // what a Line takes beside its text
)

// Follower reads the lines of some channels as they come.
type Follower struct {
	channels []*Channel
	changed  chan struct{}

	mu     sync.Mutex
	past   []segment
	queue  []segment
	cost   int
	missed int // lines that came after queue
	live   int // channels that may still bring lines
}

// Follow starts with the last n lines of each channel, merged by time, and goes
// on with every line after those.
func (h *Hub) Follow(channels []*Channel, n int) *Follower {
	f := &Follower{channels: slices.Clone(channels), changed: make(chan struct{}, 1)}
	for _, c := range channels {
		c.mu.Lock()
		f.mu.Lock()
		f.past = append(f.past, c.recent.last(n, c.label)...)
		if !c.ended || len(c.sources) > 0 {
			c.followers = append(c.followers, f)
			f.live++
		}
		f.mu.Unlock()
		c.mu.Unlock()
	}
	return f
}

// Next waits for lines. Where some were missed because Next was not called soon
// enough, a line from the stream Notice says how many. The error is ctx's, or
// io.EOF once the follower is closed or all its channels are gone.
func (f *Follower) Next(ctx context.Context) ([]Line, error) {
	for {
		f.mu.Lock()
		past, queue, missed, live := f.past, f.queue, f.missed, f.live
		f.past, f.queue, f.missed, f.cost = nil, nil, 0, 0
		f.mu.Unlock()

		slices.SortStableFunc(past, func(a, b segment) int { return a.time.Compare(b.time) })
		lines := linesOf(append(past, queue...))
		if missed > 0 {
			lines = append(lines, Line{time.Now(), "tend", Notice, fmt.Sprintf("missed %d lines: they came faster than they were read", missed)})
		}
		if len(lines) > 0 {
			return lines, nil
		}
		if live == 0 {
			return nil, io.EOF
		}
		select {
		case <-f.changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Close stops following.
func (f *Follower) Close() {
	for _, c := range f.channels {
		c.mu.Lock()
		if i := slices.Index(c.followers, f); i >= 0 {
			c.followers = slices.Delete(c.followers, i, i+1)
			f.channelEnded()
		}
		c.mu.Unlock()
	}
}

func (f *Follower) add(s segment) {
	lines := bytes.Count(s.data[:len(s.data)-1], []byte{'\n'}) + 1
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.cost >= maxFollowed {
		f.missed += lines
		return
	}
	s.data = bytes.Clone(s.data)
	f.queue = append(f.queue, s)
	f.cost += len(s.data) + lines*lineCost
	f.signal()
}

func (f *Follower) channelEnded() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.live--
	f.signal()
}

func (f *Follower) signal() {
	select {
	case f.changed <- struct{}{}:
	default:
	}
}
