package chaos

import (
	"context"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"tend/supervisor/control"
	"tend/supervisor/lifecycle"
	"tend/supervisor/state"
)

// A fault's inject reports whether it found anything to act on.
type fault struct {
	name   string
	weight int
	inject func(*world) bool
}

var faults = []fault{
	{"kill a program", 20, (*world).killProgram},
	{"freeze a program", 6, (*world).freeze},
	{"save a good config", 14, (*world).edit},
	{"save a bad config", 5, (*world).spoil},
	{"reload", 10, (*world).reload},
	{"restart", 10, (*world).restart},
	{"restart a program that ignores its signal", 4, (*world).restartStubborn},
	{"stop or start", 8, (*world).stopOrStart},
	{"upgrade", 5, (*world).upgrade},
	{"kill tend", 4, func(w *world) bool { return w.killTend(func() {}) }},
	{"kill tend as it restarts a program", 5, (*world).killTendMidRestart},
	{"kill tend as it reloads", 2, (*world).killTendMidReload},
	{"kill tend as it upgrades", 2, (*world).killTendMidUpgrade},
}

func (w *world) victim() string {
	return pick(w, "plain", "unguarded", "parent", "optional", "pool", "manual", "job")
}

func (w *world) killProgram() bool { return w.witness.each(w.victim(), (*worker).kill) }

func (w *world) freeze() bool {
	return w.witness.each(w.victim(), func(k *worker) { _ = k.Signal(syscall.SIGSTOP) })
}

// edit changes no version of several replicas: a kill would rightly halt their roll.
func (w *world) edit() bool {
	switch p := w.program(w.victim()); {
	case p.name == "pool" || p.name == "manual":
		p.replicas = 1 + (p.replicas+w.dice.IntN(2))%3
	case p.name == "optional" && w.dice.IntN(2) == 0:
		p.replicas = 1 - p.replicas
	default:
		p.version++
	}
	w.save()
	return true
}

// spoil saves a config that would restart every program, were it not for its flaw.
func (w *world) spoil() bool {
	text := strings.ReplaceAll(w.config(), "env.VERSION = ", "env.VERSION = 99")
	text = pick(w, "", text+"[[prog", text+"stop_timout = 1\n", text+"depends_on = \"nobody\"\n")
	w.Must(os.WriteFile(w.Path("tend.toml"), []byte(text), 0o644))
	w.badConfig = true
	return true
}

func (w *world) reload() bool {
	_, err := w.client.Reload(w.deadline(), false)
	w.expect("reload", err)
	return true
}

func (w *world) upgrade() bool {
	_, err := w.client.Upgrade(w.deadline())
	w.expect("upgrade", err)
	return true
}

// order gives a command without waiting for the second that its answer may take.
func (w *world) order(verb lifecycle.Verb, name string) {
	w.commands.Go(func() { _ = w.client.Command(context.Background(), verb, []string{name}, func(control.Progress) {}) })
}

func (w *world) restart() bool {
	w.order(lifecycle.Restart, pick(w, "plain", "unguarded", "parent", "optional", "pool", "job"))
	return true
}

func (w *world) restartStubborn() bool {
	var asked *worker
	w.witness.each("stubborn", func(k *worker) {
		switch {
		case k.asked.IsZero():
			k.asked, asked = time.Now(), k
		case time.Since(k.asked) > 5*stubbornTimeout:
			k.kill() // a tend was killed before it had stored the stop
		}
	})
	if asked == nil {
		return false
	}
	w.order(lifecycle.Restart, "stubborn")
	w.await("the signal to reach "+asked.slot, func() (reached bool) {
		w.witness.locked(func() { reached = asked.signalled || asked.dead })
		return reached
	})
	return true
}

func (w *world) stopOrStart() bool {
	p := w.program("manual")
	if p.halted = !p.halted; !p.halted {
		w.order(lifecycle.Start, p.name)
		w.await("the start to be stored", func() bool {
			return slices.ContainsFunc(w.stored().Slots, func(s state.Slot) bool { return s.Program == p.name && s.Want == lifecycle.Up })
		})
		return true
	}
	// One that was frozen on its way out has had its CONT, and has an hour.
	w.witness.each(p.name, func(k *worker) { _ = k.Signal(syscall.SIGCONT) })
	if err := w.client.Command(w.deadline(), lifecycle.Halt, []string{p.name}, func(control.Progress) {}); err != nil {
		w.giveUp("stop: " + err.Error())
	}
	return true
}

func (w *world) killTendMidRestart() bool {
	return w.killTend(func() {
		w.killProgram()
		w.dither(6 * time.Millisecond)
	})
}

func (w *world) killTendMidReload() bool {
	return w.killTend(func() {
		w.edit()
		_ = w.tend.Process.Signal(syscall.SIGHUP)
		w.dither(6 * time.Millisecond)
	})
}

func (w *world) killTendMidUpgrade() bool {
	over := make(chan struct{})
	w.killTend(func() {
		conn, err := w.client.Dial() // now, so that the next tend can't get the request
		w.Must(err)
		go func() {
			defer close(over)
			_, _ = control.Client{Dial: func() (*net.UnixConn, error) { return conn, nil }}.Upgrade(context.Background())
		}()
		w.dither(40 * time.Millisecond)
	})
	<-over
	return true
}

// killTend sends SIGKILL after prelude, does more harm while tend is down,
// perhaps kills a successor as it starts, and returns once one answers.
func (w *world) killTend(prelude func()) bool {
	prelude()
	from := time.Now().UnixNano()
	w.sigkill()
	w.countUnrecorded()
	for range w.dice.IntN(3) {
		pick(w, w.killProgram, w.edit, w.freeze)()
	}
	if w.badConfig {
		w.launch()
		w.await("tend to refuse a bad config", w.hasEnded)
		w.save()
	}
	for w.launch(); w.dice.IntN(4) == 0; w.launch() {
		w.dither(20 * time.Millisecond)
		w.sigkill()
	}
	w.awaitAnswer()
	w.outages = append(w.outages, outage{from, time.Now().UnixNano()})
	return true
}

func (w *world) sigkill() {
	_ = w.tend.Process.Kill()
	<-w.ended
	if w.tend.ProcessState.Exited() {
		w.fail("crash", "tend had ended by itself, with %v", w.tend.ProcessState)
	}
}

// countUnrecorded measures how often a kill falls between a fork and the state's write.
func (w *world) countUnrecorded() {
	slots := w.stored().Slots
	for _, p := range w.Processes() {
		if p.Name == "worker" && !slices.ContainsFunc(slots, func(s state.Slot) bool { return s.PID == p.PID }) {
			w.unrecorded++
			return
		}
	}
}
