// Package foreground runs one command in tend's place: as a tiny init, or for
// tend solo. The command has tend's stdin, stdout, stderr and signals.
package foreground

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"tend/proctable"
	"tend/supervisor/cascade"
	"tend/supervisor/config"
	"tend/supervisor/exit"
	"tend/supervisor/mailbox"
	"tend/supervisor/process"
)

// Init is a tiny init.
type Init struct {
	Group       bool                              // pass signals to the command's whole process group
	Rewrite     map[syscall.Signal]syscall.Signal // to 0 drops the signal
	Success     []int                             // codes to exit with 0 for
	StopTimeout time.Duration                     // from a stop signal to SIGKILL; zero for never
	Verbose     bool
	WarnOnReap  bool // say so for each orphan
}

// A standIn is the loop that Init and Solo share. Everything but the posting
// of tasks happens on the goroutine that calls wait.
type standIn struct {
	keeper  *process.Keeper
	tasks   *mailbox.Box[func()]
	signals chan os.Signal
	tree    *process.Tree
	over    bool
}

func newStandIn() *standIn {
	return &standIn{
		keeper:  process.NewKeeper(func(proctable.Process) {}),
		tasks:   mailbox.New[func()](),
		signals: make(chan os.Signal, 64),
	}
}

func (s *standIn) wait(signalled func(syscall.Signal)) {
	s.keeper.Start()
	for !s.over {
		select {
		case sig := <-s.signals:
			signalled(sig.(syscall.Signal))
		case <-s.tasks.Ready():
			for _, task := range s.tasks.Take() {
				task()
			}
		}
	}
}

func command(args []string) (process.Command, error) {
	env := os.Environ()
	path, err := process.Find(args[0], "", env)
	return process.Command{Path: path, Args: args, Env: env, Files: []int{0, 1, 2}, Heir: true}, err
}

func say(format string, args ...any) { fmt.Fprintf(os.Stderr, "tend: "+format+"\n", args...) }

// initRun is one run of an Init.
type initRun struct {
	Init
	*standIn
	terminal  *Terminal
	passed    []syscall.Signal
	stopping  bool           // a signal has asked for it
	cascading syscall.Signal // of the cascade, once one has begun
	status    *exit.Status
}

// Run runs the command and returns the code to exit with. The error is a
// *process.StartError.
func (opt Init) Run(args []string) (int, error) {
	r := &initRun{Init: opt, standIn: newStandIn(), terminal: OpenTerminal()}
	// This is a third of the start-up time, but must come before the fork: a
	// signal that arrives uncaught is lost, and the command may be ready for it.
	signal.Notify(r.signals, Passable(r.terminal)...)
	process.RestoreSignals()

	cmd, err := command(args)
	if err != nil {
		return 0, err
	}
	r.terminal.Lend(&cmd)
	defer r.terminal.Reclaim()
	r.tree, err = r.keeper.Spawn(cmd, process.Observer{
		Suspended: func() { r.tasks.Post(func() { r.terminal.Suspended(r.tree) }) },
		Exited:    func(status exit.Status, left int) { r.tasks.Post(func() { r.exited(status, left) }) },
		Emptied:   func() { r.tasks.Post(func() { r.over = true }) },
		Warned:    func(why string) { r.tasks.Post(func() { say("%s", why) }) },
		Reaped:    r.reaped,
	})
	if err != nil {
		return 0, err
	}
	r.explain("started %s, pid %d", args[0], r.tree.Main().PID)
	r.wait(r.signalled)

	if slices.Contains(r.Success, r.status.Code) {
		return 0, nil
	}
	return r.status.Code, nil
}

func (r *initRun) explain(format string, args ...any) {
	if r.Verbose {
		say(format, args...)
	}
}

func (r *initRun) reaped(pid int) {
	if r.WarnOnReap {
		r.tasks.Post(func() { say("reaped an orphan, pid %d", pid) })
	}
}

func (r *initRun) signalled(got syscall.Signal) {
	sig, rewritten := r.Rewrite[got]
	if !rewritten {
		sig = got
	}
	switch {
	case sig == 0, got == syscall.SIGPIPE: // which is about tend's own stderr
		return
	case r.status != nil:
		r.hurryLeftovers(got)
		return
	case sig == syscall.SIGCONT && r.terminal != nil:
		r.terminal.Continued(r.tree)
	case r.Group:
		r.tree.SignalGroup(sig)
	default:
		r.tree.Signal(sig)
	}
	r.explain("passed on %s", config.SignalName(sig))
	if !slices.Contains(r.passed, sig) {
		r.passed = append(r.passed, sig)
	}
	if AsksToStop(got) && !r.stopping {
		r.stopping = true
		if r.StopTimeout > 0 {
			r.stop(cascade.Plan{Signal: forLeftovers(sig), Told: r.told})
			r.tree.KillIn(r.StopTimeout)
		}
	}
}

// forLeftovers returns the signal for those whom a command leaves, when it was
// given sig. Shells start background commands with INT and QUIT ignored.
func forLeftovers(sig syscall.Signal) syscall.Signal {
	if AsksToStop(sig) {
		return syscall.SIGTERM
	}
	return sig
}

// told picks the processes that a passed signal has reached.
func (r *initRun) told(p proctable.Process) bool {
	main := r.tree.Main().PID
	return p.PID == main || r.Group && p.Group == main
}

func (r *initRun) stop(plan cascade.Plan) {
	r.cascading = plan.Signal
	r.tree.Stop(plan)
}

// exited stops the leftovers. If the command was a wrapper that died of a
// signal meant for its worker, the worker gets that one.
func (r *initRun) exited(status exit.Status, leftovers int) {
	r.status = &status
	r.terminal.Reclaim()
	r.explain("the command ended with %s", status)
	if leftovers == 0 || r.cascading != 0 {
		return
	}

	plan := cascade.Plan{Signal: syscall.SIGTERM}
	diedOfOurs := slices.Contains(r.passed, status.Signal)
	if diedOfOurs {
		plan.Signal = forLeftovers(status.Signal)
	}
	if slices.Contains(r.passed, plan.Signal) {
		plan.Told = r.told
	}
	r.explain("stopping what it left with %s", config.SignalName(plan.Signal))
	r.stop(plan)
	switch {
	case r.StopTimeout > 0:
		r.tree.KillIn(r.StopTimeout)
	case !r.stopping && !diedOfOurs: // else whoever asked has a deadline of their own
		r.tree.KillIn(config.Defaults().StopTimeout)
	}
}

// hurryLeftovers takes a signal that comes when the command has ended.
func (r *initRun) hurryLeftovers(got syscall.Signal) {
	switch {
	case got == syscall.SIGINT:
		r.tree.Kill()
	case AsksToStop(got) && !r.stopping && r.cascading != syscall.SIGTERM:
		// The signal that ended a wrapper may have meant "reload" to its worker.
		r.stop(cascade.Plan{Signal: syscall.SIGTERM})
	}
}
