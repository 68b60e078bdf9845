package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"tend/supervisor/control"
	"tend/supervisor/state"
	"tend/supervisor/testenv/tendtest"
)

const stubbornTimeout = 300 * time.Millisecond

// A program is an entry in the config.
type program struct {
	name, kind string
	replicas   int // with none, it is left out
	version    int
	keys       string
	halted     bool // stopped by hand
}

// An outage lasts from just before a SIGKILL of tend until the next one answers.
type outage struct{ from, to int64 }

// A world is a tend, its workers, and what they ought to be doing.
type world struct {
	*tendtest.Site
	t        *testing.T
	dice     *rand.Rand
	witness  *witness
	client   control.Client
	commands sync.WaitGroup

	tend       *exec.Cmd
	ended      chan struct{}
	programs   []*program
	badConfig  bool
	outages    []outage
	injected   int
	unrecorded int
}

func newWorld(t *testing.T, dice *rand.Rand) *world {
	// With on_duplicate = "ignore", nothing but take-back prevents a twin.
	w := &world{Site: tendtest.NewSite(t, ""), t: t, dice: dice, programs: []*program{
		{name: "bystander", kind: "polite", replicas: 1},
		{name: "plain", kind: "polite", replicas: 1, keys: `log.file = "output"`},
		{name: "unguarded", kind: "polite", replicas: 1, keys: `on_duplicate = "ignore"`},
		{name: "parent", kind: "parent", replicas: 1},
		{name: "optional", kind: "polite", replicas: 1, keys: `umask = "077"`},
		{name: "pool", kind: "polite", replicas: 2, keys: `on_duplicate = "ignore"`},
		{name: "manual", kind: "polite", replicas: 1},
		{name: "stubborn", kind: "stubborn", replicas: 1, keys: fmt.Sprintf("stop_timeout = %q", stubbornTimeout)},
		{name: "job", kind: "job", replicas: 1, keys: `every = "100ms"`},
	}}
	if out, err := exec.Command("go", "build", "-o", w.Path("worker"), "tend/testdata/chaos").CombinedOutput(); err != nil {
		t.Fatalf("building the worker: %v\n%s", err, out)
	}
	w.Must(os.Mkdir(w.Path("locks"), 0o755))
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: w.Path("witness.sock")})
	w.Must(err)
	w.witness = &witness{fail: w.fail}
	go w.witness.serve(l)
	w.client.Dial = func() (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, &net.UnixAddr{Name: filepath.Join(w.stateDir(), "control.sock")})
	}
	t.Cleanup(func() {
		w.witness.locked(func() { w.witness.fail = func(string, string, ...any) {} })
		l.Close()
		w.wreck()
	})
	w.save()
	return w
}

func (w *world) fail(check, format string, args ...any) {
	w.t.Errorf("%s: %s", check, fmt.Sprintf(format, args...))
}

// wreck clears up after a failure.
func (w *world) wreck() {
	if !w.t.Failed() {
		return
	}
	_ = w.tend.Process.Kill()
	for _, p := range w.Processes() {
		_ = p.Signal(syscall.SIGKILL)
	}
	log := w.Read("log")
	w.t.Logf("seed %d, after %d faults; the end of tend's log:\n%s", *seed, w.injected, log[max(0, len(log)-12<<10):])
}

func (w *world) program(name string) *program {
	for _, p := range w.programs {
		if p.name == name {
			return p
		}
	}
	panic(name)
}

func (w *world) config() string {
	var text strings.Builder
	text.WriteString("[defaults]\nstop_timeout = \"1h\"\nbackoff = { min = \"1ms\", max = \"5ms\" }\nlog.max_size = 0\n")
	for _, p := range w.programs {
		if p.replicas > 0 {
			fmt.Fprintf(&text, "[[program]]\nname = %q\ncommand = \"./worker %[1]s %s\"\nreplicas = %d\nenv.VERSION = %d\n%s\n",
				p.name, p.kind, p.replicas, p.version, p.keys)
		}
	}
	return text.String()
}

func (w *world) save() {
	w.Write("tend.toml", w.config())
	w.badConfig = false
}

func (w *world) stateDir() string {
	dirs, _ := filepath.Glob(w.Path("state/*"))
	return strings.Join(dirs, "")
}

// stored returns the state file, which must be whole at every moment.
func (w *world) stored() state.State {
	data, err := os.ReadFile(filepath.Join(w.stateDir(), "state.json"))
	w.Must(err)
	stored, err := state.Decode(data)
	w.Must(err)
	return stored
}

// launch starts a tend. All of them share two files, and the programs with a
// log.file write to the first as well.
func (w *world) launch() {
	open := func(name string) *os.File {
		f, err := os.OpenFile(w.Path(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
		w.Must(err)
		return f
	}
	output, log := open("output"), open("log")
	defer output.Close()
	defer log.Close()
	tend, ended := w.Command("tend", "run"), make(chan struct{})
	tend.Stdout, tend.Stderr = output, log
	w.Must(tend.Start())
	w.tend, w.ended = tend, ended
	go func() {
		_ = tend.Wait()
		close(ended)
	}()
}

func (w *world) hasEnded() bool {
	select {
	case <-w.ended:
		return true
	default:
		return false
	}
}

func (w *world) awaitAnswer() {
	w.await("tend to answer", func() bool {
		info, _ := w.client.Info(w.deadline())
		return info.PID == w.tend.Process.Pid
	})
}

// await fails the test with all that is amiss by the time it gives up.
func (w *world) await(what string, cond func() bool) {
	w.t.Helper()
	for began, pause := time.Now(), time.Millisecond; !cond(); pause = min(pause+time.Millisecond, 20*time.Millisecond) {
		if w.hasEnded() && !cond() {
			w.fail("crash", "tend ended with %v during the wait for %s", w.tend.ProcessState, what)
			w.t.FailNow()
		}
		if time.Since(began) > *patience {
			w.giveUp("gave up waiting for " + what)
		}
		time.Sleep(pause)
	}
}

// giveUp leaves out what passes by itself, such as a zombie about to be reaped.
func (w *world) giveUp(why string) {
	w.t.Helper()
	first := w.amiss()
	time.Sleep(time.Second)
	lasting := slices.DeleteFunc(w.amiss(), func(wrong string) bool { return !slices.Contains(first, wrong) })
	w.t.Fatalf("%s\n%s", why, strings.Join(lasting, "\n"))
}

func (w *world) deadline() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(*patience, cancel)
	return ctx
}

// expect fails the test unless a call was refused just if the config is bad.
func (w *world) expect(call string, err error) {
	w.t.Helper()
	_, refused := errors.AsType[*control.Error](err)
	if refused != w.badConfig || err != nil && !refused {
		w.giveUp(fmt.Sprintf("%s, with a bad config %t: %v", call, w.badConfig, err))
	}
}

// dither lets the next fault fall at any moment of what the last one began.
func (w *world) dither(most time.Duration) {
	if w.dice.IntN(3) > 0 {
		time.Sleep(time.Duration(w.dice.Int64N(int64(most))))
	}
}

func pick[T any](w *world, choices ...T) T { return choices[w.dice.IntN(len(choices))] }
