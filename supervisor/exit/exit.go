// Package exit describes how a process ended.
package exit

import (
	"fmt"
	"syscall"

	"tend/supervisor/config"
)

// Codes that shells give to a command that never ran.
const (
	NotExecutable = 126
	NotFound      = 127
)

// Status is an exit code or the signal that ended a process.
type Status struct {
	Code   int            `json:"code"`
	Signal syscall.Signal `json:"signal,omitempty"`
	// Unknown is set for a process that was not tend's child when it ended,
	// unless the kernel told tend all the same.
	Unknown bool `json:"unknown,omitempty"`
}

// Unknown is the status of a process that has ended, nobody knows how.
var Unknown = Status{Code: 1, Unknown: true}

// Of converts what wait returned, giving 128+n as the code for signal n.
func Of(w syscall.WaitStatus) Status {
	if w.Signaled() {
		return Status{Code: 128 + int(w.Signal()), Signal: w.Signal()}
	}
	return Status{Code: w.ExitStatus()}
}

func (s Status) String() string {
	switch {
	case s.Unknown:
		return "exit status unknown"
	case s.Signal != 0:
		return "signal " + config.SignalName(s.Signal)
	}
	return fmt.Sprint("exit code ", s.Code)
}
