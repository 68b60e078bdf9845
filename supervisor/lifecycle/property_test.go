package lifecycle

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tend/supervisor/config"
	"tend/supervisor/exit"
	"tend/supervisor/schedule"
)

func TestMain(m *testing.M) {
	// The same cases each time, unless the command line says otherwise.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "2000")
	_ = flag.Set("rapid.steps", "80")
	os.Exit(m.Run())
}

const (
	stopTimeout   = 10 * time.Second
	finishTimeout = 20 * time.Second
)

func drawSpec(t *rapid.T, name string) *config.Spec {
	chance := func(what string, percent int) bool { return rapid.IntRange(0, 99).Draw(t, what) >= 100-percent }
	spec := config.Defaults()
	spec.StopTimeout = stopTimeout
	spec.Process.Command.Args = []string{name, fmt.Sprint(rapid.IntRange(0, 2).Draw(t, "version"))}
	spec.Restart = config.RestartPolicy(rapid.IntRange(0, 2).Draw(t, "restart"))
	spec.MaxRestarts = rapid.IntRange(config.Unlimited, 2).Draw(t, "max_restarts")
	spec.OnDuplicate = config.DuplicatePolicy(rapid.IntRange(0, 1).Draw(t, "on_duplicate"))
	spec.Essential, spec.OnFailure = chance("essential", 5), &config.Command{}
	if chance("cluster_lock", 15) {
		spec.Process.ClusterLock = "postgres://"
	}
	switch {
	case chance("job", 25):
		spec.Job = &config.Job{Every: 30 * time.Second, FinishTimeout: finishTimeout, Overlap: config.OverlapPolicy(rapid.IntRange(0, 1).Draw(t, "overlap"))}
		if chance("schedule", 50) {
			spec.Job.Every = 0
			spec.Job.Schedule, _ = schedule.Parse("* * * * *", time.UTC)
		}
		if chance("max_runtime", 30) {
			spec.Job.MaxRuntime = 90 * time.Second
		}
	case chance("oneshot", 20):
		spec.Oneshot = true
	case chance("ready", 40):
		spec.Ready = &config.Ready{Notify: true, Timeout: 5 * time.Second}
	}
	if (spec.Job != nil || spec.Oneshot) && spec.Restart == config.RestartAlways {
		spec.Restart = config.RestartNever
	}
	return &spec
}

// drawConfig edits before, which may be nil: most programs stay as they were.
func drawConfig(t *rapid.T, before *config.Config) *config.Config {
	cfg := &config.Config{ShutdownTimeout: rapid.SampledFrom([]time.Duration{0, 0, 30 * time.Second}).Draw(t, "shutdown_timeout")}
	for _, name := range []string{"a", "b", "c", "d"} {
		p := &config.Program{Name: name}
		old := find(before, name)
		switch edit := rapid.IntRange(0, 5).Draw(t, "edit"); {
		case edit == 5:
			continue
		case edit < 3 && old != nil:
			*p = *old
		default:
			p.Autostart = rapid.IntRange(0, 5).Draw(t, "manual") < 5
			spec := drawSpec(t, rapid.SampledFrom([]string{name, "shared"}).Draw(t, "command"))
			if old != nil && len(old.Replicas) > 0 && edit == 3 {
				spec = old.Replicas[0]
			}
			p.Replicas = slices.Repeat([]*config.Spec{spec}, rapid.SampledFrom([]int{1, 1, 3, 2, 0}).Draw(t, "replicas"))
			for _, earlier := range cfg.Programs {
				if rapid.Bool().Draw(t, "depends") {
					p.DependsOn = append(p.DependsOn, earlier.Name)
				}
			}
		}
		p.DependsOn = slices.DeleteFunc(slices.Clone(p.DependsOn), func(need string) bool {
			n := find(cfg, need)
			return n == nil || len(n.Replicas) > 0 && n.Replicas[0].Job != nil
		})
		cfg.Programs = append(cfg.Programs, p)
	}
	return cfg
}

func find(cfg *config.Config, name string) *config.Program {
	if cfg != nil {
		if i := slices.IndexFunc(cfg.Programs, func(p *config.Program) bool { return p.Name == name }); i >= 0 {
			return cfg.Programs[i]
		}
	}
	return nil
}

// A trial throws random events at a world, and holds the core to the promises.
type trial struct {
	*world
	t   *rapid.T
	cfg *config.Config

	halted     map[ID]bool
	mayKill    map[*fakeRun]bool // by "stop --now", a second interrupt or a lost lock
	shutdownAt *time.Duration
	reloading  bool
}

func (tr *trial) hurried() bool {
	return tr.shutdownAt != nil && tr.cfg.ShutdownTimeout > 0 && tr.now.Mono >= *tr.shutdownAt+tr.cfg.ShutdownTimeout/2
}

func (tr *trial) check(effect Effect) {
	switch e := effect.(type) {
	case Report:
		if strings.HasPrefix(e.Text, "shutting down") {
			tr.shutdownAt = new(tr.now.Mono)
		}
	case Spawn:
		tr.require(!tr.halted[e.ID], e, "it was stopped by hand")
		tr.require(tr.shutdownAt == nil, e, "tend is shutting down")
		p := find(tr.cfg, e.Program)
		tr.require(p != nil && e.Replica < len(p.Replicas), e, "it is not in the config")
		for _, need := range p.DependsOn {
			tr.require(tr.serves(find(tr.cfg, need)), e, need+" is not ready")
		}
	case Kill:
		r := tr.slots[e.ID].run
		overdue := r.stoppedAt != nil && tr.now.Mono >= *r.stoppedAt+stopTimeout
		deadline := tr.hurried() && tr.now.Mono >= *tr.shutdownAt+tr.cfg.ShutdownTimeout
		tr.require(overdue || deadline || tr.mayKill[r], e, "its time is not up")
	case Stop:
		tr.checkStop(e, tr.core.slot(e.ID))
	case Drop:
		delete(tr.halted, e.ID)
	}
}

func (tr *trial) serves(p *config.Program) bool {
	for i, spec := range p.Replicas {
		if s := tr.slots[ID{p.Name, i}]; s.state == Done || s.state == Running && !spec.Oneshot {
			return true
		}
	}
	return len(p.Replicas) == 0
}

func (tr *trial) checkStop(e Stop, s *slot) {
	if e.Resumed {
		return
	}
	switch cause := s.run.cause; {
	case s.spec.Job != nil && cause == Restarting, s.spec.Job != nil && cause == Unwanted && tr.reloading:
		tr.require(false, e, "it is a job's run")
	case cause == Restarting:
		for id, other := range tr.slots {
			if id.Program == e.Program && id != e.ID && other.state == Stopping && other.run.alive() {
				tr.require(tr.core.slot(id).run.cause != Restarting || tr.core.slot(id).turn != onTrial, e, "another replica is restarting")
			}
		}
	case cause == Unwanted && tr.shutdownAt != nil && !tr.hurried() && s.want != Gone && s.spec.Job == nil:
		for id, other := range tr.slots {
			if p := find(tr.cfg, id.Program); p != nil && slices.Contains(p.DependsOn, e.Program) {
				tr.require(!other.run.alive(), e, fmt.Sprint(id, " depends on it and is alive"))
			}
		}
	}
}

// pick draws a slot for which fit holds, or skips the action.
func (tr *trial) pick(fit func(*fakeSlot) bool) (ID, *fakeSlot) {
	var ids []ID
	for id := range tr.core.Slots() {
		if fit(tr.slots[id]) {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		tr.t.Skip()
	}
	id := rapid.SampledFrom(ids).Draw(tr.t, "slot")
	return id, tr.slots[id]
}

func (tr *trial) answerSpawn() {
	id, s := tr.pick(func(s *fakeSlot) bool { return s.run != nil && s.run.pid == 0 })
	switch outcome := rapid.IntRange(0, 9).Draw(tr.t, "outcome"); {
	case outcome == 9:
		tr.step(SpawnFailed{id, "no", exit.NotFound, rapid.Bool().Draw(tr.t, "transient")})
	case outcome == 8:
		tr.findCopy(id)
	case outcome > 4 && s.run.cancelled:
		tr.step(SpawnCancelled{id})
	default:
		tr.spawn(id)
	}
}

func (tr *trial) endProcess() {
	id, s := tr.pick(func(s *fakeSlot) bool { return s.run != nil && s.run.pid != 0 })
	switch {
	case s.state == Duplicate:
		tr.step(CopyEnded{id})
	case s.run.mainEnded:
		tr.empty(id)
	default:
		tr.exit(Exited{id, exit.Status{Code: rapid.IntRange(0, 1).Draw(tr.t, "code")}, rapid.IntRange(0, 3).Draw(tr.t, "leftovers") / 3})
	}
}

func (tr *trial) probe() {
	id, _ := tr.pick(func(s *fakeSlot) bool { return s.run.alive() })
	tr.step(rapid.SampledFrom([]Event{BecameReady{id}, BecameReady{id}, FellSick{id, "sick"}, FilesChanged{id.Program}}).Draw(tr.t, "news"))
}

func (tr *trial) hearOfLock() {
	id, s := tr.pick(func(s *fakeSlot) bool { return s.lease == wanted || s.lease == granted })
	switch news := rapid.IntRange(0, 3).Draw(tr.t, "news"); {
	case s.lease == granted:
		s.lease, tr.mayKill[s.run] = lost, true
		tr.step(LockLost{id, "cut", time.Duration(news) * time.Second})
	case news == 3 && s.spec.Job != nil:
		tr.step(LockRefused{id, "taken", rapid.Bool().Draw(tr.t, "overlap")})
	case news == 2:
		tr.step(LockDelayed{id, "held", rapid.Bool().Draw(tr.t, "unreachable")})
	default:
		s.lease = granted
		tr.step(LockGranted{id})
	}
}

func (tr *trial) command() {
	one, _ := tr.pick(func(*fakeSlot) bool { return true })
	e := Requested{Verb: rapid.SampledFrom([]Verb{Start, Restart, Halt, HaltNow}).Draw(tr.t, "verb")}
	reach := rapid.IntRange(0, 2).Draw(tr.t, "reach")
	for id := range tr.core.Slots() {
		if id == one || reach == 1 && id.Program == one.Program || reach == 2 {
			e.Slots = append(e.Slots, id)
			tr.halted[id] = !e.Verb.Up() && tr.core.slot(id).want != Gone
			tr.mayKill[tr.slots[id].run] = tr.mayKill[tr.slots[id].run] || e.Verb == HaltNow
		}
	}
	tr.step(e)
}

func (tr *trial) edit(apply func()) {
	if tr.shutdownAt != nil {
		tr.t.Skip()
	}
	tr.cfg = drawConfig(tr.t, tr.cfg)
	for id := range tr.halted {
		if p := find(tr.cfg, id.Program); p == nil || id.Replica >= len(p.Replicas) {
			delete(tr.halted, id)
		}
	}
	tr.reloading = true
	apply()
	tr.reloading = false
}

func (tr *trial) signal() {
	if rapid.IntRange(0, 4).Draw(tr.t, "seldom") < 4 {
		tr.t.Skip()
	}
	interrupt := rapid.Bool().Draw(tr.t, "interrupt")
	if interrupt && tr.shutdownAt != nil && tr.now.Mono >= *tr.shutdownAt+time.Second {
		for _, s := range tr.slots {
			tr.mayKill[s.run] = true
		}
	}
	tr.step(ShutdownRequested{By: "a signal", Interrupt: interrupt})
}

// cooperate plays a world in which everything works, and reports whether there
// was anything to do. A stubborn process ends only when it is killed.
func (tr *trial) cooperate(stubborn bool) bool {
	for id := range tr.core.Slots() {
		switch s := tr.slots[id]; {
		case tr.exited != nil:
			return false
		case s.lease == wanted:
			s.lease = granted
			tr.step(LockGranted{id})
		case s.run == nil:
			continue
		case s.run.pid == 0:
			tr.spawn(id)
		case s.state == Duplicate:
			tr.step(CopyEnded{id})
		case stubborn && !s.run.killed:
			continue
		case s.run.mainEnded:
			tr.empty(id)
		case s.run.stoppedAt != nil || s.run.killed:
			tr.exit(Exited{ID: id, Status: exit.Status{Code: 143, Signal: syscall.SIGTERM}})
		case s.spec.Job != nil || s.spec.Oneshot:
			tr.exit(Exited{ID: id})
		case s.state == Starting:
			tr.step(BecameReady{id})
		default:
			continue
		}
		return true
	}
	return false
}

func (tr *trial) calm(d time.Duration, stubborn bool) {
	settle := func() {
		for n := 0; tr.cooperate(stubborn); n++ {
			if n > 1000 {
				tr.fatalf("it never comes to rest")
			}
		}
	}
	settle()
	tr.sleep(d, settle)
}

// checkRest holds a core that has been left in peace to what its config says.
func (tr *trial) checkRest() {
	for id := range tr.core.Slots() {
		s, own, st := tr.slots[id], tr.core.slot(id), tr.core.Status(id)
		switch {
		case len(s.asked) > 0:
			tr.fatalf("%v never answered: it is %v, %s", id, s.state, st.Reason)
		case own.want != Up && s.run != nil:
			tr.fatalf("%v is %v though not wanted", id, s.state)
		case own.want != Up, s.state == Done, s.state == Failed, s.state == Scheduled, s.spec.Job != nil && s.state.live():
		case own.group.hopeless() && (s.state == Waiting || s.state == Running):
		case s.state != Running:
			tr.fatalf("%v is stuck %v: %s", id, s.state, st.Reason)
		case s.run.digest != s.spec.Process.Digest() && own.group.haltedAt == "":
			tr.fatalf("%v runs an old config, and no roll has halted", id)
		}
	}
}

func TestPromisesHoldUnderRandomEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tr := &trial{t: t, cfg: drawConfig(t, nil), halted: map[ID]bool{}, mayKill: map[*fakeRun]bool{}}
		tr.world = newWorld(Options{Init: rapid.IntRange(0, 9).Draw(t, "init") == 9}, t.Fatalf, func(e Effect) {
			if _, said := e.(Assign); !said {
				t.Logf("  %v %T%+v", tr.now.Mono, e, e)
			}
			tr.check(e)
		})
		tr.step(Configured{Config: tr.cfg})

		actions := map[string]func(){
			"spawn": tr.answerSpawn, "spawn again": tr.answerSpawn, "end": tr.endProcess, "probe": tr.probe,
			"lock": tr.hearOfLock, "command": tr.command, "signal": tr.signal,
			"reload": func() { tr.edit(func() { tr.step(Configured{Config: tr.cfg}) }) },
			"crash":  func() { tr.edit(func() { tr.replaceCore(tr.cfg, time.Second) }) },
			"calm":   func() { tr.calm(3*time.Second, false) },
			"wait": func() {
				tr.sleep(rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, 9 * time.Second, time.Minute}).Draw(t, "for"), func() {})
			},
			"set the clock": func() { tr.setClock(time.Duration(rapid.IntRange(-300, 300).Draw(t, "by")) * time.Second) },
		}
		steps := map[string]func(*rapid.T){}
		for name, action := range actions {
			steps[name] = func(*rapid.T) {
				if tr.exited == nil {
					action()
				}
			}
		}
		t.Repeat(steps)

		if tr.shutdownAt == nil && rapid.Bool().Draw(t, "rest first") {
			if tr.calm(5*time.Minute, false); tr.shutdownAt == nil {
				tr.checkRest()
			}
		}
		if tr.exited == nil {
			tr.step(ShutdownRequested{By: "the end of the test"})
			tr.calm(time.Hour, true)
		}
		if tr.exited == nil {
			t.Fatal("the shutdown never ends")
		}
		if mono, wall := tr.core.Wake(); mono != Never || !wall.IsZero() {
			t.Fatalf("a timer is left armed, for %v or %v", mono, wall)
		}
	})
}
