package output

import (
	"bytes"
	"regexp"
)

// maxCarried bounds the start of an unfinished line that is kept for matching.
const maxCarried = 64 << 10

// expectation is a call to Expect that has not fired.
type expectation struct {
	re      *regexp.Regexp
	matched func()
	from    map[*source]int64  // where the run begins in pipes that served earlier ones
	carried map[*source][]byte // unfinished lines
}

// Expect calls matched once, when a line of the run about to be opened or
// resumed matches re. It replaces any earlier expectation. A match that is
// already on its way may still arrive after cancel.
func (c *Channel) Expect(re *regexp.Regexp, matched func()) (cancel func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := &expectation{re, matched, map[*source]int64{}, map[*source][]byte{}}
	for _, s := range c.sources {
		e.from[s] = s.head()
	}
	c.expected = e
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.expected == e {
			c.expected = nil
		}
	}
}

// match is given the bytes that follow those the source has seen.
func (c *Channel) match(s *source, data []byte) {
	e := c.expected
	if e == nil {
		return
	}
	earlier := min(max(e.from[s]-s.seen, 0), int64(len(data)))
	for line := range bytes.Lines(data[earlier:]) {
		if start, ok := e.carried[s]; ok {
			line = append(start, line...)
			delete(e.carried, s)
		}
		if e.re.Match(bytes.TrimRight(line, "\r\n")) {
			c.expected = nil
			c.hub.callbacks.add(e.matched)
			return
		}
		if unfinished(line) {
			e.carried[s] = bytes.Clone(line[max(0, len(line)-maxCarried):])
		}
	}
}
