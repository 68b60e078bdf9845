package supervisor

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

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
	queue     *mailbox.Box[[]*order]
	finishing chan func() // what is left to do for each order once it is forked, in order

	// These belong to the goroutine in serve.
	waiting []*order       // by lasted, the longest first
	search  *copies.Search // for the newest orders
	key     copies.Key
	claim   *copies.Claim // of key; orders in a row share it, as replicas do

	mu sync.Mutex
	// A copy fills one replica's place, so the others may start.
	filling map[placeFilled]bool
}

type placeFilled struct {
	program string
	by      proctable.ID
}

// An order is all that it takes to start a run. The loop and the starter share
// only the atomic fields of its run.
type order struct {
	id       lifecycle.ID
	spec     *config.Spec
	run      *run
	output   *output.Channel // nil for the foreground command
	token    int64
	lasted   time.Duration
	search   *copies.Search
	cmd      process.Command
	observer process.Observer
	identity copies.Identity
}

func newStarter(s *Supervisor) *starter {
	return &starter{Supervisor: s, queue: mailbox.New[[]*order](), finishing: make(chan func(), forksAhead), filling: map[placeFilled]bool{}}
}

// spawn makes an order. It goes to the starter with all the others of this
// turn of the loop, so that one scan serves them.
func (s *Supervisor) spawn(sl *slot, e lifecycle.Spawn) {
	sl.tag = sl.tag.NextRun()
	sl.run = &run{shell: sl.spec.Process.Command.Shell}
	o := &order{id: sl.id, spec: sl.spec, run: sl.run, output: sl.output, lasted: e.Lasted, observer: s.observer(sl)}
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
	if e.Durable || s.saver.replanned {
		s.saver.held = append(s.saver.held, o)
	} else {
		s.orders = append(s.orders, o)
	}
}

// forksAhead is how many forks may be under way: enough for the forking thread
// never to wait for the work before and after each.
const forksAhead = 8

// serve prepares one order while earlier ones are forked and finished.
func (st *starter) serve() {
	go func() {
		for finish := range st.finishing {
			finish()
		}
	}()
	for range st.queue.Ready() {
		for st.takeOrders(); len(st.waiting) > 0; st.takeOrders() {
			o := st.waiting[0]
			st.waiting[0], st.waiting = nil, st.waiting[1:]
			if err := st.begin(o); err != nil {
				st.fail(o, err)
			}
		}
		st.release()
		st.waiting, st.search = nil, nil
	}
}

// takeOrders gives each new order a scan that is yet to be made, so that one
// serves all that are due together.
func (st *starter) takeOrders() {
	for _, o := range slices.Concat(st.queue.Take()...) {
		if st.search == nil || st.search.Scanned() {
			st.search = &copies.Search{Started: st.keeper.Started, Owns: st.keeper.Owns}
		}
		o.search = st.search
		place, _ := slices.BinarySearchFunc(st.waiting, o.lasted, func(other *order, lasted time.Duration) int {
			return cmp.Or(cmp.Compare(lasted, other.lasted), -1)
		})
		st.waiting = slices.Insert(st.waiting, place, o)
	}
}

func (st *starter) release() {
	if st.claim != nil {
		st.finishing <- st.claim.Release
		st.claim = nil
	}
}

// begin sees to it that the order is answered, unless it fails.
func (st *starter) begin(o *order) (err error) {
	p := &o.spec.Process
	o.cmd.Env = p.Environ(st.environ, o.id.Program, o.id.Replica)
	if o.cmd.Path, err = process.Find(p.Command.Args[0], p.Dir, o.cmd.Env); err != nil {
		return err
	}
	o.identity = copies.OfProgram(o.spec, o.cmd.Path, o.cmd.Env)
	if o.spec.OnDuplicate == config.DuplicateIgnore {
		return st.start(o, nil)
	}

	if key := o.identity.Key(); st.claim == nil || key != st.key {
		st.release()
		if st.claim, err = o.search.Claim(key); err != nil {
			return err
		}
		st.key = key
	}
	rival, found, err := st.claim.Copy(o.search, o.identity, func(id proctable.ID) bool { return st.fill(o.id.Program, id) })
	switch {
	case err != nil:
		return err
	case !found:
		return st.start(o, st.claim)
	}
	st.answer(o, func() lifecycle.Event {
		o.run.rival = rival
		return lifecycle.CopyFound{ID: o.id, PID: rival.PID}
	})
	return nil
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

// start forks, and has the new process recorded under claim, if there is one.
func (st *starter) start(o *order, claim *copies.Claim) error {
	if o.run.withdrawn.Load() {
		st.answer(o, func() lifecycle.Event { return lifecycle.SpawnCancelled{ID: o.id} })
		return nil
	}
	p, cmd := &o.spec.Process, &o.cmd
	cmd.Args, cmd.Dir, cmd.AddedShell, cmd.Setup = p.Command.Args, p.Dir, p.Command.Shell, setupOf(p)
	closeFiles := func() {}
	if o.output == nil {
		cmd.Env, cmd.Files = st.environ, []int{0, 1, 2}
	} else {
		ends, err := st.equip(o)
		if err != nil {
			return err
		}
		closeFiles = ends.Close
	}
	o.run.forking.Store(true)
	finish := st.keeper.Begin(*cmd, o.observer)
	st.finishing <- func() {
		tree, err := finish()
		closeFiles()
		if err != nil {
			st.fail(o, err)
		} else if claim != nil {
			claim.Record(o.identity, tree.Main())
		}
	}
	return nil
}

// equip gives a command its descriptors, and the variables that tell of them.
func (st *starter) equip(o *order) (output.Ends, error) {
	p, cmd := &o.spec.Process, &o.cmd
	cmd.Env = append(cmd.Env, copies.MarkVariable+"="+o.identity.Mark)
	if o.token != 0 {
		cmd.Env = append(cmd.Env, guard.TokenVariable+"="+strconv.FormatInt(o.token, 10))
	}
	if p.Notify {
		address, err := st.notifyAt()
		if err != nil {
			return output.Ends{}, err
		}
		cmd.Env = append(cmd.Env, "NOTIFY_SOCKET="+address)
	}
	listeners, err := st.sockets.Hold(o.id, p.Listen)
	if err != nil {
		return output.Ends{}, err
	}
	if cmd.ListenPID = len(listeners) > 0; cmd.ListenPID {
		cmd.Env = append(cmd.Env, "LISTEN_FDS="+strconv.Itoa(len(listeners)))
	}
	ends, err := o.output.Open(p.User)
	cmd.Files = append([]int{process.NoInput(), ends.Stdout, ends.Stderr}, listeners...)
	return ends, err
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
	st.answer(o, func() lifecycle.Event {
		return lifecycle.SpawnFailed{ID: o.id, Reason: e.Reason, Code: e.Code, Transient: transient}
	})
}

// answer ends an order with the event that the loop gets from outcome.
func (st *starter) answer(o *order, outcome func() lifecycle.Event) {
	st.tasks.Post(func() { st.answered(o.run, outcome()) })
}

// answered has the loop take in what came of a run's order.
func (s *Supervisor) answered(r *run, outcome lifecycle.Event) {
	s.inFlight--
	r.forking.Store(false)
	s.step(outcome)
	for _, task := range r.held {
		task()
	}
	r.held = nil
}
