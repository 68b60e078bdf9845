package output

import (
	"bytes"
	"slices"
	"strings"
	"time"
)

// A channel remembers this much, and up to half as much again between trims.
const (
	recentBytes = 160 << 10
	recentReads = 1000
)

// Stream says where a line came from.
type Stream string

// The streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
	Both   Stream = "both" // the program has one pipe for the two
	Notice Stream = "tend" // tend's word to a Follower that it missed lines
)

// Line is one line of output, without its ending, or a piece of an overlong or
// unfinished one.
type Line struct {
	Time    time.Time `json:"time"`
	Program string    `json:"program"`
	Stream  Stream    `json:"stream"`
	Text    string    `json:"text"`
}

// segment is the bytes of one read. They are split into lines only on request.
type segment struct {
	time   time.Time
	label  string
	stream Stream
	data   []byte
}

func linesOf(segments []segment) []Line {
	var lines []Line
	for _, s := range segments {
		for text := range strings.Lines(string(s.data)) {
			text = strings.TrimSuffix(strings.TrimSuffix(text, "\n"), "\r")
			lines = append(lines, Line{s.time, s.label, s.stream, text})
		}
	}
	return lines
}

// history is the last of a channel's output.
type history struct {
	data  []byte
	reads []read // they divide data
}

type read struct {
	unixNano int64
	stream   Stream
	size     int
}

// Recent returns the last n lines, or as many as are remembered.
func (c *Channel) Recent(n int) []Line {
	c.mu.Lock()
	segments := c.recent.last(n, c.label)
	c.mu.Unlock()
	return linesOf(segments)
}

func (c *Channel) remember(s segment) {
	if len(s.data) == 0 {
		return
	}
	c.recent.add(s)
	for _, f := range c.followers {
		f.add(s)
	}
}

func (h *history) add(s segment) {
	data := lastLines(s.data, recentBytes)
	if len(data) == 0 {
		data = s.data[len(s.data)-recentBytes:]
	}
	if len(data) < len(s.data) {
		h.trim(0)
	} else if len(h.data)+len(data) > recentBytes*3/2 || len(h.reads) >= recentReads*3/2 {
		h.trim(recentBytes - len(data))
	}
	h.data = append(h.data, data...)
	h.reads = append(h.reads, read{s.time.UnixNano(), s.stream, len(data)})
}

// trim keeps at most size bytes and recentReads reads.
func (h *history) trim(size int) {
	first, start := len(h.reads), len(h.data)
	for first > 0 && len(h.reads)-first < recentReads && size > 0 {
		first--
		r := &h.reads[first]
		whole := r.size
		r.size = len(lastLines(h.data[start-whole:start], size))
		start, size = start-r.size, size-whole
	}
	h.data, h.reads = append(h.data[:0], h.data[start:]...), slices.Delete(h.reads, 0, first)
}

// lastLines returns the lines that start in the last size bytes.
func lastLines(data []byte, size int) []byte {
	if len(data) <= size {
		return data
	}
	data = data[len(data)-size-1:]
	return data[len(firstLine(data)):]
}

// last returns a copy of the last n lines.
func (h *history) last(n int, label string) []segment {
	var segments []segment
	end := len(h.data)
	for i := len(h.reads) - 1; i >= 0 && n > 0; i-- {
		r := h.reads[i]
		data, start := h.data[end-r.size:end], r.size
		for ; n > 0 && start > 0; n-- {
			start = bytes.LastIndexByte(data[:start-1], '\n') + 1
		}
		segments = append(segments, segment{time.Unix(0, r.unixNano), label, r.stream, bytes.Clone(data[start:])})
		end -= r.size
	}
	slices.Reverse(segments)
	return segments
}
