package output

import (
	"slices"
	"sync"
	"time"

	"tend/supervisor/config"
)

// lagLimit is how long supervision waits for a destination. After it, output is
// looked at in the pipe, for Recent, Follow and Expect, and Drain is done.
const lagLimit = 100 * time.Millisecond

// Channel is the output of one process slot, across its restarts.
type Channel struct {
	hub *Hub
	key string

	mu        sync.Mutex // also guards the sources; never held while writing
	label     string
	log       config.Log
	file      *sink     // of log.File, if there is one
	sources   []*source // retired ones too, until they are empty
	running   bool      // between Open or Resume and Drain
	ended     bool
	fate      fifoFate // set when it ends
	drains    []*drain
	expected  *expectation
	recent    history
	followers []*Follower
}

// drain is a call to Drain that is not done yet.
type drain struct {
	ends     map[*source]int64
	expected *expectation
	timer    *time.Timer
	done     func()
}

// Channel returns a new channel. Its key is unique among live channels and fit
// for a file name; its label is the name that its lines show.
func (h *Hub) Channel(key, label string, log config.Log) *Channel {
	c := &Channel{hub: h, key: key}
	c.Configure(label, log)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.channels[c] = struct{}{}
	return c
}

// Configure applies a new label and destination to all that is not yet written.
func (c *Channel) Configure(label string, log config.Log) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended || label == c.label && log == c.log {
		return
	}
	old := c.file
	c.label, c.log, c.file = label, log, nil
	if log.File != "" && !log.Discard {
		c.file = c.hub.holdSink(log.File)
	}
	for _, s := range c.sources {
		s.wake()
	}
	c.hub.releaseSink(old)
}

// Trouble says why the last write to the log file failed, or is empty.
func (c *Channel) Trouble() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file != nil {
		if cause := c.file.path.alarm.cause.Load(); cause != nil {
			return *cause
		}
	}
	return ""
}

// Drain marks the end of a run: an unfinished line ends here. It calls done, if
// not nil, when the run's output has been written, or sooner if its destination
// is slow. Either way, Recent and Expect have seen all of it by then.
func (c *Channel) Drain(done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = false
	d := &drain{ends: map[*source]int64{}, expected: c.expected, done: done}
	for _, s := range c.sources {
		d.ends[s] = s.endRun()
	}
	if d.delivered() {
		c.finish(d)
		return
	}
	c.drains = append(c.drains, d)
	d.timer = time.AfterFunc(lagLimit, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, s := range c.sources {
			s.glance()
		}
		c.finishDrains(func(other *drain) bool { return other == d })
	})
}

func (d *drain) delivered() bool {
	for s, end := range d.ends {
		if len(s.ends) > 0 && s.ends[0] <= end {
			return false
		}
	}
	return true
}

func (c *Channel) finishDrains(due func(*drain) bool) {
	c.drains = slices.DeleteFunc(c.drains, func(d *drain) bool {
		if !due(d) {
			return false
		}
		d.timer.Stop()
		c.finish(d)
		return true
	})
}

func (c *Channel) finish(d *drain) {
	if c.expected == d.expected {
		c.expected = nil
	}
	if d.done != nil {
		c.hub.callbacks.add(d.done)
	}
}

// Remove delivers what is in the pipes, then frees the channel and its FIFOs.
// Its key may be used again at once.
func (c *Channel) Remove() { c.end(removeFIFOs) }

// fifoFate says what becomes of a FIFO's name when its source is closed.
type fifoFate bool

const (
	keepFIFOs   fifoFate = false
	removeFIFOs fifoFate = true
)

func (c *Channel) end(fate fifoFate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return
	}
	if fate == removeFIFOs && len(c.sources) == 0 {
		c.hub.chore(func() { c.hub.fifos.removeUnowned(c.key) })
	}
	for _, s := range slices.Clone(c.sources) {
		s.retire(fate)
	}
	c.ended, c.fate = true, fate
	c.freeIfEmpty()
}

func (c *Channel) freeIfEmpty() {
	if !c.ended || len(c.sources) > 0 {
		return
	}
	for _, f := range c.followers {
		f.channelEnded()
	}
	c.hub.releaseSink(c.file)
	c.file, c.followers = nil, nil
	if c.fate == removeFIFOs { // else a late Prune must still know of it
		c.hub.mu.Lock()
		defer c.hub.mu.Unlock()
		delete(c.hub.channels, c)
	}
}

// sinkFor returns where a stream goes now.
func (c *Channel) sinkFor(stream Stream) *sink {
	switch {
	case c.log.Discard:
		return c.hub.discard
	case c.file != nil:
		return c.file
	case stream == Stderr:
		return c.hub.stderr
	}
	return c.hub.stdout
}
