// Package cascade decides which processes of a tree get the stop signal, and
// when. It is shown the tree each time something in it has ended, and answers
// with signals to send; it sends none itself.
package cascade

import (
	"slices"
	"syscall"
	"time"

	"tend/proctable"
)

// Settle is how long a process is left to end by itself once what it was
// waiting for has: a pipeline's reader to flush, a shell to reach its last line.
const Settle = 500 * time.Millisecond

// Notice says how long before SIGKILL the last call comes, in a stop that may
// take window in all.
func Notice(window time.Duration) time.Duration { return min(window/10, 2*time.Second) }

// A Plan says how a tree is to be stopped.
type Plan struct {
	Signal    syscall.Signal
	AllAtOnce bool
	// Commanded says that a command asks the main process to stop, so that it
	// gets no signal before the last call.
	Commanded bool
	// Told picks the processes that have had their signal already. It may be nil.
	Told func(proctable.Process) bool
}

// An Inspector answers the questions that a Process does not.
type Inspector interface {
	Shell(pid int) bool
	Catches(pid int, sig syscall.Signal) bool
	Pipe(pid, fd int) (inode uint64, ok bool)
}

// An Order is one signal to send.
type Order struct {
	To     proctable.Process
	Signal syscall.Signal
}

// A Cascade is one stop in progress.
type Cascade struct {
	plan       Plan
	inspect    Inspector
	main       int
	addedShell bool
	marks      map[int]*mark // nil before the first look
	orders     []Order
}

// A mark is what the cascade knows of one process.
type mark struct {
	proctable.Process
	stage    stage
	children []*mark
	notUntil time.Time // the end of Settle, once that has begun
	present  bool
}

type stage int

const (
	untouched  stage = iota
	due              // it is next, as soon as nothing writes to it
	seeThrough       // a shell whose children have the signal in its place
	commanded        // a main process that was asked without a signal
	signalled
)

// New begins a stop. main is the tree's main process, or 0 if that has ended;
// addedShell says it is a shell that the user did not ask for by name.
func New(plan Plan, main int, addedShell bool, inspect Inspector) *Cascade {
	return &Cascade{plan: plan, main: main, addedShell: addedShell, inspect: inspect}
}

// Next takes the tree as it is now, parents first, and returns the signals to
// send. It wants another look when a process that it has Reached ends, and at
// the time it returns, unless that is zero.
func (c *Cascade) Next(now time.Time, tree []proctable.Process) (orders []Order, again time.Time) {
	marks := c.update(tree)
	c.orders = nil
	pipes := plumbing{Cascade: c, tree: marks}
	for _, m := range marks {
		if m.stage == due && !pipes.stillReading(now, m) {
			c.reach(m)
		}
	}
	for _, m := range marks {
		if m.stage == seeThrough && !slices.ContainsFunc(m.children, (*mark).reached) && m.settled(now) {
			// Left alone, a loop would go on to start new work for ever.
			c.signalShell(m)
		}
	}
	again = nextSettled(now, marks)
	if again.IsZero() && !slices.ContainsFunc(marks, (*mark).asked) {
		// Nothing is about to end, so any readers that are left wait for each other.
		for _, m := range marks {
			if m.stage == due {
				c.reach(m)
			}
		}
	}
	return c.orders, again
}

// nextSettled returns when the first wait of Settle ends, or zero if none has begun.
func nextSettled(now time.Time, marks []*mark) (first time.Time) {
	for _, m := range marks {
		if !m.asked() && m.notUntil.After(now) && (first.IsZero() || m.notUntil.Before(first)) {
			first = m.notUntil
		}
	}
	return first
}

// Reached reports whether the cascade has come to a process, so that its end
// matters.
func (c *Cascade) Reached(pid int) bool {
	m := c.marks[pid]
	return m != nil && m.reached()
}

// update brings the marks up to date, and makes due whom the ended have left.
func (c *Cascade) update(tree []proctable.Process) []*mark {
	first := c.marks == nil
	if first {
		c.marks = make(map[int]*mark, len(tree))
	}
	marks := make([]*mark, len(tree))
	for i, p := range tree {
		m := c.marks[p.PID]
		if m == nil {
			m = &mark{}
			c.marks[p.PID] = m
			switch {
			case first && c.plan.Told != nil && c.plan.Told(p):
				m.stage = signalled
			case first && c.plan.Commanded && p.PID == c.main:
				m.stage = commanded
			case first && (c.plan.AllAtOnce || p.PID == c.main):
				m.stage = due
			}
		}
		m.Process, m.present, marks[i] = p, true, m
	}

	mainEnded := c.forgetEnded()
	for _, m := range marks {
		m.children, m.present = nil, false
	}
	idle := !slices.ContainsFunc(marks, (*mark).reached)
	for _, m := range marks {
		if parent := c.marks[m.Parent]; parent != nil {
			parent.children = append(parent.children, m)
		} else if mainEnded || idle && c.marks[c.main] == nil {
			m.makeDue()
		}
	}
	return marks
}

// forgetEnded passes the signal on from each process that had it and is gone.
func (c *Cascade) forgetEnded() (mainEnded bool) {
	for pid, m := range c.marks {
		if m.present {
			continue
		}
		delete(c.marks, pid)
		if m.stage != untouched {
			for _, child := range m.children {
				child.makeDue()
			}
		}
		if pid == c.main {
			mainEnded, c.main = true, 0
		}
	}
	return mainEnded
}

func (m *mark) makeDue() { m.stage = max(m.stage, due) }

func (m *mark) reached() bool { return m.stage > due }

func (m *mark) asked() bool { return m.stage > seeThrough }

// settled begins the wait of Settle, and reports whether it is over.
func (m *mark) settled(now time.Time) bool {
	if m.notUntil.IsZero() {
		m.notUntil = now.Add(Settle)
	}
	return !m.notUntil.After(now)
}

// reach gives m the signal, in the way that gets it heard.
func (c *Cascade) reach(m *mark) {
	m.notUntil = time.Time{}
	added := c.addedShell && m.PID == c.main
	switch {
	case m.sleeps() && m.PID != c.main:
		c.signal(m, syscall.SIGTERM)
	case len(m.children) == 0 && !added && !shellsSurvive(c.plan.Signal), !c.inspect.Shell(m.PID):
		c.signal(m, c.plan.Signal)
	case added || shellsSurvive(c.plan.Signal):
		c.lookThrough(m)
	default:
		c.signalShell(m)
	}
}

// shellsSurvive reports whether a shell that waits for a command may take sig
// and go on waiting, with the command none the wiser.
func shellsSurvive(sig syscall.Signal) bool {
	return sig == syscall.SIGINT || sig == syscall.SIGQUIT || sig == syscall.SIGWINCH
}

func (c *Cascade) lookThrough(shell *mark) {
	shell.stage = seeThrough
	for _, child := range shell.children {
		child.makeDue()
	}
	// A trap wants to hear now, and a shell between two rounds of work must
	// not begin the next.
	pausing := len(shell.children) == 0 || slices.ContainsFunc(shell.children, (*mark).sleeps)
	if pausing || c.plan.AllAtOnce || c.inspect.Catches(shell.PID, c.plan.Signal) {
		c.signalShell(shell)
	}
}

// signalShell also ends the shell's sleep, as a trap runs only between commands.
func (c *Cascade) signalShell(shell *mark) {
	sig := c.plan.Signal
	if shellsSurvive(sig) && !c.inspect.Catches(shell.PID, sig) {
		sig = syscall.SIGTERM
	}
	c.signal(shell, sig)
	for _, child := range shell.children {
		if child.sleeps() {
			c.signal(child, syscall.SIGTERM)
		}
	}
}

func (m *mark) sleeps() bool { return m.Name == "sleep" }

func (c *Cascade) signal(m *mark, sig syscall.Signal) {
	if m.stage != signalled {
		m.stage = signalled
		c.orders = append(c.orders, Order{m.Process, sig})
	}
}
