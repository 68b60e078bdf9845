package fleet

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"

	"tend/supervisor/testenv/tendtest"
)

// onTerminal starts a shell command on a terminal. The process that it returns
// prints what the terminal shows, and ends after the command.
func (s site) onTerminal(command string) *tendtest.Process {
	screen, tty, err := pty.Open()
	s.Must(err)
	defer tty.Close()
	s.t.Cleanup(func() { screen.Close() })
	cmd := s.Command("sh", "-c", "TERM=xterm "+command)
	cmd.Stdout, cmd.Stderr = tty, tty
	s.Start(cmd)
	viewer := s.Command("cat")
	viewer.Stdin = io.MultiReader(screen) // not as a file: the end of a terminal is an error
	return s.Start(viewer)
}

func TestColourIsForTerminalsOnly(t *testing.T) {
	s := newSite(t, program("a", "echo hello; exec sleep 1000"))
	tend := s.onTerminal("exec tend run")
	tend.AwaitOutput("hello")
	s.expect(tend.Stdout(), "\x1b[")
	for command, coloured := range map[string]bool{
		"tend status": true, "tend logs": true, "tend status | cat": false, "tend logs | cat": false,
		"NO_COLOR=1 tend status a": false, "NO_COLOR=1 tend logs": false, "TERM=dumb tend status": false, "tend status --json": false,
	} {
		screen := s.onTerminal(command)
		screen.Wait()
		if shown := screen.Stdout(); !strings.Contains(shown, "a") || strings.Contains(shown, "\x1b") != coloured {
			t.Errorf("%s showed %q", command, shown)
		}
	}
	s.Do("shutdown")

	tend = s.onTerminal("NO_COLOR=1 exec tend run")
	tend.AwaitOutput("a | hello")
	if strings.Contains(tend.Stdout(), "\x1b") {
		t.Errorf("with NO_COLOR, tend run showed %q", tend.Stdout())
	}
	s.Do("shutdown")
}

func TestASlowStopSaysWhatItWaitsFor(t *testing.T) {
	s := newSite(t, program("slow", "./slow.sh", `stop_timeout = "1h"`, `ready.log = "up"`))
	s.Write("slow.sh", "#!/bin/sh\ntrap 'cat finish; exit' TERM\necho up\nwhile :; do sleep 1; done\n")
	s.sh("mkfifo finish")
	s.Run()
	s.pids("slow")

	drawn, logged := s.onTerminal("exec tend stop slow"), s.Start(s.Command("tend", "stop", "slow"))
	for _, stop := range []*tendtest.Process{drawn, logged} {
		stop.AwaitOutput("cat (pid ")
		s.expect(stop.Output(), "slow: stopping, pid ", "waiting for slow.sh (pid ", "SIGKILL in ")
	}
	s.sh("echo > finish")
	drawn.AwaitOutput("\r\x1b[Kslow: stopped\r\n")
	if code := logged.Wait(); code != 0 || logged.Stdout() != "slow: stopped\n" || strings.Contains(logged.Stderr(), "\x1b") {
		t.Errorf("exit code %d, output %q", code, logged.Output())
	}
}
