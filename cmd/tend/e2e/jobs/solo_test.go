package jobs

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"tend/cmd/tend/e2e/work"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

func TestOfAHundredSolosAtOnceJustOneRuns(t *testing.T) {
	t.Parallel()
	b := work.New(t, "")
	var solos []*tendtest.Process
	for n := range 100 {
		// Each stops itself, so that all can be set off together.
		cmd := b.Command("sh", "-c", `kill -STOP $$; exec "$@"`, "sh", tendtest.Static(t), "solo", "--", "./work.pl")
		own := b.Path(strconv.Itoa(n))
		cmd.Env = append(slices.Clone(b.Env), "HOME="+own, "TMPDIR="+own, "XDG_RUNTIME_DIR="+own, "TEND_STATE_DIR="+own)
		solos = append(solos, b.Start(cmd))
	}
	for _, solo := range solos {
		tendtest.AwaitSuspended(t, solo.PID)
	}
	for _, solo := range solos {
		solo.Signal(syscall.SIGCONT)
	}

	testenv.Await(t, "each to run or skip", func() bool {
		return len(slices.DeleteFunc(slices.Clone(solos), (*tendtest.Process).Ended)) == b.Count("begin")
	})
	b.Finish()
	codes := map[int]int{}
	for _, solo := range solos {
		codes[solo.Wait()]++
	}
	if codes[0] != 1 || codes[75] != 99 {
		t.Errorf("how many gave each exit code: %v", codes)
	}
}

func TestACommandKeepsItsPlaceWhenSoloIsKilled(t *testing.T) {
	t.Parallel()
	b := work.New(t, "")
	// Once it has exec'd no scan can know it, so this is the lock's doing.
	b.Write("wrapper", "#!/bin/sh\nexec ./work.pl\n")
	solo := b.Start(b.Command("tend", "solo", "--", "./wrapper"))
	b.Await("begin", 1)
	work.Ends(t, b.Tend("solo", "--", "./wrapper"), 75)
	solo.Kill()

	work.Ends(t, b.Tend("solo", "--", "./wrapper"), 75, "a copy is already running")
	b.Finish()
	testenv.Await(t, "the command to end", func() bool { return len(b.Processes()) == 0 })
	b.Do("solo", "--", "./wrapper")
	b.Expect("term", 0)
}

func TestABackgroundChildDoesNotBlockTheNextRun(t *testing.T) {
	t.Parallel()
	b := work.New(t, "")
	b.Write("forks.pl", "#!/usr/bin/perl\nexit if fork;\nselect undef, undef, undef, 0.05 while -e 'hold';\n")
	b.Do("solo", "--", "./forks.pl")
	b.Do("solo", "--", "./forks.pl")
	if left := b.Processes(); len(left) != 2 {
		t.Errorf("want both children left alone, got %+v", left)
	}
}

func TestSoloIsTransparent(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, "not even TOML")
	cmd := s.Command("tend", "solo", "sh", "-c", `cat; echo "$1" >&2; exit 42`, "sh", "--wait")
	cmd.Stdin = strings.NewReader("in")
	solo := s.Start(cmd)
	if code := solo.Wait(); code != 42 || solo.Stdout() != "in" || solo.Stderr() != "--wait\n" {
		t.Errorf("exit code %d, stdout %q, stderr %q", code, solo.Stdout(), solo.Stderr())
	}
	work.Ends(t, s.Tend("solo", "--", "sh", "-c", "kill -USR1 $$"), 128+int(syscall.SIGUSR1))
	work.Ends(t, s.Tend("solo", "--", "./nowhere"), 127, "nowhere")
	work.Ends(t, s.Tend("solo", "--", "./tend.toml"), 126, "tend.toml")
}

func TestSoloPassesSignalsOn(t *testing.T) {
	t.Parallel()
	b := work.New(t, "")
	solo := b.Start(b.Command("tend", "solo", "--", "./work.pl"))
	b.Await("begin", 1)
	solo.Signal(syscall.SIGTERM)
	work.Exits(t, solo, 143)
	b.Expect("term", 1)
}

func TestOtherArgumentsMakeAnotherCommand(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, "")
	s.Write("nap", "#!/usr/bin/perl\n$| = 1;\nprint 'napping';\nsleep shift;\n")
	s.Start(s.Command("tend", "solo", "--", "./nap", "1000")).AwaitOutput("napping")
	s.Do("solo", "--", "./nap", "0")
}

func TestSolosThatWaitTakeTurns(t *testing.T) {
	t.Parallel()
	b := work.New(t, "")
	var solos []*tendtest.Process
	for range 5 {
		solos = append(solos, b.Start(b.Command("tend", "solo", "--wait", "--", "./work.pl")))
	}
	b.Await("begin", 1)
	work.Ends(t, b.Tend("solo", "--", "./work.pl"), 75)
	b.Finish()
	for _, solo := range solos {
		work.Exits(t, solo, 0)
	}
	b.Expect("end", 5)
}

func TestSoloStopsACommandAtMaxRuntime(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, "")
	work.Ends(t, s.Tend("solo", "--max-runtime", "100ms", "--", "sh", "-c", "sleep 1000 & exec sleep 1001"), 143, "ran longer than 100ms")
	if left := s.Processes(); len(left) > 0 {
		t.Errorf("it left %+v", left)
	}
	work.Ends(t, s.Tend("solo", "--max-runtime", "3", "--stop-timeout", "100ms", "--", "sh", "-c", "trap '' TERM; exec sleep 1000"), 137)
}

func TestSoloAndASupervisedJobShareOnePlace(t *testing.T) {
	t.Parallel()
	b := work.New(t, "[[program]]\nname = 'job'\ncommand = './wrapper'\nevery = '50ms'\nenv.HOST = 'tend'\n")
	b.Write("wrapper", "#!/bin/sh\nexec ./work.pl\n")
	solo := b.Start(b.Command("tend", "solo", "--", "./wrapper"))
	b.Await("begin", 1)
	b.Run().AwaitOutput("skipped: a copy is already running")

	solo.Stop()
	b.Await("begin", 2)
	work.Ends(t, b.Tend("solo", "--", b.Path("wrapper")), 75, fmt.Sprint("pid ", b.AwaitState("job", "running").PID))
}

func TestSoloRefusesBadUsage(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, "")
	work.Ends(t, s.Tend("solo"), 2, "give the command")
	work.Ends(t, s.Tend("solo", "--max-runtime", "soon", "--", "true"), 2, "--max-runtime")
	work.Ends(t, s.Tend("solo", "--lock-name", "job", "--", "true"), 2, "needs --cluster-lock")
	work.Ends(t, s.Tend("solo", "--cluster-lock", "", "--", "true"), 2, "--cluster-lock")
	r := s.Tend("solo", "--cluster-lock", "mysql://me:sesame@127.0.0.1/db", "--", "true")
	if work.Ends(t, r, 2, "postgres://"); strings.Contains(r.Stderr, "sesame") {
		t.Errorf("the password shows: %s", r.Stderr)
	}
}
