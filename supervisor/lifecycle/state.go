package lifecycle

import (
	"fmt"
	"slices"
)

// State is what a slot is doing.
type State int

// A slot has a process tree, or is about to, from Launching to Killing.
const (
	Stopped   State = iota
	Waiting         // for a dependency
	Scheduled       // a job between runs
	Standby         // for the cluster lock
	Duplicate       // for a copy to end
	Backoff         // for the next try
	Done
	Failed

	Launching // Spawn is not answered yet
	Starting  // spawned, and not ready yet
	Running
	Finishing // a job's run is no longer wanted, but is left alone for now
	Stopping  // has had its stop signal
	LastCall  // every process of the tree has had a signal
	Killing

	states
)

var stateNames = []string{
	"stopped", "waiting", "scheduled", "standby", "duplicate", "backoff", "done", "failed",
	"launching", "starting", "running", "finishing", "stopping", "last-call", "killing",
}

func (s State) String() string { return stateNames[s] }

// MarshalText writes the state's name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a state's name.
func (s *State) UnmarshalText(text []byte) error { return parseName(s, stateNames, text) }

// Public folds the steps of starting and stopping into the states users see.
func (s State) Public() State {
	switch {
	case s == Launching:
		return Starting
	case s >= Finishing:
		return Stopping
	}
	return s
}

func (s State) live() bool      { return s >= Launching }
func (s State) working() bool   { return s >= Starting && s <= Finishing }
func (s State) signalled() bool { return s >= Stopping }

// Want is what a slot should be doing.
type Want int

// Only the config and commands change what is wanted.
const (
	Up     Want = iota
	Off         // autostart is false, and nobody has started it
	Halted      // stopped by hand
	Gone        // no longer in the config
)

var wantNames = []string{"up", "off", "halted", "gone"}

func (w Want) String() string { return wantNames[w] }

// MarshalText writes the want's name.
func (w Want) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// UnmarshalText reads a want's name.
func (w *Want) UnmarshalText(text []byte) error { return parseName(w, wantNames, text) }

// Cause is why tend is stopping a tree.
type Cause int

// A run that ends by itself has no cause.
const (
	NoCause   Cause = iota
	Leftovers       // its main process ended by itself
	Unwanted
	Restarting
	Unlocked  // the cluster lock is lost
	Sick      // by its health check or its memory
	Overrun   // past max_runtime
	Replacing // the tree is a copy's
)

var causeNames = []string{"", "leftovers", "unwanted", "restarting", "unlocked", "sick", "overrun", "replacing"}

// MarshalText writes the cause's name.
func (c Cause) MarshalText() ([]byte, error) { return []byte(causeNames[c]), nil }

// UnmarshalText reads a cause's name.
func (c *Cause) UnmarshalText(text []byte) error { return parseName(c, causeNames, text) }

// blameless reports whether the program did nothing to bring the stop about.
func (c Cause) blameless() bool { return c == Unwanted || c == Restarting || c == Unlocked }

func parseName[T ~int](into *T, names []string, text []byte) error {
	i := slices.Index(names, string(text))
	if i < 0 {
		return fmt.Errorf("%q is not one of %q", text, names)
	}
	*into = T(i)
	return nil
}
