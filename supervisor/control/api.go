// Package control is the HTTP and JSON interface on tend's Unix socket: its
// messages, its server and its client.
package control

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"tend/supervisor/lifecycle"
	"tend/supervisor/output"
	"tend/supervisor/show"
)

// A Backend is a running supervisor. Names are those of programs or replicas,
// globs of either, or "all"; none at all selects every process.
type Backend interface {
	Info() Info
	Status(ctx context.Context, q Query) (Status, error)
	Command(ctx context.Context, verb lifecycle.Verb, names []string, tell func(Progress)) error
	Signal(ctx context.Context, sig syscall.Signal, names []string, tell func(Progress)) error
	Logs(ctx context.Context, q LogQuery, tell func([]output.Line)) error
	Reload(ctx context.Context, dryRun bool) (Changes, error)
	Shutdown(ctx context.Context, tell func(Progress)) error
	// Upgrade returns only if it fails. Otherwise the new binary inherits
	// client, and answers on it with Upgraded.
	Upgrade(client *os.File) error
}

// Info identifies a supervisor.
type Info struct {
	PID     int    `json:"pid"`
	Version string `json:"version"`
	Config  string `json:"config"`
	// Socket is the control socket's path or, after an @, its abstract name.
	Socket string `json:"socket,omitempty"`
}

// A Query selects what Status reports.
type Query struct {
	Names  []string
	Usage  bool // add CPU and memory, from each tree's processes
	Detail bool // add that, and all else that explains a state
}

// Status is a supervisor and its processes.
type Status struct {
	Info
	Programs []Program `json:"programs"`
	// ConfigError says why the config on disk is not the one in force.
	ConfigError string `json:"config_error,omitempty"`
	// Unapplied is an edit that waits for a reload.
	Unapplied *Changes `json:"unapplied,omitempty"`
	// Warnings are troubles of tend's own.
	Warnings []string `json:"warnings,omitempty"`
}

// Healthy reports whether all that should be up is, and none of it flaps.
func (s Status) Healthy() bool {
	for _, p := range s.Programs {
		if p.Down || p.Flapping {
			return false
		}
	}
	return true
}

// Program is one process of a program.
type Program struct {
	Name     string `json:"name"`
	State    string `json:"state"`
	PID      int    `json:"pid"` // zero for none
	Restarts int    `json:"restarts"`
	LastExit *int   `json:"last_exit"` // 128+n for signal n
	Reason   string `json:"reason"`

	Since       time.Time `json:"since"` // when the process started or, without one, the state began
	Next        time.Time `json:"next,omitzero"`
	LastSuccess time.Time `json:"last_success,omitzero"`
	Job         bool      `json:"job,omitempty"`
	Down        bool      `json:"down,omitempty"`
	Flapping    bool      `json:"flapping,omitempty"`

	Usage  *Usage  `json:"usage,omitempty"`
	Detail *Detail `json:"detail,omitempty"`
}

// Label is the state as a table shows it, where flapping is the news.
func (p Program) Label() string {
	if p.Flapping {
		return "flapping"
	}
	return p.State
}

// Usage is what a whole tree takes.
type Usage struct {
	Processes  int     `json:"processes"`
	CPUSeconds float64 `json:"cpu_seconds"`
	// MemoryBytes is the PSS with Detail, and otherwise the RSS, which is
	// much cheaper to read.
	MemoryBytes int64 `json:"memory_bytes"`
}

// Detail is the rest of why a process is in its state.
type Detail struct {
	Command   string        `json:"command"`
	Schedule  string        `json:"schedule,omitempty"`
	DependsOn []string      `json:"depends_on,omitempty"`
	LogFile   string        `json:"log_file,omitempty"`
	Says      string        `json:"says,omitempty"` // its last STATUS= over sd_notify
	Tree      []Process     `json:"tree,omitempty"`
	Copies    []Process     `json:"copies,omitempty"`
	Runs      []Run         `json:"runs,omitempty"` // oldest first
	Output    []output.Line `json:"output,omitempty"`
}

// Process is an entry in the process table. Its arguments may hold secrets, so
// they are left out.
type Process struct {
	PID  int    `json:"pid"`
	Name string `json:"name"`
}

// Run is a run that is over, or was skipped.
type Run struct {
	Began   time.Time `json:"began"`
	Seconds float64   `json:"seconds"`
	Exit    *int      `json:"exit"`
	Failed  bool      `json:"failed"`
	Text    string    `json:"text"`
}

// Progress is news of a command, for one process. The last for each is Done.
type Progress struct {
	Name  string `json:"name"`
	Done  bool   `json:"done"`
	OK    bool   `json:"ok"`
	State string `json:"state"`
	PID   int    `json:"pid,omitempty"`
	Text  string `json:"text,omitempty"`
}

// A LogQuery selects output.
type LogQuery struct {
	Names  []string
	Lines  int // of each process
	Follow bool
}

// Changes are what a reload does, by program.
type Changes struct {
	Added     []string `json:"added"`
	Restarted []string `json:"restarted"`
	Updated   []string `json:"updated"`
	Removed   []string `json:"removed"`
	Settings  bool     `json:"settings"`
	// Kept maps each changed program whose old process stays to the reason.
	Kept map[string]string `json:"kept,omitempty"`
}

// String sums the changes up on one line, which is empty if there are none.
func (c Changes) String() string {
	var parts []string
	for _, line := range c.Lines() {
		parts = append(parts, line.What+" "+show.List(line.Names, 10))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Kept)) {
		parts = append(parts, fmt.Sprintf("kept the old %s (%s)", name, c.Kept[name]))
	}
	return strings.Join(parts, "; ")
}

// A Line is one kind of change, and what it is made to.
type Line struct {
	What  string
	Names []string
}

// Lines lists the kinds of change that there are.
func (c Changes) Lines() []Line {
	updated := c.Updated
	if c.Settings {
		updated = append(slices.Clip(updated), "tend's own settings")
	}
	lines := []Line{{"added", c.Added}, {"restarted", c.Restarted}, {"updated in place", updated}, {"removed", c.Removed}}
	return slices.DeleteFunc(lines, func(l Line) bool { return len(l.Names) == 0 })
}

// StatusBadConfig is the status of an Error about the config on disk.
const StatusBadConfig = http.StatusUnprocessableEntity

// Error is a refusal, with the HTTP status that it travels under: 400 for a bad
// request, 403 for another user, 404 for an unknown name, 409 for what can't be
// done now, and 422 for a bad config.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }
