package lifecycle

import (
	"time"

	"tend/supervisor/config"
	"tend/supervisor/exit"
)

// ID names a slot. It stays the same when the replica count changes.
type ID struct {
	Program string `json:"program"`
	Replica int    `json:"replica"`
}

// Slot returns the ID, for the events and effects that embed one.
func (id ID) Slot() ID { return id }

// An Event is something that has happened.
type Event interface{ event() }

type slotEvent interface {
	Event
	Slot() ID
}

// Events about tend as a whole.
type (
	// Configured brings the first config, or one that replaces it.
	Configured struct {
		Config *config.Config
		// Records are what an earlier tend knew, with the first config only.
		Records []Record
	}
	// TimePassed brings nothing but the time.
	TimePassed struct{}
	// Requested is a command. Each of its slots gets an Answer in the end.
	Requested struct {
		Verb  Verb
		Slots []ID
	}
	// FilesChanged says that a program's restart_on_change files did.
	FilesChanged struct{ Program string }
	// ShutdownRequested is a signal or a command.
	ShutdownRequested struct {
		By        string
		Interrupt bool // a second one kills
		Code      *int // to exit with, however the shutdown goes
	}
)

// Answers to Spawn: exactly one comes.
type (
	// Spawned says the main process is running.
	Spawned struct {
		ID
		PID int
	}
	// SpawnFailed says there is no process.
	SpawnFailed struct {
		ID
		Reason    string
		Code      int
		Transient bool // the machine was short of something; the program is not at fault
	}
	// SpawnCancelled says that CancelSpawn came in time.
	SpawnCancelled struct{ ID }
	// CopyFound says that another process has the slot's place.
	CopyFound struct {
		ID
		PID int
	}
)

// Events about a slot's processes.
type (
	// CopyEnded says that the copy a Duplicate slot waits for is gone.
	CopyEnded struct{ ID }
	// BecameReady says the readiness check has passed.
	BecameReady struct{ ID }
	// FellSick says the health check or the memory limit calls for a restart.
	FellSick struct {
		ID
		Reason string
	}
	// Exited says the main process has ended.
	Exited struct {
		ID
		Status    exit.Status
		Leftovers int // if there are any, Emptied follows
	}
	// Emptied says the last of the leftovers has ended.
	Emptied struct{ ID }
)

// Events about a slot's cluster lock, between Acquire and Release.
type (
	// LockGranted says this host has it.
	LockGranted struct{ ID }
	// LockDelayed says why it does not have it yet.
	LockDelayed struct {
		ID
		Reason      string
		Unreachable bool
	}
	// LockRefused says a job's run is not this host's to make.
	LockRefused struct {
		ID
		Reason  string
		Overlap bool // an earlier run is still going
	}
	// LockLost says the tree must be gone within a time.
	LockLost struct {
		ID
		Reason string
		Within time.Duration
	}
)

func (Configured) event()        {}
func (TimePassed) event()        {}
func (Requested) event()         {}
func (FilesChanged) event()      {}
func (ShutdownRequested) event() {}
func (Spawned) event()           {}
func (SpawnFailed) event()       {}
func (SpawnCancelled) event()    {}
func (CopyFound) event()         {}
func (CopyEnded) event()         {}
func (BecameReady) event()       {}
func (FellSick) event()          {}
func (Exited) event()            {}
func (Emptied) event()           {}
func (LockGranted) event()       {}
func (LockDelayed) event()       {}
func (LockRefused) event()       {}
func (LockLost) event()          {}
