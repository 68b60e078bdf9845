package jobs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tend/cmd/tend/e2e/work"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

func TestMain(m *testing.M) { work.Main(m, 12) }

// job is a config whose one program, called job, runs work.pl.
func job(keys ...string) string {
	return "[[program]]\nname = 'job'\ncommand = './work.pl'\n" + strings.Join(keys, "\n") + "\n"
}

// awaitSlot returns the time of a job's next slot, once that has come.
func awaitSlot(s *tendtest.Site, name string) time.Time {
	slot := s.Program(name).Next
	time.Sleep(time.Until(slot))
	return slot
}

// office has three forms to import, and an importer that is having a slow day.
func office(t *testing.T) work.Bench {
	b := work.New(t, "[[program]]\nname = 'import'\ncommand = './import.pl'\nschedule = '* * * * *'\n")
	b.Install("jobs/import.pl")
	for _, form := range []string{"a", "b", "c"} {
		b.Write("forms/"+form, "help")
	}
	return b
}

func expectOneTicketEach(t *testing.T, b work.Bench) {
	t.Helper()
	b.Finish()
	testenv.Await(t, "every run to end", func() bool { return b.Count("end") == b.Count("begin") })
	if got := b.Read("tickets"); got != "forms/a\nforms/b\nforms/c\n" {
		t.Errorf("tickets:\n%s", got)
	}
}

func TestASlowImportMakesItsNextSlotSkip(t *testing.T) {
	t.Parallel()
	b := office(t)
	tend := b.Run()
	b.Start(b.Command("tend", "start", "import"))
	b.AwaitFile("events", "begin")

	awaitSlot(b.Site, "import")
	tend.AwaitOutput("skipped: the last run is still going")
	work.Mentions(t, b.Do("status", "import"), "recent runs", "skipped")
	expectOneTicketEach(t, b)
}

func TestAnImportStartedByHandMakesTheSlotSkip(t *testing.T) {
	t.Parallel()
	b := office(t)
	byHand := b.Start(b.Command("perl", b.Path("import.pl")))
	b.AwaitFile("events", "begin")
	tend := b.Run()

	awaitSlot(b.Site, "import")
	tend.AwaitOutput(fmt.Sprint("skipped: a copy is already running, pid ", byHand.PID))
	expectOneTicketEach(t, b)
}

func TestSlotsRunQueueAndPause(t *testing.T) {
	t.Parallel()
	b := work.New(t, job("schedule = '* * * * *'", "overlap = 'queue'")+`
[[program]]
name = "plain"
command = "date +%s >> plain"
schedule = "* * * * *"

[[program]]
name = "paused"
command = "echo ran"
schedule = "* * * * *"
`)
	b.Run()
	b.Do("stop", "paused")
	stopped := b.Program("paused")
	b.Start(b.Command("tend", "start", "job"))
	b.Await("begin", 1)

	slot := awaitSlot(b.Site, "plain")
	work.AwaitReason(b.Site, "job", "another run is queued")
	b.Finish()
	b.Await("end", 2)
	testenv.Await(t, "the slot's run", func() bool { return b.Program("plain").LastSuccess.After(slot) })
	if next := b.Program("plain").Next; next.Sub(slot) != time.Minute {
		t.Errorf("after the slot of %v comes %v", slot, next)
	}
	if p := b.Program("paused"); p.State != "stopped" || !p.Next.IsZero() || !p.LastSuccess.Equal(stopped.LastSuccess) {
		t.Errorf("a stopped job's schedule went on: %+v", p)
	}
}

func TestUnderSoloNoFormIsImportedTwice(t *testing.T) {
	t.Parallel()
	for name, first := range map[string][]string{
		"beside solo":           {"tend", "solo", "--", "./import.pl"},
		"beside a copy by hand": {"perl", "import.pl"},
	} {
		t.Run(name, func(t *testing.T) {
			b := office(t)
			b.Start(b.Command(first[0], first[1:]...))
			b.AwaitFile("events", "\n")
			pid := strings.Fields(b.Read("events"))[1]

			r := b.Tend("solo", "--", b.Path("import.pl"))
			if want := "tend: skipped: a copy is already running, pid " + pid + "\n"; r.Code != 75 || r.Stderr != want || r.Stdout != "" {
				t.Errorf("got %+v, want 75 and %q", r, want)
			}
			expectOneTicketEach(t, b)
		})
	}
}

func TestWithoutTendFormsAreImportedTwice(t *testing.T) {
	t.Parallel()
	b := office(t)
	first, second := b.Start(b.Command("perl", "import.pl")), b.Start(b.Command("perl", "import.pl"))
	testenv.Await(t, "both to begin", func() bool { return b.Count("begin") == 2 })
	b.Finish()
	work.Exits(t, first, 0)
	work.Exits(t, second, 0)
	if tickets := b.Read("tickets"); strings.Count(tickets, "forms/a") != 2 {
		t.Errorf("the importer guards itself, so the other tests prove nothing:\n%s", tickets)
	}
}
