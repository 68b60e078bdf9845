package cascade

import (
	"fmt"
	"syscall"

	"tend/proctable"
	"tend/supervisor/show"
)

// LastCall returns TERM for each process that has had no signal, so that none
// dies unwarned, and says in words what kept the signal from them.
func (c *Cascade) LastCall(tree []proctable.Process) (orders []Order, why string) {
	marks := c.update(tree)
	var blame string
	var missed []proctable.Process
	for _, m := range marks {
		if m.stage == signalled {
			continue
		}
		missed = append(missed, m.Process)
		if parent := c.marks[m.Parent]; blame == "" && parent != nil && parent.stage == signalled && c.inspect.Shell(parent.PID) {
			blame = fmt.Sprintf(`; the shell %s was waiting for %s and did not pass the signal on: start that with "exec", or set stop_scope = "tree"`,
				Describe(parent.Process), Describe(m.Process))
		}
	}
	if len(missed) == 0 {
		return nil, ""
	}
	c.orders = nil
	for _, m := range marks {
		c.signal(m, syscall.SIGTERM)
	}
	return c.orders, "time is nearly up: sending SIGTERM to " + Describe(missed...) + blame
}

// Describe names processes for a message, the first few of them.
func Describe(processes ...proctable.Process) string {
	var names []string
	for _, p := range processes {
		names = append(names, fmt.Sprintf("%s (pid %d)", show.Line(p.Name), p.PID))
	}
	return show.List(names, 3)
}
