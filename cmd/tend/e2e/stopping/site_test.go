package stopping

import (
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"tend/proctable"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

func TestMain(m *testing.M) { tendtest.Main(m) }

const repository = "../../../../"

// A site is a tendtest.Site with listener.pl, whose processes it knows by name.
type site struct {
	*tendtest.Site
	t *testing.T
}

// newSite also makes the test a parallel one.
func newSite(t *testing.T, config string) site {
	t.Helper()
	t.Parallel()
	return anotherSite(t, config)
}

func anotherSite(t *testing.T, config string) site {
	t.Helper()
	testenv.Need(t, "perl")
	s := site{tendtest.NewSite(t, config), t}
	s.Install("stopping/listener.pl")
	return s
}

// program returns a [[program]] table.
func program(name, command string, keys ...string) string {
	return "[[program]]\nname = '" + name + "'\ncommand = '''" + command + " '''\n" + strings.Join(keys, "\n") + "\n"
}

func (s site) start(name string, args ...string) *tendtest.Process {
	s.t.Helper()
	return s.Start(s.Command(name, args...))
}

// supervise starts tend run, which unlike in Run need not live to answer.
func (s site) supervise(args ...string) *tendtest.Process {
	s.t.Helper()
	return s.start("tend", append([]string{"run"}, args...)...)
}

// nth waits for the nth listener of a name, counted from 1, to be listening.
func (s site) nth(n int, name string) proctable.ID {
	s.t.Helper()
	testenv.Await(s.t, "the start of "+name, func() bool { return s.starts(name) >= n })
	pid, err := strconv.Atoi(strings.Fields(s.Read(name + ".pid"))[n-1])
	s.Must(err)
	p, _ := proctable.Get(pid)
	return proctable.ID{PID: pid, Start: p.Start}
}

func (s site) listener(name string) proctable.ID {
	s.t.Helper()
	return s.nth(1, name)
}

func (s site) starts(name string) int { return strings.Count(s.Read(name+".pid"), "\n") }

// release lets a listener end.
func (s site) release(name string) { s.Write(name+".go", "") }

func (s site) awaitHeard(name, signal string) {
	s.t.Helper()
	s.AwaitFile(name+".heard", signal+"\n")
}

// heard checks all the signals that a listener has had.
func (s site) heard(name string, signals ...string) {
	s.t.Helper()
	if got := strings.Fields(s.Read(name + ".heard")); !slices.Equal(got, signals) {
		s.t.Errorf("%s heard %v, want %v", name, got, signals)
	}
}

// untouched checks that a listener lives, with no signal heard or on its way.
func (s site) untouched(name string) {
	s.t.Helper()
	before := s.Read(name + ".pong")
	s.Must(s.listener(name).Signal(syscall.SIGPWR))
	s.AwaitFile(name+".pong", before+"pong\n")
	s.heard(name)
}

func (s site) gone(name string) {
	s.t.Helper()
	if id := s.listener(name); id.Alive() {
		s.t.Errorf("%s, pid %d, is still running", name, id.PID)
	}
}

// awaitProcess waits for a process with that name in the kernel.
func (s site) awaitProcess(name string) (found proctable.Process) {
	s.t.Helper()
	testenv.Await(s.t, "a process named "+name, func() bool {
		return slices.ContainsFunc(s.Processes(), func(p proctable.Process) bool {
			found = p
			return p.Name == name
		})
	})
	return found
}

// pid1 returns the process that unshare has forked.
func (s site) pid1(unshare *tendtest.Process) proctable.ID {
	s.t.Helper()
	tree, err := proctable.Tree(unshare.PID)
	if err != nil || len(tree) < 2 {
		s.t.Fatalf("unshare has no child: %v", err)
	}
	return tree[1].ID
}

func exits(t *testing.T, p *tendtest.Process, want int) {
	t.Helper()
	equal(t, "the exit code", p.Wait(), want)
}

func stops(t *testing.T, p *tendtest.Process, want int) {
	t.Helper()
	equal(t, "the exit code", p.Stop(), want)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

// says checks that text has all the parts, in that order.
func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Errorf("%q is missing or out of order in:\n%s", part, text)
			return
		}
	}
}

func omits(t *testing.T, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Errorf("%q should not be in:\n%s", part, text)
	}
}
