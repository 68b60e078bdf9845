package cluster

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"tend/cmd/tend/e2e/work"
	"tend/supervisor/control"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/postgres"
	"tend/supervisor/testenv/tendtest"
)

// awaitDealtWith waits until each host has run a slot, or left it to another.
func (f *fleet) awaitDealtWith(slot time.Time) {
	f.t.Helper()
	for _, h := range f.hosts {
		h.AwaitProgram(f.name, "to be past its slot", func(p control.Program) bool { return p.State == "scheduled" && p.Next.After(slot) })
	}
}

// nextSlot returns the next slot of "* * * * *".
func nextSlot() time.Time { return time.Now().Truncate(time.Minute).Add(time.Minute) }

func (f *fleet) expectOneRunOf(slot time.Time) {
	f.t.Helper()
	f.awaitDealtWith(slot)
	runs := 0
	for _, e := range f.Events("begin") {
		if !e.At.Before(slot) && e.At.Before(slot.Add(time.Minute)) {
			runs++
		}
	}
	if runs != 1 {
		f.t.Errorf("the slot of %v was run %d times", slot, runs)
	}
}

const eachMinute = "schedule = '* * * * *'"

func TestASlotIsRunOnceWhenTheDatabaseIsDownAtItsTime(t *testing.T) {
	t.Parallel()
	f := newFleet(t, postgres.New(t), eachMinute)
	f.Finish()
	f.boot(asPID1)
	f.db.Crash()
	slot := nextSlot()
	time.Sleep(time.Until(slot))
	for _, h := range f.hosts {
		work.AwaitReason(h.Site, f.name, "the database is unreachable")
	}
	f.db.Start()
	f.expectOneRunOf(slot)
}

func TestJobsRunOnOneHost(t *testing.T) {
	onOneDatabase(t, map[string]func(*testing.T, *postgres.Server){
		"slot with latecomers":    latecomers,
		"slot whose host dies":    hostDies,
		"every":                   pausesAreShared,
		"by hand":                 byHand,
		"oneshot":                 oneshotsTakeTurns,
		"solo":                    solo,
		"solo cut off":            soloCutOff,
		"solo killed":             soloKilled,
		"solo without a database": soloBlind,
	})
}

func latecomers(t *testing.T, db *postgres.Server) {
	f := newFleet(t, db, eachMinute)
	f.Finish()
	f.boot(asPID1)
	f.hosts["a"].network.Reset()
	f.hosts["b"].network.Cut()
	slot := nextSlot()
	time.Sleep(time.Until(slot))
	f.hosts["c"].AwaitProgram(f.name, "to run", func(p control.Program) bool { return p.LastSuccess.After(slot) })

	f.hosts["a"].network.Mend()
	f.hosts["b"].network.Mend()
	f.expectOneRunOf(slot)
	work.Mentions(t, f.hosts["a"].Do("status", f.name), "left out: the run is taken by")
}

func hostDies(t *testing.T, db *postgres.Server) {
	f := newFleet(t, db, eachMinute)
	late := f.add("late")
	late.network.Reset()
	late.Run()
	f.boot(asPID1)
	if f.Count("begin") == 0 {
		time.Sleep(time.Until(nextSlot()))
	}
	run := f.Await("begin", 1)
	f.hosts[run.Host].signalTend(syscall.SIGKILL)
	delete(f.hosts, run.Host)
	f.Finish()

	f.outlastLease()
	late.network.Mend()
	f.expectOneRunOf(run.At.Truncate(time.Minute))
}

func pausesAreShared(t *testing.T, db *postgres.Server) {
	f := newFleet(t, db, "every = '500ms'")
	f.Finish()
	f.boot(asPID1)
	for n := 1; n <= 6; n++ {
		if rested := f.Await("begin", n+1).At.Sub(f.Await("end", n).At); rested < 500*time.Millisecond {
			t.Errorf("run %d was followed by a pause of %v", n, rested)
		}
	}
}

// startByHand asks until the database answers: "tend start" tries once, and on
// a busy machine a login can outlast that.
func (f *fleet) startByHand(h *host) (r tendtest.Result) {
	f.t.Helper()
	testenv.Await(f.t, "the database to answer", func() bool {
		r = h.Tend("start", f.name)
		return !strings.Contains(r.Stdout+r.Stderr, "no answer in time")
	})
	return r
}

func byHand(t *testing.T, db *postgres.Server) {
	f := newFleet(t, db, "schedule = '0 0 29 2 *'")
	f.boot(asPID1)
	a, b := f.hosts["a"], f.hosts["b"]
	work.Ends(t, f.startByHand(a), 0)
	f.Await("begin", 1)
	work.Ends(t, f.startByHand(b), 1, "the lock is held by")
	work.Ends(t, b.Tend("solo", "--cluster-lock", db.URL(), "--lock-name", f.name, "--", "./work.pl"), 75, "the lock is held by")
	f.Expect("begin", 1)
}

// solo starts work.pl under tend solo, with the fleet's name for an argument.
func (f *fleet) solo(h *host, flags ...string) *tendtest.Process {
	args := append([]string{"solo", "--cluster-lock", h.network.URL()}, flags...)
	return h.Start(h.Command("tend", append(args, "--", h.Path("work.pl"), f.name)...))
}

func solo(t *testing.T, db *postgres.Server) {
	f := newFleet(t, db)
	a, b := f.add("a"), f.add("b")
	first := f.solo(a)
	f.Await("begin", 1)
	work.Exits(t, f.solo(b), 75, "skipped: the lock is held by")
	waiting := f.solo(b, "--wait")

	f.Finish()
	work.Exits(t, first, 0)
	work.Exits(t, waiting, 0)
	work.Exits(t, f.solo(a), 0)
	f.Expect("end", 3)
}

func soloCutOff(t *testing.T, db *postgres.Server) {
	f := newFleet(t, db)
	a := f.add("a")
	a.Env = append(a.Env, "DEAF=1")
	first := f.solo(a)
	f.Await("begin", 1)
	f.solo(f.add("b"), "--wait")

	a.network.Cut()
	work.Exits(t, first, 137, "the cluster lock is lost")
	f.Await("begin", 2)
}

func soloKilled(t *testing.T, db *postgres.Server) {
	f := newFleet(t, db)
	first := f.solo(f.add("a"))
	f.Await("begin", 1)
	f.solo(f.add("b"), "--wait")

	first.Signal(syscall.SIGKILL)
	f.Await("begin", 2)
	f.Expect("term", 1)
}

func soloBlind(t *testing.T, db *postgres.Server) {
	f := newFleet(t, db)
	f.Finish()
	a := f.add("a")
	a.network.Reset()
	work.Exits(t, f.solo(a), 75, "skipped: the database is unreachable")
	waiting := f.solo(a, "--wait")
	waiting.AwaitOutput("the database is unreachable")

	a.network.Mend()
	work.Exits(t, waiting, 0)
	a.expectNoPassword(waiting.Output())
	f.Expect("end", 1)
}

func oneshotsTakeTurns(t *testing.T, db *postgres.Server) {
	f := newFleet(t, db, "oneshot = true")
	f.boot(asPID1)
	f.holder(1)
	f.Finish()
	for _, h := range f.hosts {
		h.AwaitState(f.name, "done")
	}
	f.Expect("end", 3)
}
