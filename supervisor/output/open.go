package output

import (
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"

	"tend/supervisor/config"
)

// Ends are the descriptors that a child writes to: blocking and close-on-exec.
// They are equal where both streams go to one place, which keeps their order.
type Ends struct{ Stdout, Stderr int }

// Close closes the parent's copies, after the fork.
func (e Ends) Close() {
	unix.Close(e.Stdout)
	if e.Stderr != e.Stdout {
		unix.Close(e.Stderr)
	}
}

// Open returns the descriptors for a process that runs as owner, which is nil
// for tend's own user.
func (c *Channel) Open(owner *config.User) (Ends, error) {
	c.mu.Lock()
	// JSON on the console names the stream, and only two pipes can tell.
	merged := c.sinkFor(Stdout) == c.sinkFor(Stderr) &&
		(c.log.Format != config.JSON || c.file != nil || c.log.Discard)
	fresh := !c.running
	c.running = true
	c.mu.Unlock()

	c.hub.fifos.mu.Lock()
	defer c.hub.fifos.mu.Unlock()
	if merged {
		fd, err := c.openEnd(Both, owner, fresh)
		return Ends{fd, fd}, err
	}
	stdout, err := c.openEnd(Stdout, owner, fresh)
	if err != nil {
		return Ends{-1, -1}, err
	}
	stderr, err := c.openEnd(Stderr, owner, fresh)
	if err != nil {
		unix.Close(stdout)
		return Ends{-1, -1}, err
	}
	return Ends{stdout, stderr}, nil
}

// openEnd opens the child's end of a stream's pipe. If fresh, nothing writes to
// the present pipe any more, so a better one may replace it.
func (c *Channel) openEnd(stream Stream, owner *config.User, fresh bool) (int, error) {
	fifos := &c.hub.fifos
	s := c.current(stream)
	if s != nil && s.fifo == "" && fresh && fifos.path != "" {
		if p, err := fifos.make(c.fifoName(stream)); err == nil {
			fifos.alarm.clear(&c.hub.reporter, "the folder "+fifos.path)
			s, _ = c.adopt(p, stream)
		}
	}
	if s != nil {
		if fd, err := s.writeEnd(owner); !errors.Is(err, fs.ErrNotExist) {
			return fd, describePipeError(err)
		}
	}
	p, err := c.newPipe(stream)
	if err == nil {
		s, err = c.adopt(p, stream)
	}
	if err != nil {
		return -1, describePipeError(err)
	}
	fd, err := s.writeEnd(owner)
	return fd, describePipeError(err)
}

func describePipeError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("can't open a pipe for its output: %w", err)
}

func (c *Channel) newPipe(stream Stream) (pipe, error) {
	fifos := &c.hub.fifos
	if fifos.path == "" {
		return anonymousPipe()
	}
	p, cause := fifos.make(c.fifoName(stream))
	if cause == nil {
		return p, nil
	}
	p, err := anonymousPipe()
	if err == nil {
		fifos.alarm.raise(&c.hub.reporter, fmt.Sprintf("can't make a FIFO in %s: %v", fifos.path, cause),
			"programs started now lose their output if tend is killed or upgraded")
	}
	return p, err
}

// Resume reopens the FIFOs of a program that an earlier tend started.
func (c *Channel) Resume() error {
	c.hub.fifos.mu.Lock()
	defer c.hub.fifos.mu.Unlock()
	first := Stdout
	err := c.resume(Stderr)
	if errors.Is(err, fs.ErrNotExist) {
		first, err = Both, nil
	}
	if err = errors.Join(err, c.resume(first)); err != nil {
		return fmt.Errorf("can't reopen the pipe for its output: %w", err)
	}
	return nil
}

func (c *Channel) resume(stream Stream) error {
	if c.hub.fifos.path == "" {
		return fs.ErrNotExist
	}
	if c.current(stream) != nil {
		return nil
	}
	p, err := c.hub.fifos.open(c.fifoName(stream))
	if err == nil {
		_, err = c.adopt(p, stream)
	}
	return err
}

// fifoName gives Both the FIFO of Stdout.
func (c *Channel) fifoName(stream Stream) string {
	if stream == Stderr {
		return c.key + stderrSuffix
	}
	return c.key + stdoutSuffix
}

// current returns the source, if any, that is to carry a stream from now on.
func (c *Channel) current(stream Stream) *source {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.sourceOf(stream)
	if s != nil {
		s.stream = stream
	}
	return s
}

func (c *Channel) sourceOf(stream Stream) *source {
	for _, s := range c.sources {
		if !s.retired && (s.stream == Stderr) == (stream == Stderr) {
			return s
		}
	}
	return nil
}

// adopt makes p the pipe of a stream, or closes it.
func (c *Channel) adopt(p pipe, stream Stream) (*source, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &source{pipe: p, channel: c, stream: stream}
	err := fs.ErrClosed
	if !c.ended {
		err = c.hub.poller.add(s)
	}
	if err != nil {
		p.close()
		return nil, err
	}
	if old := c.sourceOf(stream); old != nil {
		old.retire(keepFIFOs)
	}
	if p.fifo != "" {
		c.hub.fifos.owners[p.fifo] = s
	}
	c.sources, c.running = append(c.sources, s), true
	return s, nil
}
