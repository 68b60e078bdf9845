package survival

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tend/proctable"
	"tend/supervisor/state"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

func TestMain(m *testing.M) { tendtest.Main(m) }

// web leaves the scan for copies out, so that only take-back can prevent a twin.
const web = `
[[program]]
name = "web"
command = "sleep 1000"
on_duplicate = "ignore"
`

// counter prints 1, 2, 3… and keeps the last number in a file.
const counter = `
[[program]]
name = "counter"
command = ["sh", "-c", "i=0; while :; do i=$((i+1)); echo $i; echo $i >> counted; sleep 0.01; done"]
on_duplicate = "ignore"
log = { file = "logs/counter", format = "raw" }
`

// gated waits for the file named gate, and takes it away.
const gated = `until rm gate 2>/dev/null; do sleep 0.01; done`

func awaitAnswer(t *testing.T, s *tendtest.Site, tend *tendtest.Process) {
	t.Helper()
	testenv.Await(t, "tend to answer", func() bool { return s.Status().PID == tend.PID })
}

// end kills a process that is not the test's child, and waits until it is gone.
func end(t *testing.T, pid int) {
	t.Helper()
	p, err := proctable.Get(pid)
	if err == nil {
		err = p.Signal(syscall.SIGKILL)
	}
	if err != nil {
		t.Fatal(err)
	}
	testenv.Await(t, "a killed process to end", func() bool { return !p.Alive() })
}

// statePath is the file's name within the Site.
func statePath(t *testing.T, s *tendtest.Site) string {
	t.Helper()
	dirs, _ := filepath.Glob(s.Path("state/*/lock"))
	if len(dirs) != 1 {
		t.Fatalf("want one state folder, have %q", dirs)
	}
	return filepath.Join("state", filepath.Base(filepath.Dir(dirs[0])), "state.json")
}

func awaitStored(t *testing.T, s *tendtest.Site, name string, cond func(state.Slot) bool) {
	t.Helper()
	testenv.Await(t, name+" to be stored", func() bool {
		stored, _ := state.Decode([]byte(s.Read(statePath(t, s))))
		for _, slot := range stored.Slots {
			if slot.Program == name && cond(slot) {
				return true
			}
		}
		return false
	})
}

// running waits until a program runs and the state file says so, and returns its pid.
func running(t *testing.T, s *tendtest.Site, name string) int {
	t.Helper()
	pid := s.AwaitState(name, "running").PID
	program, _, _ := strings.Cut(name, ":")
	awaitStored(t, s, program, func(slot state.Slot) bool { return slot.PID == pid })
	return pid
}

func wantKept(t *testing.T, s *tendtest.Site, name string, pid int) {
	t.Helper()
	if p := s.Program(name); p.State != "running" || p.PID != pid {
		t.Fatalf("%s is %s as pid %d, want running as pid %d", name, p.State, p.PID, pid)
	}
}

func wantState(t *testing.T, s *tendtest.Site, name, state string) {
	t.Helper()
	if p := s.Program(name); p.State != state {
		t.Fatalf("%s is %q (%s), want %s", name, p.State, p.Reason, state)
	}
}

// wantSleeps counts the processes named sleep.
func wantSleeps(t *testing.T, s *tendtest.Site, want int) {
	t.Helper()
	var pids []int
	for _, p := range s.Processes() {
		if p.Name == "sleep" {
			pids = append(pids, p.PID)
		}
	}
	if len(pids) != want {
		t.Fatalf("want %d sleeps, have %v", want, pids)
	}
}

func wantText(t *testing.T, have, want string) {
	t.Helper()
	if !strings.Contains(have, want) {
		t.Fatalf("want %q in:\n%s", want, have)
	}
}

// countOn waits until the counter has printed some more lines, and returns the last.
func countOn(t *testing.T, s *tendtest.Site) string {
	t.Helper()
	line := fmt.Sprintf("\n%d\n", strings.Count(s.Read("counted"), "\n")+5)
	s.AwaitFile("counted", line)
	return line
}

// wantNoGap returns how many of the counter's lines were logged twice.
func wantNoGap(t *testing.T, log string) (repeats int) {
	t.Helper()
	last := 0
	for line := range strings.Lines(log) {
		var n int
		_, _ = fmt.Sscan(line, &n)
		if n > last+1 {
			t.Fatalf("line %d follows line %d", n, last)
		}
		if n <= last {
			repeats++
		}
		last = max(last, n)
	}
	return repeats
}
