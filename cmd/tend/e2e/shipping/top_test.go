package shipping

import (
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"tend/supervisor/testenv/tendtest"
)

func TestTopControlsProgramsFromATerminalAndOutlastsTend(t *testing.T) {
	t.Parallel()
	site := tendtest.NewSite(t, sleeper+`
[[program]]
name = "worker"
command = "echo BUSY_AT_WORK; exec sleep 1001"
`)
	tend := site.Run()
	worker := site.AwaitState("worker", "running")

	keyboard, terminal, err := pty.Open()
	site.Must(err)
	defer keyboard.Close()
	defer terminal.Close()
	site.Must(pty.Setsize(terminal, &pty.Winsize{Rows: 24, Cols: 80}))
	cooked, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
	site.Must(err)
	press := func(keys string) {
		t.Helper()
		_, err := io.WriteString(keyboard, keys)
		site.Must(err)
	}

	site.Env = append(site.Env, "TERM=xterm")
	cmd := site.Command("tend", "top")
	cmd.Stdin, cmd.Stdout = terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	top := site.Start(cmd)
	// Only what changes is drawn, so what is awaited shares no letter with what it replaces.
	recorder := site.Command("cat")
	recorder.Stdin = keyboard
	screen := site.Start(recorder)

	screen.AwaitOutput("RESTARTS")
	screen.AwaitOutput("worker")
	press("/work\r")
	screen.AwaitOutput("BUSY_AT_WORK")
	press("r")
	site.AwaitReplacement("worker", worker.PID)

	tend.Stop()
	screen.AwaitOutput("has not answered")
	site.Write("tend.toml", strings.ReplaceAll(site.Read("tend.toml"), "BUSY_AT_WORK", "@@back+again@@"))
	site.Run()
	screen.AwaitOutput("@@back+again@@")
	press("x")
	site.AwaitState("worker", "stopped")

	press("q")
	if code := top.Wait(); code != 0 {
		t.Errorf("top exited with %d: %s", code, top.Stderr())
	}
	if after, _ := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS); after == nil || *after != *cooked {
		t.Errorf("top left the terminal as %+v, not %+v", after, cooked)
	}
	site.AwaitState("web", "running")
}

func TestTopSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	site := tendtest.NewSite(t, sleeper)
	if r := site.Tend("top"); r.Code != 4 || !strings.Contains(r.Stderr, "no tend is running") {
		t.Errorf("without a supervisor: %+v", r)
	}
	site.Run()
	if r := site.Tend("top"); r.Code != 2 || !strings.Contains(r.Stderr, "needs a terminal") {
		t.Errorf("without a terminal: %+v", r)
	}
}
