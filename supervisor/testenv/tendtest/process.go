package tendtest

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tend/proctable"
	"tend/supervisor/exit"
	"tend/supervisor/testenv"
)

// A Process is a command that a Site has started.
type Process struct {
	PID int

	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr *os.File // files, not pipes, which a grandchild could hold open
	ended          chan struct{}
}

func (s *Site) launch(cmd *exec.Cmd) *Process {
	s.t.Helper()
	p := &Process{t: s.t, cmd: cmd, ended: make(chan struct{})}
	keep := func(stream *io.Writer) *os.File {
		fd, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC)
		s.Must(err)
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_APPEND)
		s.Must(err)
		file := os.NewFile(uintptr(fd), "output")
		if *stream == nil {
			*stream = file
		}
		return file
	}
	p.stdout, p.stderr = keep(&cmd.Stdout), keep(&cmd.Stderr)
	s.Must(cmd.Start())
	p.PID = cmd.Process.Pid
	go func() {
		_ = cmd.Wait()
		close(p.ended)
	}()
	return p
}

func contents(f *os.File) string {
	text, _ := io.ReadAll(io.NewSectionReader(f, 0, 1<<40))
	return string(text)
}

// Stdout returns what the process has written there so far.
func (p *Process) Stdout() string { return contents(p.stdout) }

// Stderr returns what the process has written there so far.
func (p *Process) Stderr() string { return contents(p.stderr) }

// Output returns Stdout and then Stderr.
func (p *Process) Output() string { return p.Stdout() + p.Stderr() }

// AwaitOutput waits until either stream holds text.
func (p *Process) AwaitOutput(text string) {
	p.t.Helper()
	testenv.Await(p.t, fmt.Sprintf("the output %q", text), func() bool { return strings.Contains(p.Output(), text) })
}

// Signal signals the process, unless it has ended.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Ended reports whether the process has.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Wait returns the exit code, 128+n for signal n. It fails the test after two minutes.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(2 * time.Minute):
		p.t.Fatalf("gave up waiting for %q to end\n%s", p.cmd.Args, p.Output())
	}
	p.checkForCrash()
	return exit.Of(p.cmd.ProcessState.Sys().(syscall.WaitStatus)).Code
}

// Stop sends TERM, and returns the exit code.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL, and waits for the end.
func (p *Process) Kill() {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// AwaitSuspended waits until a signal has suspended any process.
func AwaitSuspended(t testing.TB, pid int) {
	t.Helper()
	testenv.Await(t, fmt.Sprint("pid ", pid, " to be suspended"), func() bool {
		p, err := proctable.Get(pid)
		return err == nil && p.State == 'T'
	})
}

func (p *Process) checkForCrash() {
	p.t.Helper()
	stderr := p.Stderr()
	for _, sign := range []string{"WARNING: DATA RACE", "panic: ", "fatal error: "} {
		if at := strings.Index(stderr, sign); at >= 0 {
			p.t.Errorf("%q:\n%.8000s", p.cmd.Args, stderr[at:])
			return
		}
	}
}
