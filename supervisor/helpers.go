package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"tend/supervisor/cascade"
	"tend/supervisor/config"
	"tend/supervisor/exit"
	"tend/supervisor/lifecycle"
	"tend/supervisor/output"
	"tend/supervisor/probe"
	"tend/supervisor/process"
)

const (
	// hookTime is how long on_failure may take.
	hookTime = 30 * time.Second
	// hookLines is how much of the last output on_failure gets.
	hookLines = 50
	// hookGrace is how long a helper's leftovers have after their TERM.
	hookGrace = 5 * time.Second
)

// A sideKind is a kind of command that runs beside a program.
type sideKind int

const (
	stopCommand sideKind = iota
	onFailure
	execCheck
	sideKinds
)

func (k sideKind) String() string { return [...]string{"stop_command", "on_failure", "check"}[k] }

// output says where the command's lines go: with the program's, but for a
// check's, which show only in its error.
func (k sideKind) output(sl *slot) (label string, log config.Log) {
	if k == execCheck {
		return sl.name, config.Log{Discard: true}
	}
	return sl.name + "/" + k.String(), sl.spec.Log
}

// helpers keeps count of the side commands that are running.
type helpers struct {
	*Supervisor
	owner string // of their tags

	mu      sync.Mutex
	running int
	trees   map[*process.Tree]bool
	waiting []func() // for there to be none
}

func newHelpers(s *Supervisor) *helpers {
	return &helpers{Supervisor: s, owner: s.instance.Name + " helpers", trees: map[*process.Tree]bool{}}
}

// count notes a helper from before it is spawned, until done is called.
func (h *helpers) count() (done func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running++
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.running--; h.running == 0 {
			for _, task := range h.waiting {
				task()
			}
			h.waiting = nil
		}
	}
}

// afterwards does a quick task once no helper is running.
func (h *helpers) afterwards(task func()) {
	defer h.count()()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.waiting = append(h.waiting, task)
}

func (h *helpers) idle() <-chan struct{} {
	idle := make(chan struct{})
	h.afterwards(func() { close(idle) })
	return idle
}

func (h *helpers) track(tree *process.Tree, running bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if running {
		h.trees[tree] = true
	} else {
		delete(h.trees, tree)
	}
}

func (h *helpers) killIn(d time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for tree := range h.trees {
		tree.KillIn(d)
	}
}

// An errand is one side command, as the program's user and in its environment.
type errand struct {
	id      lifecycle.ID
	process config.Process
	output  *output.Channel
	env     []string
	input   string
}

func (s *Supervisor) errand(sl *slot, kind sideKind, command *config.Command, env ...string) errand {
	if sl.side[kind] == nil {
		label, log := kind.output(sl)
		sl.side[kind] = s.hub.Channel(key(sl.id)+":"+kind.String(), label, log)
	}
	e := errand{id: sl.id, process: sl.spec.Process, output: sl.side[kind], env: env}
	e.process.Command = *command
	if r := sl.run; r != nil && r.tree != nil {
		e.env = append(e.env, "TEND_PID="+strconv.Itoa(r.tree.Main().PID))
	}
	return e
}

// run returns when the errand's whole tree is gone, which it sees to when ctx
// ends. The error is nil if the command succeeded.
func (h *helpers) run(ctx context.Context, e errand) error {
	defer h.count()()
	exited, emptied := make(chan exit.Status, 1), make(chan struct{})
	tree, err := h.spawn(e, process.Observer{
		Exited:  func(status exit.Status, _ int) { exited <- status },
		Emptied: func() { e.output.Drain(func() { close(emptied) }) },
	})
	if err != nil {
		return err
	}
	h.track(tree, true)
	defer h.track(tree, false)
	defer context.AfterFunc(ctx, tree.Kill)()

	status := <-exited
	overdue := ctx.Err() != nil
	tree.Stop(cascade.Plan{Signal: syscall.SIGTERM})
	tree.KillIn(hookGrace)
	<-emptied
	switch {
	case status.Code == 0:
		return nil
	case overdue:
		return errors.New("it took too long, and was killed")
	}
	return errors.New(status.String())
}

func (h *helpers) spawn(e errand, observer process.Observer) (_ *process.Tree, err error) {
	p := &e.process
	if _, err := os.Stat(p.Dir); err != nil {
		p.Dir = "/" // that may be the very failure to be told of
	}
	cmd := process.Command{
		Args: p.Command.Args, Env: append(e.env, p.Environ(h.environ, e.id.Program, e.id.Replica)...), Dir: p.Dir,
		Setup: setupOf(p), AddedShell: p.Command.Shell, Tag: process.NewTag(h.owner, fmt.Sprint(rand.Uint64())),
	}
	if cmd.Path, err = process.Find(cmd.Args[0], cmd.Dir, cmd.Env); err != nil {
		return nil, err
	}
	input := process.NoInput()
	if e.input != "" {
		// A file, so that nobody has to wait for the command to read it.
		if input, err = unix.MemfdCreate("output", unix.MFD_CLOEXEC); err != nil {
			return nil, err
		}
		defer unix.Close(input)
		_, _ = unix.Pwrite(input, []byte(e.input), 0)
	}
	ends, err := e.output.Open(p.User)
	if err != nil {
		return nil, err
	}
	defer ends.Close()
	cmd.Files = []int{input, ends.Stdout, ends.Stderr}
	return h.keeper.Spawn(cmd, observer)
}

// dispatch runs an errand in the background, and has the loop deal with its failure.
func (h *helpers) dispatch(e errand, limit time.Duration, failed func(error)) {
	done := h.count()
	go func() {
		defer done()
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		if err := h.run(ctx, e); err != nil {
			h.tasks.Post(func() { failed(err) })
		}
	}()
}

// runStopCommand calls fallback if the command fails while the run goes on.
func (s *Supervisor) runStopCommand(sl *slot, command *config.Command, fallback func()) {
	r := sl.run
	s.helpers.dispatch(s.errand(sl, stopCommand, command), sl.spec.StopTimeout, func(err error) {
		if sl.run == r && sl.state == lifecycle.Stopping {
			s.log.report(slog.LevelWarn, sl.name, fmt.Sprintf("stop_command failed (%v); sending %s", err, config.SignalName(sl.spec.StopSignal)))
			fallback()
		}
	})
}

func (s *Supervisor) alert(sl *slot, a lifecycle.Alert) {
	code, exitText := "", ""
	if a.Run.Exit != nil {
		code, exitText = strconv.Itoa(a.Run.Exit.Code), a.Run.Exit.String()
	}
	e := s.errand(sl, onFailure, sl.spec.OnFailure,
		"TEND_EXIT_CODE="+code, "TEND_EXIT="+exitText, "TEND_FAILURES="+strconv.Itoa(a.Failures), "TEND_REASON="+a.Run.Text)
	var input strings.Builder
	for _, line := range sl.output.Recent(hookLines) {
		input.WriteString(line.Text + "\n")
	}
	e.input = input.String()
	s.helpers.dispatch(e, hookTime, func(err error) { s.log.report(slog.LevelWarn, sl.name, "on_failure failed: "+err.Error()) })
}

// probeExec returns what runs the command of check, if it has one.
func (s *Supervisor) probeExec(sl *slot, check config.Check) probe.Exec {
	if check.Exec == nil {
		return nil
	}
	e := s.errand(sl, execCheck, check.Exec)
	return func(ctx context.Context, _ *config.Command) error {
		began := time.Now()
		err := s.helpers.run(ctx, e)
		if last := e.output.Recent(1); err != nil && len(last) > 0 && !last[0].Time.Before(began) {
			return fmt.Errorf("%w: %.200q", err, last[0].Text)
		}
		return err
	}
}
