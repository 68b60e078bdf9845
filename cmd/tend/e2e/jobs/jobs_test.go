package jobs

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"tend/cmd/tend/e2e/work"
	"tend/supervisor/state"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

func TestEveryRunsAtOnceAndPausesAfterEachRun(t *testing.T) {
	t.Parallel()
	const pause = 300 * time.Millisecond
	b := work.New(t, job("every = '300ms'"))
	b.Run()
	first := b.Await("begin", 1)
	testenv.Await(t, "the run to outlast its interval", func() bool { return time.Since(first.At) > 2*pause })
	b.Finish()

	for n := 1; n <= 3; n++ {
		if rested := b.Await("begin", n+1).At.Sub(b.Await("end", n).At); rested < pause {
			t.Errorf("run %d was followed by a pause of %v", n, rested)
		}
	}
	work.Mentions(t, b.Do("status", "job"), "every 300ms", "last success", "recent runs", "ended with exit")
}

func TestShutdownDuringAPauseWaitsForNothing(t *testing.T) {
	t.Parallel()
	b := work.New(t, job("every = '1h'"))
	b.Finish()
	tend := b.Run()
	b.Await("end", 1)
	work.AwaitReason(b.Site, "job", "next run in")

	tend.Signal(syscall.SIGTERM)
	work.Exits(t, tend, 0)
	b.Expect("begin", 1)
}

func TestShutdownLetsARunEndUnsignalled(t *testing.T) {
	t.Parallel()
	b := work.New(t, job("every = '10ms'", "stop_timeout = '10ms'"))
	tend := b.Run()
	b.Await("begin", 1)
	pid := b.AwaitState("job", "running").PID

	tend.Signal(syscall.SIGTERM)
	tend.AwaitOutput(fmt.Sprint("waiting up to 1h for its run to finish, pid ", pid))
	work.AwaitReason(b.Site, "job", "for its run to finish")
	b.Finish()
	work.Exits(t, tend, 0)
	b.Expect("term", 0)
	b.Expect("end", 1)
}

func TestStopLetsARunEndAndPausesTheJobUntilStart(t *testing.T) {
	t.Parallel()
	b := work.New(t, job("every = '10ms'"))
	b.Run()
	b.Await("begin", 1)

	stop := b.Start(b.Command("tend", "stop", "job"))
	work.AwaitReason(b.Site, "job", "for its run to finish")
	b.Finish()
	work.Exits(t, stop, 0)
	b.AwaitState("job", "stopped")
	b.Expect("term", 0)
	b.Expect("end", 1)

	b.Do("start", "job")
	b.Await("end", 3)
}

func TestARunThatOutlastsFinishTimeoutIsStopped(t *testing.T) {
	t.Parallel()
	b := work.New(t, job("every = '1h'", "finish_timeout = '100ms'"))
	tend := b.Run()
	b.Await("begin", 1)

	tend.Signal(syscall.SIGTERM)
	work.Exits(t, tend, 0, "outlasted finish_timeout, 100ms")
	b.Expect("term", 1)
}

func TestAsPID1ARunHasTwentySeconds(t *testing.T) {
	t.Parallel()
	b := work.New(t, job("every = '1h'"))
	tend := b.Start(b.Contained("tend", "run"))
	b.Await("begin", 1)

	b.Start(b.Command("tend", "shutdown"))
	tend.AwaitOutput("waiting up to 20s for its run to finish")
	b.Finish()
	work.Exits(t, tend, 0)
}

func TestMaxRuntimeStopsARunAndTheJobGoesOn(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, `
[[program]]
name = "job"
command = "sleep 1000"
every = "10ms"
max_runtime = "100ms"
on_failure = 'echo "$TEND_FAILURES $TEND_REASON" >> alerts'
`)
	s.Run()
	s.AwaitFile("alerts", "2 stopped: it ran longer than max_runtime, 100ms")
}

func TestStartRunsAJobNow(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, `
[[program]]
name = "good"
command = "touch ran"
schedule = "0 0 29 2 *"

[[program]]
name = "bad"
command = "exit 3"
schedule = "0 0 29 2 *"
`)
	s.Run()
	slot := s.Program("good").Next
	s.Do("start", "good")
	if p := s.AwaitState("good", "scheduled"); p.LastSuccess.IsZero() || !p.Next.Equal(slot) {
		t.Errorf("after a run by hand: %+v", p)
	}
	s.Tend("start", "bad")
	work.AwaitReason(s, "bad", "last run ended with exit code 3")
}

func TestAQueueHoldsOneRun(t *testing.T) {
	t.Parallel()
	b := work.New(t, job("every = '1h'", "overlap = 'queue'"))
	b.Run()
	b.Await("begin", 1)
	var starts []*tendtest.Process
	for range 3 {
		start := b.Start(b.Command("tend", "start", "job"))
		testenv.Await(t, "the start to be heard", func() bool { return work.Connected(start) })
		starts = append(starts, start)
	}
	work.AwaitReason(b.Site, "job", "another run is queued")

	b.Finish()
	for _, start := range starts {
		work.Exits(t, start, 0)
	}
	b.AwaitState("job", "scheduled")
	b.Expect("begin", 2)
}

func TestAQueuedRunWaitsForACopy(t *testing.T) {
	t.Parallel()
	b := work.New(t, job("every = '1h'", "overlap = 'queue'"))
	b.Start(b.Command("perl", "work.pl"))
	b.Await("begin", 1)
	b.Run()
	b.AwaitState("job", "duplicate")
	b.Finish()
	b.Await("end", 2)
}

// edit saves and applies a config whose process differs from every other n's.
func edit(b work.Bench, n int, keys ...string) {
	b.Write("tend.toml", job(append(keys, fmt.Sprintf("env.HOST = 'v%d'", n))...))
	b.Do("reload")
}

func TestAStormOfReloadsAndStartsNeverOverlapsOrInterruptsRuns(t *testing.T) {
	t.Parallel()
	for _, overlap := range []string{"skip", "queue"} {
		t.Run(overlap, func(t *testing.T) {
			keys := []string{"every = '20ms'", "overlap = '" + overlap + "'"}
			b := work.New(t, job(keys...))
			b.Run()
			for n := range 15 {
				b.Hold()
				b.Start(b.Command("tend", "start", "job"))
				b.Start(b.Command("tend", "restart", "job"))
				b.Start(b.Command("tend", "solo", "--", "./work.pl"))
				edit(b, n, keys...)
				ended := b.Count("end")
				b.Finish()
				b.Await("end", ended+1)
			}
			testenv.Await(t, "a run of the last config", func() bool { return strings.Contains(b.Read("events"), "v14") })
			b.Expect("term", 0)
		})
	}
}

func TestReloadsDoNotResetThePause(t *testing.T) {
	t.Parallel()
	b := work.New(t, job("every = '1h'"))
	b.Finish()
	b.Run()
	b.Await("end", 1)
	before := b.AwaitState("job", "scheduled").Next

	for n := range 10 {
		edit(b, n, "every = '1h'")
	}
	edit(b, 10, "every = '2h'")
	// Next is worked out from two clocks, which are not read at the same instant.
	if moved := b.Program("job").Next.Sub(before); moved.Round(100*time.Millisecond) != time.Hour {
		t.Errorf("an hour more of pause moved the next run by %v", moved)
	}
	b.Expect("begin", 1)
}

func TestARunOutlivesACrashOfTendAndIsNotMadeAgain(t *testing.T) {
	t.Parallel()
	b := work.New(t, job("every = '1h'"))
	tend := b.Run()
	b.Await("begin", 1)
	pid := b.AwaitState("job", "running").PID
	tend.Kill()

	b.Run()
	if got := b.AwaitState("job", "running").PID; got != pid {
		t.Errorf("the run was pid %d and is %d", pid, got)
	}
	b.Finish()
	b.AwaitState("job", "scheduled")
	b.Expect("begin", 1)
}

func TestCatchUpRunsOnceForAllMissedSlots(t *testing.T) {
	t.Parallel()
	b := work.New(t, job("schedule = '0 0 29 2 *'", "catch_up = true")+`
[[program]]
name = "plain"
command = "true"
schedule = "0 0 29 2 *"
`)
	b.Finish()
	b.Run().Stop()
	b.Expect("begin", 0)

	// As if that shutdown had been twenty years ago.
	files, _ := filepath.Glob(b.Path("state/*/state.json"))
	if len(files) != 1 {
		t.Fatalf("state files: %q", files)
	}
	stored, err := state.Load(filepath.Dir(files[0]))
	b.Must(err)
	for i := range stored.Slots {
		stored.Slots[i].LastSlot = stored.Slots[i].LastSlot.AddDate(-20, 0, 0)
	}
	b.Must(state.Save(filepath.Dir(files[0]), stored))

	tend := b.Run()
	b.Await("end", 1)
	b.AwaitState("job", "scheduled")
	if p := b.Program("plain"); p.LastExit != nil {
		t.Errorf("it ran without catch_up: %+v", p)
	}
	tend.Stop()
	b.Run()
	b.AwaitState("job", "scheduled")
	b.Expect("begin", 1)
}

func TestSchedulesAreReadAsCrontabReadsThemInTheirZone(t *testing.T) {
	t.Parallel()
	kathmandu := time.FixedZone("", (5*60+45)*60)
	for schedule, want := range map[string][2]string{
		"30 4 * * 7":   {"Mon 15:04", "Sun 04:30"},
		"0 9 * * wed":  {"Mon 15:04", "Wed 09:00"},
		"15 6 1 mar *": {"Jan 2 15:04", "Mar 1 06:15"},
		"@daily":       {"15:04", "00:00"},
	} {
		s := tendtest.NewSite(t, job("schedule = '"+schedule+"'", "timezone = 'Asia/Kathmandu'"))
		s.Run()
		next := s.Program("job").Next.In(kathmandu)
		if got := next.Format(want[0]); got != want[1] {
			t.Errorf("%q next runs at %s, want %s", schedule, got, want[1])
		}
		work.Mentions(t, s.Do("check"), next.Format("2006-01-02 15:04"))
	}
}

func TestABadScheduleIsAConfigError(t *testing.T) {
	t.Parallel()
	for _, schedule := range []string{"0 0 30 2 *", "61 * * * *", "* * *", "CRON_TZ=UTC", "*/0 * * * *", "@sometimes"} {
		s := tendtest.NewSite(t, job("schedule = '"+schedule+"'"))
		work.Ends(t, s.Tend("run"), 2, "tend.toml:4", `program "job"`, "schedule")
	}
}
