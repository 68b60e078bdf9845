// Package supervisor is tend's one loop. It owns all state, feeds events into
// package lifecycle and carries the effects out.
//
// Nothing waits inside the loop. What may take time runs on another goroutine,
// which posts its result back as a task.
package supervisor

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"tend/proctable"
	"tend/supervisor/cascade"
	"tend/supervisor/cluster"
	"tend/supervisor/config"
	"tend/supervisor/control"
	"tend/supervisor/instance"
	"tend/supervisor/lifecycle"
	"tend/supervisor/mailbox"
	"tend/supervisor/output"
	"tend/supervisor/probe"
	"tend/supervisor/process"
	"tend/supervisor/show"
	"tend/supervisor/sockets"
	"tend/supervisor/state"
)

// Options say what to supervise.
type Options struct {
	Config  string   // the path of the config
	Command []string // to run in the foreground once the programs are ready; may be nil
	Version string
}

// A Supervisor runs one config.
type Supervisor struct {
	// These never change, and are safe from any goroutine.
	info      control.Info
	binary    string // where tend was found, for an upgrade
	environ   []string
	instance  *instance.Instance
	tasks     *mailbox.Box[func()]
	signals   chan os.Signal
	keeper    *process.Keeper
	hub       *output.Hub
	starter   *starter
	reloader  *reloader
	sockets   sockets.Table
	pool      *cluster.Pool
	helpers   *helpers
	notifyAt  func() (string, error) // the sd_notify socket, made on first use
	upgrading sync.Mutex
	done      chan struct{} // closed when the loop has ended

	// The rest belongs to the loop.
	core     *lifecycle.Core
	config   *config.Config
	slots    map[lifecycle.ID]*slot
	tags     map[process.Tag]*slot
	clock    *clock
	log      *journal
	saver    saver
	front    *front // nil without Options.Command
	metrics  *metricsServer
	disk     diskConfig
	orders   []*order // of this turn, for the starter
	inFlight int      // spawns and ends that the core has yet to hear of
	whenCalm func()   // an upgrade that waits for there to be none
	exitCode *int
}

// Run supervises until a shutdown is over, and returns the code to exit with.
// After an error nothing has been started or stopped.
func Run(opt Options) (int, error) {
	s := &Supervisor{
		info:    control.Info{PID: os.Getpid(), Version: opt.Version, Config: opt.Config},
		binary:  process.Installed(),
		tasks:   mailbox.New[func()](),
		signals: make(chan os.Signal, 64),
		pool:    cluster.NewPool(),
		done:    make(chan struct{}),
		slots:   map[lifecycle.ID]*slot{},
		tags:    map[process.Tag]*slot{},
		front:   newFront(opt.Command),
	}
	s.catchSignals()
	process.RestoreSignals()
	process.SealDescriptors()
	tuneRuntime()
	handed := takeHandover()
	s.environ = os.Environ()

	s.reloader = newReloader(s)
	cfg, err := s.reloader.read()
	if err != nil {
		return 0, err
	}
	reserveDescriptors(cfg)
	if err := s.front.check(); err != nil {
		return 0, err
	}
	if err := s.open(cfg, handed); err != nil {
		return 0, err
	}
	stored, err := s.loadState()
	if err != nil {
		s.instance.Close()
		return 0, err
	}

	s.core = lifecycle.New(lifecycle.Options{Init: s.isInit(), Seed: rand.Uint64()})
	s.begin(cfg, stored, handed)
	server := control.Serve(s, s.instance.Listeners...)
	handed.finish(s.Info())
	probe.NotifyManager("READY=1")

	s.loop()
	s.close(server)
	return *s.exitCode, nil
}

func (s *Supervisor) isInit() bool { return s.info.PID == 1 }

// open claims the config and makes the parts that the loop works with.
func (s *Supervisor) open(cfg *config.Config, handed *handover) (err error) {
	if handed != nil {
		s.binary = handed.Binary
		s.instance, err = instance.Resume(handed.Instance)
	} else {
		s.instance, err = instance.Claim(s.info.Config)
	}
	if err != nil {
		return err
	}

	options := output.Options{Stdout: os.Stdout, Stderr: os.Stderr, Color: show.WantsColor(os.Stdout), Report: s.warn}
	if s.instance.Dir != "" && !s.isInit() { // nothing outlives PID 1
		options.PipeDir = filepath.Join(s.instance.Dir, "pipes")
	}
	if s.hub, err = output.NewHub(options); err != nil {
		return err
	}
	s.log = newJournal(s.hub.Messages(), show.WantsColor(os.Stderr))
	s.log.configure(cfg)
	s.clock = newClock(func() { s.send(lifecycle.TimePassed{}) })
	s.keeper = process.NewKeeper(func(p proctable.Process) {
		s.warn(fmt.Sprintf("can't tell whose orphan %s is; it will be stopped at shutdown", cascade.Describe(p)))
	})
	if err := s.keeper.ForkApart(); err != nil {
		return err
	}
	s.starter = newStarter(s)
	s.helpers = newHelpers(s)
	s.notifyAt = sync.OnceValues(s.listenForNotify)
	process.NoInput() // now, while there are descriptors to spare
	return nil
}

// loadState fails only for a state that must be left alone.
func (s *Supervisor) loadState() (state.State, error) {
	if s.instance.Dir == "" {
		return state.State{}, nil
	}
	stored, err := state.Load(s.instance.Dir)
	if _, newer := errors.AsType[*state.NewerError](err); newer {
		return stored, err
	}
	if err != nil {
		s.log.warn(err.Error())
	}
	return stored, nil
}

// begin starts the programs, but for those that an earlier tend left running.
func (s *Supervisor) begin(cfg *config.Config, stored state.State, handed *handover) {
	s.log.info(fmt.Sprintf("tend %s is running %s, pid %d", s.info.Version, s.info.Config, s.info.PID))
	s.log.debug("the control socket is " + s.instance.Socket())
	switch err := s.instance.Trouble; {
	case err != nil && s.isInit():
		s.log.debug(err.Error()) // the usual thing in a read-only container
	case err != nil:
		s.log.warn(err.Error())
	}
	if err := proctable.Available(); err != nil {
		s.log.warn(err.Error() + ": copies go unseen, and so do processes that leave their program's process group")
	}

	s.takeBack(cfg, stored, handed)
	s.keeper.Start()
	s.hub.Prune()
	go s.starter.serve()
	go s.reloader.serve(cfg)
}

func (s *Supervisor) loop() {
	// The kernel takes milliseconds to dispose of watches, so that begins early.
	windDown := sync.OnceFunc(func() {
		probe.NotifyManager("STOPPING=1")
		s.reloader.watcher.Close()
	})
	defer windDown()
	for s.exitCode == nil {
		if s.core.ShuttingDown() {
			windDown()
		}
		s.saveIfDue()
		s.clock.wakeAt(s.core.Wake())
		select {
		case sig := <-s.signals:
			s.signalled(sig.(syscall.Signal))
		case <-s.tasks.Ready():
			s.runTasks()
		}
		if s.whenCalm != nil && s.inFlight == 0 {
			s.whenCalm()
		}
	}
}

func (s *Supervisor) runTasks() (ran bool) {
	tasks := s.tasks.Take()
	for _, task := range tasks {
		task()
	}
	return len(tasks) > 0
}

// step is the only way in to the core. Effects never call it: they post.
func (s *Supervisor) step(event lifecycle.Event) {
	for _, effect := range s.core.Step(s.clock.now(), event) {
		s.carryOut(effect)
	}
}

// send has the loop take in an event, from any goroutine.
func (s *Supervisor) send(event lifecycle.Event) { s.tasks.Post(func() { s.step(event) }) }

// warn logs from any goroutine.
func (s *Supervisor) warn(text string) {
	select {
	case <-s.done: // the last output may have trouble to tell of after the loop
		s.log.warn(text)
	default:
		s.tasks.Post(func() { s.log.warn(text) })
	}
}

// close sees the last processes and the last output off.
func (s *Supervisor) close(server *control.Server) {
	s.awaitStragglers()
	s.saveLast()
	s.pool.Close()
	s.runTasks()
	close(s.done)
	s.instance.Close()
	s.hub.Close()
	server.Close()
}

// awaitStragglers lets hooks finish, and stops the orphans that no program claims.
func (s *Supervisor) awaitStragglers() {
	emptied := make(chan struct{})
	strays := s.keeper.Strays(process.Observer{Emptied: func() { close(emptied) }})
	strays.Stop(cascade.Plan{Signal: syscall.SIGTERM})
	patience := s.core.Patience(config.Defaults().StopTimeout)
	strays.KillIn(patience)
	s.helpers.killIn(patience)

	giveUp := time.After(patience + lifecycle.KillPatience)
	for hooks, gone := s.helpers.idle(), emptied; hooks != nil || gone != nil; {
		select {
		case <-hooks:
			hooks = nil
		case <-gone:
			gone = nil
		case <-giveUp:
			return
		case <-s.tasks.Ready():
			s.runTasks()
		case sig := <-s.signals:
			if sig == syscall.SIGINT {
				strays.Kill()
				s.helpers.killIn(0)
			}
		}
	}
}
