// Tend keeps programs running: as a container's PID 1, or for a fleet of
// scripts on a machine. "tend --help" lists its commands.
package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"

	"tend/supervisor/config"
	"tend/supervisor/control"
	"tend/supervisor/foreground"
	"tend/supervisor/guard"
	"tend/supervisor/instance"
	"tend/supervisor/process"
)

// Exit codes, beside those of the commands that tend runs.
const (
	exitFailed    = 1
	exitUsage     = 2 // or a bad config
	exitUnhealthy = 3
	exitNotFound  = 4  // a name, or the supervisor
	exitSkipped   = 75 // EX_TEMPFAIL
)

func main() {
	process.Trampoline()
	guard.Main()

	err := rootCommand().Execute()
	if _, placed := errors.AsType[config.Problems](err); placed || isRefusal(err, control.StatusBadConfig) {
		fmt.Fprintln(os.Stderr, err)
	} else if err != nil && err.Error() != "" {
		fmt.Fprintln(os.Stderr, "tend:", err)
	}
	os.Exit(exitCode(err))
}

// An exitError ends tend with a code, and with a message if it has a cause.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Unwrap() error { return e.cause }

func (e *exitError) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

func usageError(err error) error { return &exitError{exitUsage, err} }

// exitWith passes on the result of something that has an exit code of its own.
func exitWith(code int, err error) error {
	if err == nil && code != 0 {
		return &exitError{code: code}
	}
	return err
}

func exitCode(err error) int {
	if e, ok := errors.AsType[*exitError](err); ok {
		return e.code
	}
	if e, ok := errors.AsType[*process.StartError](err); ok {
		return e.Code
	}
	_, badConfig := errors.AsType[config.Problems](err)
	_, skipped := errors.AsType[*foreground.SkippedError](err)
	switch {
	case err == nil:
		return 0
	case skipped:
		return exitSkipped
	case badConfig, errors.Is(err, config.ErrNotFound), errors.Is(err, instance.ErrSeveral),
		isRefusal(err, http.StatusBadRequest), isRefusal(err, control.StatusBadConfig):
		return exitUsage
	case errors.Is(err, instance.ErrNotRunning), isRefusal(err, http.StatusNotFound):
		return exitNotFound
	}
	return exitFailed
}

func isRefusal(err error, status int) bool {
	refusal, ok := errors.AsType[*control.Error](err)
	return ok && refusal.Status == status
}
