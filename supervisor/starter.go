package supervisor

import (
	"errors"
	"strconv"
	"sync"

	"tend/proctable"
	"tend/supervisor/config"
	"tend/supervisor/copies"
	"tend/supervisor/guard"
	"tend/supervisor/lifecycle"
	"tend/supervisor/lock"
	"tend/supervisor/mailbox"
	"tend/supervisor/output"
	"tend/supervisor/process"
)

// A starter looks for copies and spawns, off the loop, so that a mass start
// holds up no signal and no status.
type starter struct {
	*Supervisor
	queue *mailbox.Box[[]*order]

	mu sync.Mutex
	// A copy fills one replica's place, so the others may start.
	filling map[placeFilled]bool
}

type placeFilled struct {
	program string
	by      proctable.ID
}

// An order is all that it takes to start a run. Only run.withdrawn changes
// while the starter has it.
type order struct {
	id       lifecycle.ID
	spec     *config.Spec
	run      *run
	output   *output.Channel // nil for the foreground command
	token    int64
	cmd      process.Command
	observer process.Observer
	identity copies.Identity
}

func newStarter(s *Supervisor) *starter {
	return &starter{Supervisor: s, queue: mailbox.New[[]*order](), filling: map[placeFilled]bool{}}
}

// spawn makes an order. It goes to the starter with all the others of this
// turn of the loop, so that one scan serves them.
func (s *Supervisor) spawn(sl *slot, durable bool) {
	sl.tag = sl.tag.NextRun()
	sl.run = &run{shell: sl.spec.Process.Command.Shell}
	o := &order{id: sl.id, spec: sl.spec, run: sl.run, output: sl.output, observer: s.observer(sl)}
	o.cmd.Tag = sl.tag
	if sl.lease != nil {
		o.token = sl.lease.token
	}
	if s.isFront(sl) {
		o.output = nil
		s.front.terminal.Lend(&o.cmd)
		during := s.forRun(sl)
		o.observer.Suspended = func() { during(func() { s.front.terminal.Suspended(sl.tree()) }) }
	}
	s.syncChecks(sl)
	s.inFlight++
	if durable || s.saver.replanned {
		s.saver.held = append(s.saver.held, o)
	} else {
		s.orders = append(s.orders, o)
	}
}

func (st *starter) serve() {
	for range st.queue.Ready() {
		search := &copies.Search{Started: st.keeper.Started, Owns: st.keeper.Owns}
		var keys []copies.Key
		byKey := map[copies.Key][]*order{}
		for _, orders := range st.queue.Take() {
			for _, o := range orders {
				switch {
				case !st.prepare(o):
				case o.spec.OnDuplicate == config.DuplicateIgnore:
					st.start(o)
				default:
					key := o.identity.Key()
					if byKey[key] == nil {
						keys = append(keys, key)
					}
					byKey[key] = append(byKey[key], o)
				}
			}
		}
		for _, key := range keys {
			st.startUnlessCopies(search, key, byKey[key])
		}
	}
}

// prepare finds the command, and reports whether there is anything to start.
func (st *starter) prepare(o *order) bool {
	path, err := st.find(o.id, o.spec)
	if err != nil {
		st.fail(o, err)
		return false
	}
	o.cmd.Path, o.identity = path, copies.OfProgram(o.spec, path)
	return true
}

// find returns the executable that a slot would run now. It is not for the loop.
func (s *Supervisor) find(id lifecycle.ID, spec *config.Spec) (string, error) {
	p := &spec.Process
	return process.Find(p.Command.Args[0], p.Dir, p.Environ(s.environ, id.Program, id.Replica))
}

func (st *starter) startUnlessCopies(search *copies.Search, key copies.Key, orders []*order) {
	claim, err := search.Claim(key)
	if err != nil {
		for _, o := range orders {
			st.fail(o, err)
		}
		return
	}
	defer claim.Release()
	for _, o := range orders {
		rival, found, err := claim.Copy(o.identity, func(id proctable.ID) bool { return st.fill(o.id.Program, id) })
		switch {
		case err != nil:
			st.fail(o, err)
		case found:
			st.answer(func() lifecycle.Event {
				o.run.rival = rival
				return lifecycle.CopyFound{ID: o.id, PID: rival.PID}
			})
		default:
			if tree := st.start(o); tree != nil {
				claim.Record(o.identity, tree.Main())
			}
		}
	}
}

// fill gives a copy a place in a program, unless it has one.
func (st *starter) fill(program string, by proctable.ID) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	place := placeFilled{program, by}
	had := st.filling[place]
	st.filling[place] = true
	return !had
}

func (st *starter) free(program string, by proctable.ID) {
	st.mu.Lock()
	defer st.mu.Unlock()
	delete(st.filling, placeFilled{program, by})
}

// start returns nil if it has answered with something other than Spawned.
func (st *starter) start(o *order) *process.Tree {
	if o.run.withdrawn.Load() {
		st.answer(func() lifecycle.Event { return lifecycle.SpawnCancelled{ID: o.id} })
		return nil
	}
	tree, err := st.execute(o)
	if err != nil {
		st.fail(o, err)
	}
	return tree
}

func (st *starter) execute(o *order) (*process.Tree, error) {
	p, cmd := &o.spec.Process, o.cmd
	cmd.Args, cmd.Dir, cmd.AddedShell, cmd.Setup = p.Command.Args, p.Dir, p.Command.Shell, setupOf(p)
	if o.output == nil {
		cmd.Env, cmd.Files = st.environ, []int{0, 1, 2}
		return st.keeper.Spawn(cmd, o.observer)
	}

	cmd.Env = append(p.Environ(st.environ, o.id.Program, o.id.Replica), copies.MarkVariable+"="+o.identity.Mark)
	if o.token != 0 {
		cmd.Env = append(cmd.Env, guard.TokenVariable+"="+strconv.FormatInt(o.token, 10))
	}
	if p.Notify {
		address, err := st.notifyAt()
		if err != nil {
			return nil, err
		}
		cmd.Env = append(cmd.Env, "NOTIFY_SOCKET="+address)
	}
	listeners, err := st.sockets.Hold(o.id, p.Listen)
	if err != nil {
		return nil, err
	}
	if cmd.ListenPID = len(listeners) > 0; cmd.ListenPID {
		cmd.Env = append(cmd.Env, "LISTEN_FDS="+strconv.Itoa(len(listeners)))
	}
	ends, err := o.output.Open(p.User)
	if err != nil {
		return nil, err
	}
	defer ends.Close()
	cmd.Files = append([]int{process.NoInput(), ends.Stdout, ends.Stderr}, listeners...)
	return st.keeper.Spawn(cmd, o.observer)
}

func setupOf(p *config.Process) process.Setup {
	setup := process.Setup{User: p.User, Nice: p.Nice, Limits: p.Limits}
	if p.Umask != nil {
		setup.Umask = new(int(*p.Umask))
	}
	return setup
}

func (st *starter) fail(o *order, err error) {
	e := process.AsStartError(err)
	transient := e.Transient || errors.Is(err, lock.ErrBusy)
	st.answer(func() lifecycle.Event {
		return lifecycle.SpawnFailed{ID: o.id, Reason: e.Reason, Code: e.Code, Transient: transient}
	})
}

// answer ends an order with the event that the loop gets from outcome.
func (st *starter) answer(outcome func() lifecycle.Event) {
	st.tasks.Post(func() {
		st.inFlight--
		st.step(outcome())
	})
}
