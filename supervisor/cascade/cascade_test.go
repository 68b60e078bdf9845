package cascade

import (
	"flag"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"tend/proctable"
)

const mainPID = 1

// A fake is a process. Pipes are numbered from 1.
type fake struct {
	pid, parent int
	name        string // "sh" is a shell
	in, out     uint64
	traps       bool
}

// A world is a tree of fakes, parents first, and its Inspector.
type world struct {
	fakes     []fake
	pipeReads int
}

func (w *world) get(pid int) fake {
	return w.fakes[slices.IndexFunc(w.fakes, func(f fake) bool { return f.pid == pid })]
}

func (w *world) Shell(pid int) bool                     { return w.get(pid).name == "sh" }
func (w *world) Catches(pid int, _ syscall.Signal) bool { return w.get(pid).traps }

func (w *world) Pipe(pid, fd int) (uint64, bool) {
	w.pipeReads++
	f := w.get(pid)
	pipe := [...]uint64{f.in, f.out, 0}[fd]
	return pipe, pipe != 0
}

func (w *world) tree() (tree []proctable.Process) {
	for _, f := range w.fakes {
		tree = append(tree, proctable.Process{PID: f.pid, Parent: f.parent, Name: f.name})
	}
	return tree
}

func (w *world) end(pid int) {
	w.fakes = slices.DeleteFunc(w.fakes, func(f fake) bool { return f.pid == pid })
	for i := range w.fakes {
		if w.fakes[i].parent == pid {
			w.fakes[i].parent = 0
		}
	}
}

// A step is what happens before a look, and the orders that it should give.
type step struct {
	ends     []int
	forks    []fake
	after    time.Duration
	lastCall bool
	want     string // such as "2:TERM 3:TERM"
	again    time.Duration
}

func words(orders []Order) string {
	var list []string
	for _, o := range orders {
		list = append(list, strconv.Itoa(o.To.PID)+":"+strings.TrimPrefix(unix.SignalName(o.Signal), "SIG"))
	}
	return strings.Join(list, " ")
}

var (
	term      = Plan{Signal: syscall.SIGTERM}
	usr1      = Plan{Signal: syscall.SIGUSR1}
	interrupt = Plan{Signal: syscall.SIGINT}

	shell    = fake{pid: 1, name: "sh"}
	trapping = fake{pid: 1, name: "sh", traps: true}
	family   = []fake{{pid: 1}, {pid: 2, parent: 1}, {pid: 3, parent: 2}}
)

var stories = map[string]struct {
	plan  Plan
	added bool
	tree  []fake
	steps []step
}{
	"each generation hears when the one above has ended": {usr1, false, family, []step{
		{want: "1:USR1"}, {after: time.Hour}, {ends: []int{1}, want: "2:USR1"}, {ends: []int{2}, want: "3:USR1"}, {},
	}},
	"the end of one that was not signalled passes nothing on": {term, false, family, []step{
		{want: "1:TERM"}, {ends: []int{2}}, {ends: []int{1}, want: "3:TERM"},
	}},
	"an escaped orphan waits for the main process": {term, false, []fake{{pid: 1}, {pid: 2}}, []step{
		{want: "1:TERM"}, {ends: []int{1}, want: "2:TERM"},
	}},
	"one forked and orphaned between two looks is found": {term, false, family[:2], []step{
		{want: "1:TERM"}, {ends: []int{1}, want: "2:TERM"}, {ends: []int{2}, forks: []fake{{pid: 9}}, want: "9:TERM"},
	}},
	"what a worker starts in order to finish is left alone": {term, false, family[:1], []step{
		{want: "1:TERM"}, {forks: []fake{{pid: 2, parent: 1}}, after: time.Hour},
	}},
	"leftovers are stopped from the top": {term, false, []fake{{pid: 2}, {pid: 3, parent: 2}, {pid: 4}}, []step{
		{want: "2:TERM 4:TERM"}, {ends: []int{2}, want: "3:TERM"},
	}},
	"a wrapper is signalled, and its worker when it has died": {usr1, false, []fake{shell, {pid: 2, parent: 1}}, []step{
		{want: "1:USR1"}, {ends: []int{1}, want: "2:USR1"},
	}},
	"the added shell is looked through, and signalled if it lingers": {usr1, true, []fake{shell, {pid: 2, parent: 1}}, []step{
		{want: "2:USR1"},
		{ends: []int{2}, forks: []fake{{pid: 3, parent: 1}}, again: Settle},
		{after: Settle, want: "1:USR1"},
		{ends: []int{1}, want: "3:USR1"},
	}},
	"an added shell that has executed its command is no shell": {term, true, family, []step{{want: "1:TERM"}}},
	"an added shell's trap hears at once":                      {term, true, []fake{trapping, {pid: 2, parent: 1}}, []step{{want: "1:TERM 2:TERM"}}},
	"INT looks through shells at any depth": {interrupt, false, []fake{shell, {pid: 2, parent: 1, name: "sh"}, {pid: 3, parent: 2}}, []step{
		{want: "3:INT"}, {ends: []int{3}, again: Settle}, {after: Settle, want: "2:TERM"},
	}},
	"a shell's sleep gets TERM, so that its trap runs": {usr1, false, []fake{trapping, {pid: 2, parent: 1, name: "sleep"}}, []step{
		{want: "1:USR1 2:TERM"},
	}},
	"a pausing loop begins no new round":                    {interrupt, true, []fake{shell, {pid: 2, parent: 1, name: "sleep"}}, []step{{want: "1:TERM 2:TERM"}}},
	"a worker's sleep is left alone":                        {usr1, false, []fake{{pid: 1}, {pid: 2, parent: 1, name: "sleep"}}, []step{{want: "1:USR1"}}},
	"a sleep that is the main process gets the stop signal": {usr1, false, []fake{{pid: 1, name: "sleep"}}, []step{{want: "1:USR1"}}},
	"each reader comes after its writer, and has time to flush": {
		term, false, []fake{{pid: 2, out: 1}, {pid: 3, in: 1, out: 2}, {pid: 4, in: 2}}, []step{
			{want: "2:TERM"},
			{after: time.Hour},
			{ends: []int{2}, again: Settle},
			{after: Settle - 1, again: 1},
			{after: 1, want: "3:TERM"},
			{ends: []int{3}, again: Settle},
			{after: Settle, want: "4:TERM"},
		}},
	"a reader waits for a subshell that has outlived its worker": {
		interrupt, true, []fake{shell, {pid: 2, parent: 1, name: "sh", out: 1}, {pid: 3, parent: 2, out: 1}, {pid: 4, parent: 1, in: 1}}, []step{
			{want: "3:INT"}, {ends: []int{3}, again: Settle}, {after: Settle, want: "2:TERM"},
		}},
	"a reader does not wait for its own child": {term, false, []fake{{pid: 2, in: 1}, {pid: 3, parent: 2, out: 1}}, []step{
		{again: Settle}, {after: Settle, want: "2:TERM"},
	}},
	"two that read each other do not wait for each other": {term, false, []fake{{pid: 2, in: 1, out: 2}, {pid: 3, in: 2, out: 1}}, []step{
		{want: "2:TERM 3:TERM"},
	}},
	"the main process never waits for a writer": {term, false, []fake{{pid: 1, in: 1}, {pid: 2, out: 1}}, []step{{want: "1:TERM"}}},
	"all at once spares not even a reader": {
		Plan{Signal: syscall.SIGUSR1, AllAtOnce: true}, true, []fake{shell, {pid: 2, parent: 1, out: 1}, {pid: 3, parent: 1, in: 1}, {pid: 4}}, []step{
			{want: "1:USR1 2:USR1 3:USR1 4:USR1"}, {ends: []int{1}},
		}},
	"those told already are not told again": {
		Plan{Signal: syscall.SIGTERM, Told: func(p proctable.Process) bool { return p.PID <= 2 }}, false, family, []step{
			{}, {ends: []int{1}}, {ends: []int{2}, want: "3:TERM"},
		}},
	"a command takes the place of the first signal": {Plan{Signal: syscall.SIGUSR1, Commanded: true}, false, family, []step{
		{}, {ends: []int{1}, want: "2:USR1"},
	}},
	"the last call follows a command": {Plan{Signal: syscall.SIGUSR1, Commanded: true}, false, family[:1], []step{
		{}, {lastCall: true, want: "1:TERM"},
	}},
	"the last call is for those who have had no signal": {usr1, false, family, []step{
		{want: "1:USR1"}, {lastCall: true, want: "2:TERM 3:TERM"}, {ends: []int{1}}, {lastCall: true},
	}},
}

func TestStories(t *testing.T) {
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			w, now := &world{fakes: slices.Clone(story.tree)}, time.Unix(0, 0)
			main := 0
			if story.tree[0].pid == mainPID {
				main = mainPID
			}
			c := New(story.plan, main, story.added, w)
			for i, step := range story.steps {
				for _, pid := range step.ends {
					w.end(pid)
				}
				w.fakes, now = append(w.fakes, step.forks...), now.Add(step.after)

				var orders []Order
				var again time.Time
				if step.lastCall {
					orders, _ = c.LastCall(w.tree())
				} else {
					orders, again = c.Next(now, w.tree())
				}
				if got, in := words(orders), max(again.Sub(now), 0); got != step.want || in != step.again {
					t.Fatalf("step %d: got %q and a look in %v, want %q and %v", i+1, got, in, step.want, step.again)
				}
			}
		})
	}
}

func TestLastCallBlamesOnlyAShell(t *testing.T) {
	const warning = "time is nearly up: sending SIGTERM to python (pid 2)"
	for parent, want := range map[string]string{
		"ruby": warning,
		"sh": warning + `; the shell sh (pid 1) was waiting for python (pid 2) and did not pass the signal on: ` +
			`start that with "exec", or set stop_scope = "tree"`,
	} {
		w := &world{fakes: []fake{{pid: 1, name: parent}, {pid: 2, parent: 1, name: "python"}}}
		c := New(term, mainPID, false, w)
		c.Next(time.Now(), w.tree())
		if _, why := c.LastCall(w.tree()); why != want {
			t.Errorf("below %s: got %q, want %q", parent, why, want)
		}
	}
}

func TestNoticeIsATenthAndAtMostTwoSeconds(t *testing.T) {
	for window, want := range map[time.Duration]time.Duration{0: 0, 5 * time.Second: 500 * time.Millisecond, time.Hour: 2 * time.Second} {
		if got := Notice(window); got != want {
			t.Errorf("Notice(%v) = %v, want %v", window, got, want)
		}
	}
}

func TestPipesAreReadInProportionToTheTree(t *testing.T) {
	const size = 500
	w := &world{}
	for n := range size {
		w.fakes = append(w.fakes, fake{pid: n + 2, in: uint64(n), out: uint64(n + 1)})
	}
	New(term, 0, false, w).Next(time.Now(), w.tree())
	if w.pipeReads > 4*size {
		t.Errorf("a look at %d processes read %d descriptors", size, w.pipeReads)
	}
}

// In any tree whose processes end at their signal, in any order, all get
// exactly one, with no need of a last call.
func TestEveryProcessIsSignalledExactlyOnce(t *testing.T) {
	_ = flag.Set("rapid.seed", "1")
	rapid.Check(t, func(t *rapid.T) {
		w := &world{}
		for pid, size := 1, rapid.IntRange(1, 8).Draw(t, "size"); pid <= size; pid++ {
			w.fakes = append(w.fakes, fake{
				pid: pid, parent: rapid.IntRange(0, pid-1).Draw(t, "parent"), traps: rapid.Bool().Draw(t, "traps"),
				name: rapid.SampledFrom([]string{"sh", "sleep", "worker"}).Draw(t, "name"),
				in:   rapid.Uint64Range(0, 3).Draw(t, "in"), out: rapid.Uint64Range(0, 3).Draw(t, "out"),
			})
		}
		plan := rapid.SampledFrom([]Plan{term, usr1, interrupt}).Draw(t, "plan")
		plan.AllAtOnce = rapid.Bool().Draw(t, "all at once")
		c := New(plan, mainPID, rapid.Bool().Draw(t, "added"), w)

		var ending []int
		heard := map[int]bool{}
		for now := time.Unix(0, 0); len(w.fakes) > 0; {
			orders, again := c.Next(now, w.tree())
			for _, o := range orders {
				if heard[o.To.PID] {
					t.Fatalf("%d was signalled twice", o.To.PID)
				}
				heard[o.To.PID], ending = true, append(ending, o.To.PID)
			}
			switch {
			case len(ending) > 0:
				i := rapid.IntRange(0, len(ending)-1).Draw(t, "next to end")
				w.end(ending[i])
				ending = slices.Delete(ending, i, i+1)
			case again.IsZero():
				t.Fatalf("stuck with %+v", w.fakes)
			default:
				now = again
			}
		}
	})
}
