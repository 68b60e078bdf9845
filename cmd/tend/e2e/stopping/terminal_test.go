package stopping

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"tend/proctable"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

const ctrlC, ctrlD, ctrlZ = "\x03", "\x04", "\x1a"

// A terminal is a pty that shows what is written to it and answers nothing.
type terminal struct {
	*tendtest.Process
	site
	keyboard *os.File
	seen     int // how much of the screen expect has been through
}

// onTerminal starts cmd as the leader of a session on a new terminal.
func (s site) onTerminal(cmd *exec.Cmd) *terminal {
	s.t.Helper()
	master, tty, err := pty.Open()
	s.Must(err)
	defer tty.Close()
	screen, err := os.Create(s.Path("screen"))
	s.Must(err)
	go func() {
		defer screen.Close()
		_, _ = io.Copy(screen, master)
	}()

	cmd.Env = append(cmd.Env, "TERM=xterm-256color", "PS1=prompt> ", "HISTFILE=")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	term := &terminal{Process: s.Start(cmd), site: s, keyboard: master}
	s.t.Cleanup(func() {
		master.Close()
		if s.t.Failed() {
			s.t.Logf("the screen:\n%s", s.Read("screen"))
		}
	})
	return term
}

func (s site) shell(launcher ...string) *terminal {
	s.t.Helper()
	testenv.Need(s.t, "bash")
	term := s.onTerminal(s.Command("env", append(launcher, "bash", "--norc", "--noediting")...))
	term.expect("prompt> ")
	return term
}

func (term *terminal) press(keys string) {
	term.t.Helper()
	_, err := term.keyboard.WriteString(keys)
	term.Must(err)
}

// expect waits for each text to be shown, after what was expected before.
func (term *terminal) expect(texts ...string) {
	term.t.Helper()
	for _, text := range texts {
		testenv.Await(term.t, fmt.Sprintf("%q on the screen", text), func() bool {
			at := strings.Index(term.Read("screen")[term.seen:], text)
			if at >= 0 {
				term.seen += at + len(text)
			}
			return at >= 0
		})
	}
}

// awaitForeground waits until a process is running and has the terminal.
func (term *terminal) awaitForeground(pid int) {
	term.t.Helper()
	testenv.Await(term.t, fmt.Sprint("the terminal to go to ", pid), func() bool {
		group, _ := unix.IoctlGetUint32(int(term.keyboard.Fd()), unix.TIOCGPGRP)
		p, err := proctable.Get(pid)
		return err == nil && p.State != 'T' && p.Group == int(group)
	})
}

func (term *terminal) leave(code int) {
	term.t.Helper()
	term.press("exit\n")
	exits(term.t, term.Process, code)
}

func TestShellUnderInitHasJobControl(t *testing.T) {
	s := newSite(t, "")
	term := s.shell("tend", "--")
	term.press("./listener.pl job\n")
	job := s.listener("job")

	term.press(ctrlZ)
	term.expect("Stopped", "prompt> ")
	term.press("fg\n")
	term.awaitForeground(job.PID)
	term.press(ctrlC)
	term.expect("prompt> ")
	s.heard("job", "INT")

	term.press("(exit 7)\n")
	term.leave(7)
	omits(t, s.Read("screen"), "job control")
}

func TestShellUnderPID1HasJobControl(t *testing.T) {
	s := newSite(t, "")
	term := s.shell(s.Contained("tend", "--").Args...)
	term.press("sleep 1000\n")
	sleep := s.awaitProcess("sleep")
	term.awaitForeground(sleep.PID)

	term.press(ctrlZ)
	term.expect("Stopped", "prompt> ")
	term.press("fg\n")
	term.awaitForeground(sleep.PID)
	term.press(ctrlC)
	term.expect("prompt> ")
	term.leave(130)
}

func TestCtrlZSuspendsTendWithItsCommandAndFgResumesBoth(t *testing.T) {
	t.Parallel()
	for _, tend := range []string{"tend --", "tend run --"} {
		t.Run(tend, func(t *testing.T) {
			s := newSite(t, program("db", "sleep 1000"))
			term := s.shell()
			term.press(tend + " sed s/ping/pong/\n")
			sed := s.awaitProcess("sed")

			for range 3 {
				term.awaitForeground(sed.PID)
				term.press("ping\n")
				term.expect("pong")
				term.press(ctrlZ)
				term.expect("Stopped", "prompt> ")
				tendtest.AwaitSuspended(t, sed.Parent)
				term.press("fg\n")
			}
			term.awaitForeground(sed.PID)
			term.press(ctrlD)
			term.expect("prompt> ")
			term.leave(0)
		})
	}
}

// A second CONT would undo a Ctrl-Z that came between the two.
func TestFgContinuesTheCommandOnce(t *testing.T) {
	t.Parallel()
	for _, tend := range []string{"tend --", "tend run --"} {
		t.Run(tend, func(t *testing.T) {
			s := newSite(t, program("db", "sleep 1000"))
			s.Write("count.pl", `#!/usr/bin/perl
$SIG{CONT} = sub { $n++ }; $SIG{WINCH} = sub { print "continued $n times\n" };
print "counting\n"; select undef, undef, undef, 0.02 while 1;`)
			term := s.shell()
			term.press(tend + " ./count.pl\n")
			term.expect("counting")
			command := s.awaitProcess("count.pl")

			for round := 1; round <= 10; round++ {
				term.press(ctrlZ)
				term.expect("Stopped", "prompt> ")
				tendtest.AwaitSuspended(t, command.Parent)
				term.press("fg\n")
				term.awaitForeground(command.PID)
				s.Must(syscall.Kill(command.Parent, syscall.SIGWINCH)) // passed on behind any CONT
				term.expect(" times")
				omits(t, s.Read("screen"), fmt.Sprint("continued ", round+1))
			}
			says(t, s.Read("screen"), "continued 10 times")
			term.press(ctrlC)
			term.expect("prompt> ")
			term.leave(130)
		})
	}
}

func TestBgResumesTheCommandAndLeavesTheTerminalToTheShell(t *testing.T) {
	s := newSite(t, "")
	term := s.shell()
	term.press("tend -- ./listener.pl job\n")
	s.listener("job")
	term.press(ctrlZ)
	term.expect("Stopped", "prompt> ")

	term.press("bg\n")
	s.untouched("job")
	s.release("job")
	term.press("wait; echo still $((1 + 1))\n")
	term.expect("still 2")
	term.leave(0)
}

func TestCommandStartedInTheBackgroundGetsTheTerminalWithFg(t *testing.T) {
	s := newSite(t, "")
	term := s.shell()
	term.press("set -b; tend -- sed s/ping/pong/ &\n")
	sed := s.awaitProcess("sed")
	term.expect("Stopped")

	term.press("fg\n")
	term.awaitForeground(sed.PID)
	term.press("ping\n" + ctrlD)
	term.expect("pong", "prompt> ")
	term.leave(0)
}

func TestCtrlZWithNoShellAboveDoesNotHangTheTerminal(t *testing.T) {
	t.Parallel()
	for _, asPID1 := range []bool{false, true} {
		t.Run(fmt.Sprint("as PID 1: ", asPID1), func(t *testing.T) {
			s := newSite(t, "")
			cmd := s.Command("tend", "--", "sed", "s/ping/pong/")
			if asPID1 {
				cmd = s.Contained(cmd.Args...)
			}
			term := s.onTerminal(cmd)
			term.awaitForeground(s.awaitProcess("sed").PID)

			term.press(ctrlZ)
			term.expect("^Z")
			term.press("ping\n")
			term.expect("pong")
			term.press(ctrlC)
			exits(t, term.Process, 130)
		})
	}
}

func TestScriptHasTheTerminalBackAfterInit(t *testing.T) {
	s := newSite(t, "")
	s.Write("alien", "#!/no/such/python\n")
	term := s.onTerminal(s.Command("sh", "-c", "tend -- true; tend -- ./alien; sed s/ping/pong/"))
	term.press("ping\n" + ctrlD)
	term.expect("pong")
	exits(t, term.Process, 0)
}

func TestRunAsksTheTerminalNothingAndCtrlCGoesToTendAlone(t *testing.T) {
	s := newSite(t, program("worker", "./listener.pl worker"))
	term := s.onTerminal(s.Command("tend", "run"))
	s.listener("worker")
	term.expect("worker: started")

	term.press(ctrlC)
	exits(t, term.Process, 0)
	s.heard("worker", "TERM")
	for _, query := range []string{"\x1b]", "\x1b[6n", "\x1b[c", "\x1b[?"} {
		omits(t, s.Read("screen"), query)
	}
}

func TestExampleConfigShowsARestartAndAGracefulStop(t *testing.T) {
	s := newSite(t, "")
	example, err := os.ReadFile(repository + "config.example.toml")
	s.Must(err)
	s.Write("config.example.toml", string(example))
	term := s.onTerminal(s.Command("tend", "run", "-c", "config.example.toml"))
	term.expect("all set", "job 1 begins", "lost my connection", "restarting")

	term.press(ctrlC)
	term.expect("shutting down: got SIGINT", "asked to stop", "is done", "worker: stopped")
	exits(t, term.Process, 0)
}
