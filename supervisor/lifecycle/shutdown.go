package lifecycle

import (
	"log/slog"
	"time"
)

// secondThoughts is how long after a shutdown began an interrupt must come to
// kill: sooner, and it may be the same Ctrl-C delivered twice.
const secondThoughts = time.Second

type shutdown struct {
	began   time.Duration
	timeout time.Duration // zero for none
	code    *int          // to exit with, however it goes
	hurried bool          // order and finish_timeout no longer count
	killed  bool
	over    bool
}

func (c *Core) shutdownRequested(e ShutdownRequested) {
	switch {
	case c.shutdown == nil:
		c.beginShutdown(e.By, e.Code)
	case e.Interrupt && c.now.Mono-c.shutdown.began >= secondThoughts:
		c.shutdown.timeout = c.now.Mono - c.shutdown.began
		for _, g := range c.groups {
			for s := range g.all() {
				c.kill(s, "interrupted again")
			}
		}
	}
}

func (c *Core) beginShutdown(why string, code *int) {
	if c.shutdown != nil {
		return
	}
	c.shutdown = &shutdown{began: c.now.Mono, timeout: c.shutdownTimeout, code: code}
	c.emit(Report{Level: slog.LevelInfo, Text: "shutting down: " + why})
	c.touchAll()
	for _, g := range c.groups {
		for s := range g.all() {
			c.tellNeighbours(s)
		}
	}
}

// ShuttingDown reports whether a shutdown has begun.
func (c *Core) ShuttingDown() bool { return c.shutdown != nil }

func (c *Core) hurried() bool { return c.shutdown != nil && c.shutdown.hurried }

func (c *Core) hurryAt() time.Duration {
	if d := c.shutdown; d != nil && d.timeout > 0 && !d.hurried && !d.over {
		return d.began + d.timeout/2
	}
	return Never
}

func (c *Core) hurry() {
	c.shutdown.hurried = true
	c.touchAll()
}

func (c *Core) shutdownEnd() time.Duration {
	if d := c.shutdown; d != nil && d.timeout > 0 {
		return after(d.began, d.timeout)
	}
	return Never
}

// Patience cuts a wait short to what is left of the shutdown's time.
func (c *Core) Patience(wait time.Duration) time.Duration {
	return max(0, min(wait, c.shutdownEnd()-c.now.Mono))
}

func (c *Core) count(from, to State) (n int) {
	for _, slots := range c.census[from : to+1] {
		n += slots
	}
	return n
}

func (c *Core) considerExit() {
	if c.count(Launching, Killing) > 0 {
		return
	}
	if c.init && c.halted == 0 && c.count(Scheduled, Backoff) == 0 && c.shutdown == nil {
		c.beginShutdown("nothing is left to run", new(c.firstFailure))
		c.settle()
	}
	d := c.shutdown
	if d == nil || d.over {
		return
	}
	d.over = true
	switch {
	case d.code != nil:
		c.emit(Exit{*d.code})
	case d.killed:
		c.emit(Exit{1})
	default:
		c.emit(Exit{0})
	}
}
