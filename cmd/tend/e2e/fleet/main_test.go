package fleet

import (
	"fmt"
	"maps"
	"os/exec"
	"strings"
	"testing"

	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

func TestMain(m *testing.M) { tendtest.Main(m) }

const nobody = 65534

// A site is a tendtest.Site with what these tests say most.
type site struct {
	*tendtest.Site
	t *testing.T
}

func newSite(t *testing.T, config string) site {
	t.Parallel()
	return site{tendtest.NewSite(t, config), t}
}

// program returns a [[program]] table.
func program(name, command string, keys ...string) string {
	return fmt.Sprintf("[[program]]\nname = %q\ncommand = %q\n%s\n", name, command, strings.Join(keys, "\n"))
}

// idle returns a program that does nothing, and is no copy of one with another name.
func idle(name string, keys ...string) string {
	return program(name, fmt.Sprintf("sleep 0x%x", name), keys...)
}

func (s site) sh(script string) {
	s.t.Helper()
	if sh := s.Start(s.Command("sh", "-ec", script)); sh.Wait() != 0 {
		s.t.Fatalf("%s: %s", script, sh.Output())
	}
}

// pids waits for the processes to run, and returns their pids.
func (s site) pids(names ...string) map[string]int {
	s.t.Helper()
	pids := map[string]int{}
	for _, name := range names {
		pids[name] = s.AwaitState(name, "running").PID
	}
	return pids
}

// untouched checks that the processes still run, under the same pids.
func (s site) untouched(before map[string]int) {
	s.t.Helper()
	now := map[string]int{}
	for _, p := range s.Status().Programs {
		if before[p.Name] != 0 && p.State == "running" {
			now[p.Name] = p.PID
		}
	}
	if !maps.Equal(before, now) {
		s.t.Fatalf("running were %v, and are now %v", before, now)
	}
}

func (s site) awaitRemoval(name string) {
	s.t.Helper()
	testenv.Await(s.t, name+" to go", func() bool { return s.Tend("status", name).Code == 4 })
}

// awaitStatus waits until "tend status" prints text.
func (s site) awaitStatus(text string) {
	s.t.Helper()
	testenv.Await(s.t, fmt.Sprintf("%q in the status", text), func() bool { return strings.Contains(s.Tend("status").Stdout, text) })
}

func (s site) awaitValidConfig() {
	s.t.Helper()
	testenv.Await(s.t, "the config's error to go", func() bool {
		status := s.Status()
		return status.PID != 0 && status.ConfigError == ""
	})
}

func (s site) expect(got string, wants ...string) {
	s.t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			s.t.Fatalf("no %q in:\n%s", want, got)
		}
	}
}

// finish runs cmd, which must end with code, and returns its output.
func (s site) finish(cmd *exec.Cmd, code int) string {
	s.t.Helper()
	p := s.Start(cmd)
	if got := p.Wait(); got != code {
		s.t.Fatalf("%q: exit code %d, want %d\n%s", cmd.Args, got, code, p.Output())
	}
	return p.Output()
}
