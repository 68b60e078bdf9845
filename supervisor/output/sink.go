package output

import (
	"bytes"
	"fmt"
	"sync"
	"time"

	"tend/supervisor/config"
)

// maxMessages bounds the bytes of tend's own log that wait for stderr.
const maxMessages = 1 << 20

// sink gives the sources of one destination their turns, in order. With neither
// a console nor a path, it discards.
type sink struct {
	hub     *Hub
	console *console
	path    *logPath // only the worker uses it, but for its alarm

	mu           sync.Mutex
	holders      int // channels that log to path
	queue        []*source
	messages     []byte
	lostMessages int
	turnBegan    time.Time // zero while there is no worker
}

// holdSink returns the sink of a log file.
func (h *Hub) holdSink(path string) *sink {
	h.mu.Lock()
	defer h.mu.Unlock()
	k := h.sinks[path]
	if k == nil {
		k = &sink{hub: h, path: &logPath{hub: h, path: path}}
		h.sinks[path] = k
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.holders++
	return k
}

// releaseSink undoes holdSink. It takes nil.
func (h *Hub) releaseSink(k *sink) {
	if k == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.holders--; k.holders > 0 {
		return
	}
	delete(h.sinks, k.path.path)
	if k.turnBegan.IsZero() && k.path.file != nil {
		k.start() // to close the file
	}
}

func (k *sink) enqueue(s *source) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.queue = append(k.queue, s)
	k.start()
}

func (k *sink) start() {
	if k.turnBegan.IsZero() {
		k.turnBegan = time.Now()
		k.hub.busy.Add(1)
		go k.work()
	}
}

// stalledFor reports whether the present turn has lasted d.
func (k *sink) stalledFor(d time.Duration) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return !k.turnBegan.IsZero() && time.Since(k.turnBegan) >= d
}

func (k *sink) work() {
	defer k.hub.busy.Add(-1)
	b := getBuffers()
	defer b.release()
	k.mu.Lock()
	for len(k.queue) > 0 || len(k.messages) > 0 || k.lostMessages > 0 {
		k.turnBegan = time.Now()
		k.sendMessages(b)
		if len(k.queue) > 0 {
			s := k.queue[0]
			k.queue[0], k.queue = nil, k.queue[1:]
			k.mu.Unlock()
			s.turn(k, b)
			k.mu.Lock()
		}
	}
	k.turnBegan = time.Time{}
	unwanted := k.path != nil && k.holders == 0
	k.mu.Unlock()
	if unwanted {
		k.path.release()
	}
}

// turnSize is what one source may deliver while the others wait.
func (k *sink) turnSize() int {
	if k.console != nil && !k.console.regular {
		return 64 << 10 // its reader may be slow
	}
	return 512 << 10
}

func (k *sink) deliver(p *parcel, b *buffers) {
	switch {
	case k.console != nil:
		k.console.deliver(p, b)
	case k.path != nil:
		k.path.deliver(p, b)
	}
}

// sendMessages is called with the lock held, and lets go of it meanwhile.
func (k *sink) sendMessages(b *buffers) {
	messages, lost := k.messages, k.lostMessages
	if len(messages) == 0 && lost == 0 {
		return
	}
	k.messages, k.lostMessages = nil, 0
	k.mu.Unlock()
	defer k.mu.Lock()
	k.console.deliver(&parcel{data: messages, log: config.Log{Format: config.Raw}}, b)
	if lost > 0 {
		k.hub.reporter.tell(fmt.Sprintf("dropped %d of tend's own messages while stderr was not being read", lost))
	}
}

// abandonMessages empties the queue of messages, and returns its size.
func (k *sink) abandonMessages() int64 {
	k.mu.Lock()
	defer k.mu.Unlock()
	n := len(k.messages)
	k.messages, k.lostMessages = nil, 0
	return int64(n)
}

type messageWriter struct{ sink *sink }

func (w messageWriter) Write(lines []byte) (int, error) {
	k := w.sink
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.messages) >= maxMessages {
		k.lostMessages += max(1, bytes.Count(lines, []byte{'\n'}))
		return len(lines), nil
	}
	k.messages = append(k.messages, lines...)
	if unfinished(lines) {
		k.messages = append(k.messages, '\n')
	}
	k.start()
	return len(lines), nil
}
