package cascade

import (
	"slices"
	"time"
)

// plumbing knows who writes to whom in one look at a tree.
type plumbing struct {
	*Cascade
	tree    []*mark
	writers map[uint64][]*mark // by pipe; read when the first reader is met
}

// stillReading reports whether m is a pipeline's reader that may yet have
// somebody's last words to pass on.
func (p *plumbing) stillReading(now time.Time, m *mark) bool {
	if p.plan.AllAtOnce || m.PID == p.main || m.sleeps() {
		return false
	}
	writers, reads := p.writersTo(m)
	if !reads {
		return false
	}
	// The turn of m's own descendants comes only after m's.
	upstream := func(writer *mark) bool { return !p.descends(writer, m) }
	return slices.ContainsFunc(writers, upstream) || !m.settled(now)
}

// writersTo lists those whose stdout or stderr is m's stdin, if that is a pipe.
func (p *plumbing) writersTo(m *mark) (writers []*mark, isPipe bool) {
	input, isPipe := p.inspect.Pipe(m.PID, 0)
	if !isPipe {
		return nil, false
	}
	if p.writers == nil {
		p.writers = map[uint64][]*mark{}
		for _, writer := range p.tree {
			for fd := 1; fd <= 2; fd++ {
				if output, ok := p.inspect.Pipe(writer.PID, fd); ok {
					p.writers[output] = append(p.writers[output], writer)
				}
			}
		}
	}
	return p.writers[input], true
}

// descends reports whether m is ancestor, or below it.
func (p *plumbing) descends(m, ancestor *mark) bool {
	for range p.tree { // bounded, as a reused pid could close a loop
		if m == nil || m == ancestor {
			break
		}
		m = p.marks[m.Parent]
	}
	return m == ancestor
}
