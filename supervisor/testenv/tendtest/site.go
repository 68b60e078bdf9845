package tendtest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"tend/proctable"
	"tend/supervisor/control"
	"tend/supervisor/testenv"
)

// siteVariable marks every process that a Site starts, and their descendants.
const siteVariable = "TENDTEST_SITE"

// A Site is a folder with a tend.toml and its own state folder. When the test
// ends it shuts down what still runs, and fails the test if any process is left.
type Site struct {
	Dir string
	Env []string // of the commands that it runs; later entries win

	t       testing.TB
	started []*Process
}

// NewSite makes a Site whose tend.toml holds config, unless that is empty.
func NewSite(t testing.TB, config string) *Site {
	t.Helper()
	dir, err := os.MkdirTemp("", "tend-")
	if err == nil {
		err = os.Chmod(dir, 0o777) // programs of other users write here too
	}
	if err != nil {
		t.Fatal(err)
	}
	s := &Site{Dir: dir, t: t, Env: []string{
		"PATH=" + filepath.Dir(Binary(t)) + ":/usr/sbin:/usr/bin:/sbin:/bin",
		"HOME=" + dir, "TEND_STATE_DIR=" + filepath.Join(dir, "state"), siteVariable + "=" + dir,
		"GORACE=atexit_sleep_ms=0",
	}}
	t.Cleanup(s.close)
	if config != "" {
		s.Write("tend.toml", config)
	}
	return s
}

// Path returns the absolute path of a file of the Site.
func (s *Site) Path(name string) string { return filepath.Join(s.Dir, name) }

// Write puts a file in place by a rename. One that begins with #! is executable.
func (s *Site) Write(name, text string) {
	s.t.Helper()
	path, mode := s.Path(name), os.FileMode(0o644)
	if strings.HasPrefix(text, "#!") {
		mode = 0o755
	}
	temporary := filepath.Join(filepath.Dir(path), ".writing")
	s.Must(os.MkdirAll(filepath.Dir(path), 0o755))
	// A fork in between would hold the file open, and make running it fail.
	syscall.ForkLock.RLock()
	err := os.WriteFile(temporary, []byte(text), mode)
	syscall.ForkLock.RUnlock()
	s.Must(err)
	s.Must(os.Rename(temporary, path))
}

// Install copies files of the top-level testdata into the Site. It is for the
// packages in cmd/tend/e2e.
func (s *Site) Install(paths ...string) {
	s.t.Helper()
	for _, path := range paths {
		text, err := os.ReadFile(filepath.Join("../../../../testdata", path))
		s.Must(err)
		s.Write(filepath.Base(path), string(text))
	}
}

// Must fails the test on an error.
func (s *Site) Must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Read returns a file's text, which is empty if there is no such file.
func (s *Site) Read(name string) string {
	text, _ := os.ReadFile(s.Path(name))
	return string(text)
}

// AwaitFile waits until a file holds text.
func (s *Site) AwaitFile(name, text string) {
	s.t.Helper()
	testenv.Await(s.t, fmt.Sprintf("%q in %s", text, name), func() bool { return strings.Contains(s.Read(name), text) })
}

// Command prepares any command to run in the Site. "tend" is the one under test.
func (s *Site) Command(name string, args ...string) *exec.Cmd {
	if name == "tend" {
		name = Binary(s.t)
	} else if _, err := os.Stat("/usr/bin/" + name); err == nil {
		name = "/usr/bin/" + name // the system's, not a version manager's
	}
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = s.Dir, s.Env
	return cmd
}

// CommandAs is Command for another user, whose group has the same number.
func (s *Site) CommandAs(uid uint32, name string, args ...string) *exec.Cmd {
	cmd := s.Command(name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return cmd
}

// Contained prepares a command to run as PID 1 of a namespace of its own, which
// ends with the process that is started.
func (s *Site) Contained(args ...string) *exec.Cmd {
	s.t.Helper()
	testenv.Need(s.t, "unshare")
	flags := []string{"--pid", "--fork", "--mount-proc", "--kill-child"}
	if os.Geteuid() != 0 {
		flags = append(flags, "--map-current-user")
	}
	return s.Command("unshare", append(flags, args...)...)
}

// A Result is what a command that has ended left.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Tend runs a tend command to its end.
func (s *Site) Tend(args ...string) Result {
	s.t.Helper()
	p := s.launch(s.Command("tend", args...))
	code := p.Wait()
	return Result{p.Stdout(), p.Stderr(), code}
}

// Do runs a tend command that must succeed, and returns its stdout.
func (s *Site) Do(args ...string) string {
	s.t.Helper()
	r := s.Tend(args...)
	if r.Code != 0 {
		s.t.Fatalf("tend %s: exit code %d\n%s%s", strings.Join(args, " "), r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// Start starts a command in the background. Its output is kept, where cmd does
// not say where it goes, and is shown if the test fails.
func (s *Site) Start(cmd *exec.Cmd) *Process {
	s.t.Helper()
	p := s.launch(cmd)
	s.started = append(s.started, p)
	return p
}

// Run starts "tend run" with more arguments, and returns once it answers.
func (s *Site) Run(args ...string) *Process {
	s.t.Helper()
	p := s.Start(s.Command("tend", append([]string{"run"}, args...)...))
	testenv.Await(s.t, "tend to answer", func() bool { return p.Ended() || s.Status().PID == p.PID })
	return p
}

// Status returns what "tend status --json" prints, or nothing if it fails.
func (s *Site) Status(names ...string) (status control.Status) {
	s.t.Helper()
	_ = json.Unmarshal([]byte(s.Tend(append([]string{"status", "--json"}, names...)...).Stdout), &status)
	return status
}

// Program returns one process's status, or nothing if there is none.
func (s *Site) Program(name string) control.Program {
	s.t.Helper()
	for _, p := range s.Status().Programs {
		if p.Name == name {
			return p
		}
	}
	return control.Program{}
}

// AwaitProgram waits until a process's status is what cond wants.
func (s *Site) AwaitProgram(name, what string, cond func(control.Program) bool) (p control.Program) {
	s.t.Helper()
	testenv.Await(s.t, name+" "+what, func() bool {
		p = s.Program(name)
		return p.Name != "" && cond(p)
	})
	return p
}

// AwaitState waits until a process is in a state.
func (s *Site) AwaitState(name, state string) control.Program {
	s.t.Helper()
	return s.AwaitProgram(name, "to be "+state, func(p control.Program) bool { return p.State == state })
}

// AwaitReplacement waits until a program runs as another process than old, and returns that.
func (s *Site) AwaitReplacement(name string, old int) int {
	s.t.Helper()
	return s.AwaitProgram(name, "to be replaced", func(p control.Program) bool { return p.State == "running" && p.PID != old }).PID
}

// Processes lists the living processes that descend from the Site's commands.
func (s *Site) Processes() (own []proctable.Process) {
	all, _ := proctable.Snapshot()
	for _, p := range all {
		mark, _ := proctable.Getenv(p.PID, siteVariable)
		dir, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", p.PID))
		if !p.Zombie() && (mark == s.Dir || strings.HasPrefix(dir+"/", s.Dir+"/")) {
			own = append(own, p)
		}
	}
	return own
}

func (s *Site) close() {
	for _, p := range s.started {
		p.Signal(syscall.SIGTERM)
	}
	deadline := time.Now().Add(time.Minute)
	if s.t.Failed() {
		deadline = time.Now().Add(2 * time.Second)
	}
	for len(s.Processes()) > 0 && time.Now().Before(deadline) {
		time.Sleep(10 * time.Millisecond)
	}
	for _, p := range s.Processes() {
		s.t.Errorf("left behind: %s, pid %d", p.Name, p.PID)
		_ = p.Signal(syscall.SIGKILL)
	}
	for _, p := range s.started {
		p.checkForCrash()
	}
	for _, p := range s.started {
		if output := p.Output(); s.t.Failed() && output != "" {
			s.t.Logf("output of %q:\n%s", p.cmd.Args, output[max(0, len(output)-8<<10):])
		}
	}
	_ = os.RemoveAll(s.Dir)
}
