// Package output carries what programs print to the console, to log files and
// to a short memory of recent lines.
//
// A Channel owns a pipe for each stream, its source, which lasts across the
// program's restarts. One epoll notices that a source has bytes and queues it
// on its destination's sink. The sink's worker, which exists only while there
// is work, peeks at the bytes, writes them out, and only then takes them from
// the pipe. So the pipe is the only buffer: it holds unfinished lines, makes a
// program wait for a slow destination, and keeps everything if tend is killed.
//
// Every method is safe from any goroutine. Only Open, Resume, Suspend and Close
// wait or touch a disk. The callbacks of Drain and Expect run one at a time, in
// order, on a goroutine of the Hub's.
package output

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// giveUpAfter is how long Suspend and Close wait for output that isn't moving.
const giveUpAfter = 2 * time.Second

// Options configure a Hub.
type Options struct {
	Stdout, Stderr *os.File             // they must stay open as long as the Hub
	PipeDir        string               // a private folder for named FIFOs; empty for anonymous pipes
	Color          bool                 // colour the name before each line on the console
	Report         func(message string) // told of trouble and recovery, from any goroutine; it must not wait. Nil writes to Messages
}

// Hub serves the output of all programs.
type Hub struct {
	color          bool
	stdout, stderr *sink // one and the same if they lead to the same place
	discard        *sink
	poller         *poller
	peeker         *peeker
	fifos          fifoDir
	files          fileTable
	reporter       reporter
	callbacks      serial // the user's functions, in the order they came due
	chores         serial // work that may touch a disk

	suspended atomic.Bool
	busy      atomic.Int64 // workers and chores under way
	packing   atomic.Int64 // compressions under way
	progress  atomic.Int64 // changes whenever bytes move
	dropped   atomic.Int64 // bytes
	grown     atomic.Int64 // pipes larger than they began
	closing   sync.Once

	mu       sync.Mutex
	channels map[*Channel]struct{}
	sinks    map[string]*sink // of log files, by path as written
}

// NewHub returns a Hub with no channels.
func NewHub(o Options) (*Hub, error) {
	h := &Hub{color: o.Color, channels: map[*Channel]struct{}{}, sinks: map[string]*sink{}}
	h.fifos = fifoDir{path: o.PipeDir, owners: map[string]*source{}}
	h.files = fileTable{open: map[string]*logFile{}, packer: make(chan struct{}, 1)}
	h.reporter.tell = o.Report
	if o.Report == nil {
		h.reporter.tell = func(message string) { fmt.Fprintln(h.Messages(), "tend:", message) }
	}
	h.discard = &sink{hub: h}
	h.stdout = &sink{hub: h, console: newConsole(h, "stdout", o.Stdout)}
	h.stderr = &sink{hub: h, console: newConsole(h, "stderr", o.Stderr)}
	if h.stderr.console.id == h.stdout.console.id {
		h.stderr = h.stdout
	}
	var err error
	if h.peeker, err = newPeeker(); err != nil {
		return nil, fmt.Errorf("can't make a pipe for programs' output: %w", err)
	}
	if h.poller, err = newPoller(); err != nil {
		h.peeker.close()
		return nil, fmt.Errorf("can't watch programs' output: %w", err)
	}
	return h, nil
}

// Messages returns the writer for tend's own log. Each Write is one or more
// whole lines, and never waits: what doesn't fit in the queue is dropped, and
// reported when stderr moves again.
func (h *Hub) Messages() io.Writer { return messageWriter{h.stderr} }

// Prune removes, in the background, the FIFOs that belong to no channel.
func (h *Hub) Prune() {
	h.chore(func() {
		h.fifos.prune(func() map[string]bool {
			keys := map[string]bool{}
			for _, c := range h.allChannels() {
				keys[c.key] = true
			}
			return keys
		})
	})
}

// Suspend delivers the output of runs that have ended, and leaves the rest in
// the pipes for the next tend. It returns the FIFOs' descriptors, which are
// close-on-exec, and a function that undoes it.
func (h *Hub) Suspend() (fds []int, resume func()) {
	h.suspended.Store(true)
	h.eachSource(func(s *source) {
		if s.fifo != "" && !s.retired {
			fds = append(fds, s.fd)
		}
		if s.midLine && len(s.ends) == 0 {
			s.endAt(s.seen) // the next tend wouldn't know that the line is unfinished
		}
	})
	h.settle(func() bool { return h.busy.Load() == 0 })
	return fds, func() {
		h.suspended.Store(false)
		h.eachSource((*source).wake)
	}
}

// Close delivers all that is in the pipes and finishes compression. It returns
// how many bytes were ever dropped because their destination was stuck or broken.
func (h *Hub) Close() (dropped int64) {
	h.closing.Do(h.close)
	return h.dropped.Load()
}

func (h *Hub) close() {
	h.poller.close()
	channels := h.allChannels()
	for _, c := range channels {
		c.end(keepFIFOs)
	}
	stuck := false // stderr, so that a last message isn't worth waiting for
	if !h.settle(func() bool { return h.busy.Load() == 0 && h.packing.Load() == 0 }) {
		stuck = h.stderr.stalledFor(giveUpAfter / 2)
		h.eachSource((*source).abandon)
		h.dropped.Add(h.stderr.abandonMessages())
	}
	h.peeker.close()
	if n := h.dropped.Load(); n > 0 {
		h.reporter.tell(fmt.Sprintf("dropped %d bytes of output that could not be written", n))
		h.settle(func() bool { return stuck || !h.stderr.stalledFor(0) })
	}
}

// settle waits for done as long as bytes keep moving. A long gap between two
// looks counts for little: it was tend that stood still, frozen or starved.
func (h *Hub) settle(done func() bool) bool {
	const longestGap = giveUpAfter / 20
	progress, looked, idle := h.progress.Load(), time.Now(), time.Duration(0)
	for pause := 50 * time.Microsecond; !done(); pause = min(2*pause, 5*time.Millisecond) {
		now := time.Now()
		idle, looked = idle+min(now.Sub(looked), longestGap), now
		if p := h.progress.Load(); p != progress {
			progress, idle = p, 0
		} else if idle > giveUpAfter {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

func (h *Hub) allChannels() []*Channel {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.channels))
}

// eachSource calls f with the source's channel locked.
func (h *Hub) eachSource(f func(*source)) {
	for _, c := range h.allChannels() {
		c.mu.Lock()
		for _, s := range slices.Clone(c.sources) {
			f(s)
		}
		c.mu.Unlock()
	}
}

func (h *Hub) chore(f func()) {
	h.busy.Add(1)
	h.chores.add(func() {
		f()
		h.progress.Add(1)
		h.busy.Add(-1)
	})
}
