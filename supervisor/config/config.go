// Package config reads tend's TOML into typed, validated programs.
//
// Everything is resolved on the way in: variables are expanded, paths are
// absolute, users are numbers and defaults are filled in. The values are never
// changed afterwards, so any goroutine may read them.
package config

import (
	"io/fs"
	"log/slog"
	"regexp"
	"syscall"
	"time"

	"tend/supervisor/schedule"
)

// Config is one whole, valid configuration.
type Config struct {
	Path            string     // of the main file: absolute, links not followed
	Programs        []*Program // each after those it depends on, otherwise as written
	AutoReload      bool
	ShutdownTimeout time.Duration // zero for none
	LogFormat       Format        // Text or JSON
	LogLevel        slog.Level
	Metrics         string // an address to listen on, or empty
}

// Program is one [[program]] table.
type Program struct {
	Name      string
	Autostart bool
	DependsOn []string
	// Replicas holds a Spec for each process. They are one and the same
	// pointer unless a value mentions TEND_REPLICA.
	Replicas []*Spec
}

// Spec says how one process is run and looked after.
type Spec struct {
	Process Process

	Restart      RestartPolicy
	SuccessCodes []int
	Backoff      Backoff
	MaxRestarts  int // Unlimited unless set
	Essential    bool
	Oneshot      bool
	OnFailure    *Command

	StopSignal     syscall.Signal
	StopTimeout    time.Duration
	StopScope      StopScope
	StopCommand    *Command
	ForwardSignals []syscall.Signal

	OnDuplicate    DuplicatePolicy
	DuplicateMatch *regexp.Regexp

	Ready           *Ready // nil for ready on spawn
	Health          *Health
	MaxMemory       Size     // zero for no limit
	RestartOnChange []string // absolute paths or globs

	Job *Job // nil for a service or a oneshot
	Log Log
}

// Unlimited is the MaxRestarts of a program that is never given up on.
const Unlimited = -1

// Process is all that a running process can see of its Spec, so a change to
// any of it takes a restart.
type Process struct {
	Command  Command
	Dir      string
	DirGiven bool     // the program set dir, so a copy must run there too
	Env      []Secret // KEY=value from env_file and env, sorted by key
	User     *User    // nil to inherit, as for the next two
	Umask    *fs.FileMode
	Nice     *int
	Limits   []Limit // sorted by resource
	Listen   []Address
	Notify   bool // it is given a NOTIFY_SOCKET
	// ClusterLock is a PostgreSQL URL, or empty. The process sees its token.
	ClusterLock Secret
}

// Command is something to execute.
type Command struct {
	Text  string   // as written, variables unexpanded: the only form fit to show
	Args  []string // for Shell, "/bin/sh", "-c" and the text
	Env   []Secret // the leading A=b words of a simple command
	Shell bool     // tend added the shell
	// Redirected are the words of a Shell command that needs the shell only to
	// send its output somewhere. That is what a copy of it would look like.
	Redirected []string
}

// User is whom a process runs as.
type User struct {
	UID, GID uint32
	Groups   []uint32
	Name     string // the uid in digits where there is no passwd entry
	Home     string
}

// Limit is one resource limit.
type Limit struct {
	Name       string // as in the config: "nofile"
	Resource   int    // RLIMIT_NOFILE
	Soft, Hard uint64
}

// Address is a socket's address, as package net takes it.
type Address struct {
	Network string // "tcp", "udp" or "unix"
	Addr    string
}

// Backoff shapes the pauses between restarts.
type Backoff struct{ Min, Max, Reset time.Duration }

// Check is one way to ask a program whether it works. One field is set.
type Check struct {
	Dial *Address // from tcp or unix
	HTTP Secret   // a URL
	Exec *Command
}

// Ready says when a started program can do its work. One of Check, Log, After
// and Notify is set.
type Ready struct {
	Check   *Check
	Log     *regexp.Regexp
	After   time.Duration
	Notify  bool
	Timeout time.Duration
}

// Health says when a ready program has stopped working.
type Health struct {
	Check             Check
	Interval, Timeout time.Duration
	Failures          int
}

// Job says when a program that runs to its end is run. One of Every and
// Schedule is set.
type Job struct {
	Every         time.Duration
	Schedule      *schedule.Schedule
	MaxRuntime    time.Duration // zero for none
	Overlap       OverlapPolicy
	CatchUp       bool
	FinishTimeout time.Duration
}

// String says when the job runs.
func (j *Job) String() string {
	if j.Schedule != nil {
		return j.Schedule.String()
	}
	return "every " + FormatDuration(j.Every)
}

// Log says where a program's output goes. With no File and no Discard, that is
// tend's own stdout and stderr.
type Log struct {
	Discard  bool // log = false
	File     string
	MaxSize  Size // zero never rotates
	Keep     int
	Compress bool
	Format   Format // the top-level log_format unless set
}

// Size is a number of bytes.
type Size int64

// Secret is text that must not reach a log, an error or a state file. It prints
// as a placeholder; convert it to a string to use it.
type Secret string

func (Secret) String() string { return "(hidden)" }

// RestartPolicy says which ends are followed by a new start.
type RestartPolicy int

// The values of restart.
const (
	RestartAlways RestartPolicy = iota
	RestartOnFailure
	RestartNever
)

// StopScope says who gets the stop signal first.
type StopScope int

// The values of stop_scope.
const (
	StopCascade StopScope = iota
	StopTree
)

// DuplicatePolicy says what to do about a copy that is already running.
type DuplicatePolicy int

// The values of on_duplicate.
const (
	DuplicateWait DuplicatePolicy = iota
	DuplicateReplace
	DuplicateIgnore
)

// OverlapPolicy says what becomes of a run that is due while another is going.
type OverlapPolicy int

// The values of overlap.
const (
	OverlapSkip OverlapPolicy = iota
	OverlapQueue
)

// Format is a way to write lines.
type Format int

// The values of log_format and log.format.
const (
	Text Format = iota
	JSON
	Raw
)
