package lifecycle

import (
	"iter"
	"slices"
	"strconv"
	"time"

	"tend/supervisor/config"
	"tend/supervisor/exit"
)

// A group is a program and its slots.
type group struct {
	program *config.Program
	slots   []*slot // by replica; nil where one was dropped before a later one

	needs, neededBy []*group
	replaces        *group // the same command under the name it had before a reload
	replacedBy      *group
	standing        standing
	tally           [standings]int
	leaving         int // slots that are live though not wanted

	queue    []*slot // for the roll
	onTrial  int
	haltedAt string // the replica at which the last roll failed
}

func (g *group) all() iter.Seq[*slot] {
	return func(yield func(*slot) bool) {
		for _, s := range g.slots {
			if s != nil && !yield(s) {
				return
			}
		}
	}
}

// A slot is the place of one process.
type slot struct {
	id       ID
	group    *group
	numbered bool
	spec     *config.Spec
	digest   string // of spec.Process

	want  Want
	state State
	since Now
	note  string // what the outside world gave as the reason for the state

	run   run // the current one, or the last
	lease lease
	job   job
	turn  turn
	asked Verb

	history  []Run
	restarts int
	tries    int           // short runs in a row, which lengthen the backoff
	failures int           // in a row
	retryAt  time.Duration // in Backoff

	// What the slot last added to its group's counts.
	standing standing
	leaving  bool

	timer, alarm entry
	dirty        bool
	dropped      bool
}

func (s *slot) name() string {
	if s.numbered {
		return s.id.Program + ":" + strconv.Itoa(s.id.Replica)
	}
	return s.id.Program
}

// service reports whether the slot's process is meant to stay up.
func (s *slot) service() bool { return s.spec.Job == nil && !s.spec.Oneshot }

// A run lasts from Spawn until the tree is empty.
type run struct {
	digest   string // of the config.Process it was started with
	pid      int
	began    Now
	progress progress
	exit     *exit.Status

	cause     Cause
	why       string        // the cause in words
	signalled time.Duration // when the stop began
	limit     time.Duration // when it must be dead, whatever stop_timeout says
	cancelled bool          // CancelSpawn was sent
	stuck     bool          // it has outlived SIGKILL
}

// progress is how far a run has shown that it works.
type progress int

const (
	unproven progress = iota
	late              // not ready within the timeout
	proven            // ready or, with no check, has lived a second
)

// Run is a run that is over.
type Run struct {
	Began  time.Time     `json:"began"`
	Took   time.Duration `json:"took"`
	Exit   *exit.Status  `json:"exit,omitempty"` // nil if it was skipped or never ended
	Failed bool          `json:"failed,omitempty"`
	Text   string        `json:"text"` // how it ended, in words
}

// historyLength is how many runs a slot remembers.
const historyLength = 10

func (s *slot) remember(r Run) {
	// A new array each time, so that a Status or Record may share the old one.
	keep := s.history[max(0, len(s.history)+1-historyLength):]
	s.history = slices.Concat(keep, []Run{r})
}

func (s *slot) lastRun() Run {
	if len(s.history) == 0 {
		return Run{}
	}
	return s.history[len(s.history)-1]
}
