package lifecycle

import (
	"log/slog"
	"syscall"
	"time"

	"tend/supervisor/config"
)

// An Effect is something for the caller to do.
type Effect interface{ effect() }

// A SlotEffect concerns one slot.
type SlotEffect interface {
	Effect
	Slot() ID
}

// Effects on a slot's processes.
type (
	// Spawn starts the process, unless a copy is running.
	Spawn struct {
		ID
		// Durable asks that Records be stored first: were tend to die, its
		// successor must not make this run again, or lose its lease.
		Durable bool
		// Lasted is how long the run before did. The longest goes first, so that
		// neither crash loops nor a mass start hold up a steady program.
		Lasted time.Duration
	}
	// CancelSpawn withdraws a Spawn, if it is not too late.
	CancelSpawn struct{ ID }
	// Stop begins the cascade.
	Stop struct {
		ID
		Signal    syscall.Signal
		AllAtOnce bool
		Command   *config.Command // runs in place of the first signal
		Resumed   bool            // an earlier tend has sent the first signal
	}
	// Warn sends TERM to each process that has had no signal yet.
	Warn struct{ ID }
	// Kill sends KILL to the whole tree.
	Kill struct{ ID }
	// Close ends what Spawn began: nothing more is to be done about its tree,
	// or about the copy that it found.
	Close struct{ ID }
	// Alert runs on_failure.
	Alert struct {
		ID
		Run      Run
		Failures int
	}
)

// Effects on a slot's cluster lock.
type (
	// Acquire asks for it.
	Acquire struct {
		ID
		For   time.Time     // a scheduled run's slot
		Every time.Duration // the pause that an interval job keeps
		Once  bool          // a run by hand, which waits for nobody
	}
	// Release gives it up, or stops asking.
	Release struct{ ID }
)

// Effects that only tell.
type (
	// Assign gives a slot its name and spec, when it is made and whenever
	// either changes.
	Assign struct {
		ID
		Name string
		Spec *config.Spec
	}
	// Drop says a slot is no more.
	Drop struct{ ID }
	// Entered says a slot's state has changed.
	Entered struct {
		ID
		State State
	}
	// Answer says how a command went for one slot.
	Answer struct {
		ID
		Up     bool // it is for a start or restart, not for a stop
		OK     bool
		Reason string
	}
	// Report is a line for tend's log.
	Report struct {
		Level slog.Level
		Name  string // of the slot, or empty
		Text  string
	}
	// Exit ends tend.
	Exit struct{ Code int }
)

func (Spawn) effect()       {}
func (CancelSpawn) effect() {}
func (Stop) effect()        {}
func (Warn) effect()        {}
func (Kill) effect()        {}
func (Close) effect()       {}
func (Alert) effect()       {}
func (Acquire) effect()     {}
func (Release) effect()     {}
func (Assign) effect()      {}
func (Drop) effect()        {}
func (Entered) effect()     {}
func (Answer) effect()      {}
func (Report) effect()      {}
func (Exit) effect()        {}
