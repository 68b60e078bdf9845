package jobs

import (
	"slices"
	"strings"
	"testing"

	"tend/cmd/tend/e2e/work"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

func TestOnFailureGetsTheExitAndTheLastOutput(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, `
[defaults]
on_failure = '{ echo "$TEND_PROGRAM|$TEND_EXIT_CODE|$TEND_EXIT|$TEND_FAILURES|$TEAM"; cat; echo "$TEND_REASON."; } > $TEND_PROGRAM'
env.TEAM = "forms"

[[program]]
name = "job"
command = 'seq 1000; printf "no database"; exit 7'
every = "1h"

[[program]]
name = "service"
command = 'echo "$(pwd) is gone" >&2; kill -KILL $$'
restart = "never"

[[program]]
name = "missing"
command = "./nowhere"
every = "1h"

[[program]]
name = "lenient"
command = "exit 7"
success_codes = [7]
every = "1h"
`)
	tend := s.Run()
	for _, name := range []string{"job", "service", "missing"} {
		s.AwaitFile(name, ".\n")
	}
	s.AwaitState("lenient", "scheduled")
	tend.Stop()
	work.Mentions(t, s.Read("job"), "job|7|exit code 7|1|forms\n952\n", "1000\nno database\nended with exit code 7")
	work.Mentions(t, s.Read("service"), "service|137|", "SIGKILL", "is gone\n")
	work.Mentions(t, s.Read("missing"), "missing|127|", "could not start")
	if got := s.Read("lenient"); got != "" {
		t.Errorf("a success was reported: %s", got)
	}
}

func TestOnFailureRunsEverMoreRarelyAndWhenTendGivesUp(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, `
[[program]]
name = "service"
command = "false"
backoff = { min = "1ms", max = "1ms" }
max_restarts = 8
on_failure = 'echo $TEND_FAILURES >> alerts'
`)
	tend := s.Run()
	s.AwaitState("service", "failed")
	tend.Stop()
	if got := slices.Sorted(strings.FieldsSeq(s.Read("alerts"))); !slices.Equal(got, []string{"1", "2", "4", "8", "9"}) {
		t.Errorf("it ran for the failures %v", got)
	}
}

func TestASuccessMakesTheNextFailureNews(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, `
[[program]]
name = "job"
command = "if [ -e odd ]; then rm odd; else touch odd; false; fi"
every = "10ms"
on_failure = 'echo $TEND_FAILURES >> alerts'
`)
	s.Run()
	testenv.Await(t, "three alerts", func() bool { return len(strings.Fields(s.Read("alerts"))) >= 3 })
	if got := s.Read("alerts"); !strings.HasPrefix(got, "1\n1\n1\n") {
		t.Errorf("it ran for the failures %q", got)
	}
}

func TestThreeSkipsInARowAreAFailure(t *testing.T) {
	t.Parallel()
	b := work.New(t, job("every = '50ms'", `on_failure = 'echo "$TEND_FAILURES [$TEND_EXIT_CODE] $TEND_REASON" >> alerts'`))
	b.Start(b.Command("perl", "work.pl"))
	b.Await("begin", 1)
	b.Run()
	b.AwaitFile("alerts", "1 [] skipped 3 runs in a row: a copy is already running")
}

func TestAHungOnFailureHoldsUpNothingAndIsKilled(t *testing.T) {
	t.Parallel()
	b := work.New(t, `
[[program]]
name = "service"
command = "[ -e once ] || { touch once; exit 1; }; exec sleep 1000"
on_failure = "./work.pl"
`)
	tend := b.Run()
	b.Await("begin", 1)
	b.AwaitState("service", "running")
	tend.AwaitOutput("on_failure failed: it took too long, and was killed")
	b.Expect("end", 0)
}

func TestTendSeesOnFailureOutBeforeItExits(t *testing.T) {
	t.Parallel()
	b := work.New(t, `
[[program]]
name = "service"
command = "exit 9"
essential = true
on_failure = "./work.pl; echo paged; exit 1"
`)
	tend := b.Start(b.Command("tend", "run"))
	b.Await("begin", 1)
	b.Finish()
	work.Exits(t, tend, 9, "service/on_failure", "paged", "on_failure failed: exit code 1")
}
