package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"tend/cmd/tend/e2e/work"
	"tend/supervisor/cluster"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/postgres"
)

// deaf is the worst case for a lock: a copy that only SIGKILL ends.
const deaf = "env.DEAF = 1"

func TestAStandbyTakesOverAndNeverBesideTheHolder(t *testing.T) {
	onOneDatabase(t, map[string]func(*testing.T, *postgres.Server){
		"connection reset":        func(t *testing.T, db *postgres.Server) { cutOff(t, db, (*postgres.Proxy).Reset) },
		"connection silently cut": func(t *testing.T, db *postgres.Server) { cutOff(t, db, (*postgres.Proxy).Cut) },
		"tend killed as PID 1":    func(t *testing.T, db *postgres.Server) { killed(t, db, asPID1, 0) },
		"tend killed under init":  func(t *testing.T, db *postgres.Server) { killed(t, db, underInit, 1) },
		"tend frozen":             frozen,
		"stopped by hand":         handedOver,
	})
}

// takeover does harm to the holder, and waits for another host's copy.
func (f *fleet) takeover(harm func()) {
	f.t.Helper()
	harm()
	harmed := time.Now()
	if left := f.row("expires - now()"); f.row(fmt.Sprintf("expires + '%v' <= now() + '15s'", cluster.PollInterval)) != "t" {
		f.t.Errorf("with %s of the lease left, no standby can take over within 15 s", left)
	}
	next := f.Await("begin", 2)
	f.t.Logf("taken over after %v", next.At.Sub(harmed).Round(time.Millisecond))
	if next.Host == f.Await("begin", 1).Host {
		f.t.Errorf("host %s took over from itself", next.Host)
	}
}

func cutOff(t *testing.T, db *postgres.Server, cut func(*postgres.Proxy)) {
	f := newFleet(t, db, deaf)
	f.boot(asPID1)
	old := f.holder(1)
	bystander := old.Program("bystander").PID

	f.takeover(func() { cut(old.network) })
	f.Expect("term", 1)
	work.AwaitReason(old.Site, f.name, "the database is unreachable")
	work.Mentions(t, old.process.Output(), "the cluster lock is lost")
	work.Ends(t, old.Tend("status"), 3, "standby")
	if now := old.Program("bystander").PID; now != bystander {
		t.Errorf("the bystander was pid %d and is %d", bystander, now)
	}

	old.network.Mend()
	f.holder(2)
	old.Do("status")
}

func killed(t *testing.T, db *postgres.Server, init []string, warnings int) {
	f := newFleet(t, db, deaf)
	f.boot(init)
	old := f.holder(1)
	f.takeover(func() { old.signalTend(syscall.SIGKILL) })
	f.Expect("term", warnings)
}

func frozen(t *testing.T, db *postgres.Server) {
	f := newFleet(t, db, deaf)
	f.boot(underInit)
	old := f.holder(1)
	f.takeover(func() { old.signalTend(syscall.SIGSTOP) })

	old.signalTend(syscall.SIGCONT)
	f.holder(2)
	f.Expect("begin", 2)
}

func handedOver(t *testing.T, db *postgres.Server) {
	f := newFleet(t, db, deaf, "stop_timeout = '1h'")
	f.boot(asPID1)
	old := f.holder(1)

	// However long the copy takes to stop, the lock stays with it.
	old.Start(old.Command("tend", "stop", f.name))
	f.Await("term", 1)
	f.outlastLease()
	f.Expect("begin", 1)
	f.takeover(func() { old.Do("stop", "--now", f.name) })
}

func TestTheDatabaseRestarts(t *testing.T) {
	t.Parallel()
	f := newFleet(t, postgres.New(t), deaf)
	f.boot(asPID1)
	f.holder(1)

	// Whether the copy lives through this depends on how quick the restart is.
	f.db.Crash()
	f.db.Start()
	f.outlastLease()
	testenv.Await(t, "a holder", func() bool { return f.row("expires > now()") == "t" && f.Count("begin") > f.Count("term") })
	copies := f.Count("begin")
	f.holder(copies)

	f.db.Stop()
	for _, h := range f.hosts {
		h.AwaitState(f.name, "standby")
		work.AwaitReason(h.Site, f.name, "the database is unreachable")
		h.AwaitState("bystander", "running")
	}
	f.db.Start()
	f.holder(copies + 1)
}

func TestALockOutlivesItsTend(t *testing.T) {
	onOneDatabase(t, map[string]func(*testing.T, *postgres.Server){
		"taken back within the lease": func(t *testing.T, db *postgres.Server) {
			undisturbed(t, db, func(h *host) {
				h.process.Kill()
				h.process = h.Run()
			})
		},
		"upgraded": func(t *testing.T, db *postgres.Server) {
			undisturbed(t, db, func(h *host) { h.Do("upgrade"); h.Do("upgrade") })
		},
		"taken back too late":           tooLate,
		"taken back without a database": takenBackBlind,
		"its guard killed":              guardKilled,
	})
}

// pair starts a holder and then a standby, in the test's own PID namespace.
func (f *fleet) pair() (holder *host) {
	for _, name := range []string{"a", "b"} {
		h := f.add(name)
		h.process = h.Run()
		f.holder(1)
	}
	return f.hosts["a"]
}

func undisturbed(t *testing.T, db *postgres.Server, replaceTend func(*host)) {
	f := newFleet(t, db)
	h := f.pair()
	pid, token := h.Program(f.name).PID, f.row("token")

	f.awaitRenewal() // so that the next tend has all the time that a lease allows
	replaceTend(h)
	f.outlastLease()
	if now := h.Program(f.name).PID; now != pid || f.row("token") != token {
		t.Errorf("pid %d with token %s became pid %d with token %s", pid, token, now, f.row("token"))
	}
	f.Expect("term", 0)

	// The new tend has a guard of its own.
	f.takeover(h.process.Kill)
	h.Run()
}

func tooLate(t *testing.T, db *postgres.Server) {
	f := newFleet(t, db)
	h := f.pair()
	f.takeover(h.process.Kill)
	h.Run()
	f.holder(2)
	f.Expect("begin", 2)
}

func takenBackBlind(t *testing.T, db *postgres.Server) {
	f := newFleet(t, db, deaf, "stop_timeout = '1s'")
	h := f.pair()
	f.takeover(func() {
		h.network.Cut()
		h.process.Kill()
		h.Run()
	})
	work.AwaitReason(h.Site, f.name, "the database is unreachable")
}

func guardKilled(t *testing.T, db *postgres.Server) {
	f := newFleet(t, db)
	h := f.pair()
	first := h.find("tend-guard")
	h.Must(first.Signal(syscall.SIGKILL))
	testenv.Await(t, "a new guard", func() bool { return h.find("tend-guard").ID != first.ID })

	f.takeover(h.process.Kill)
	h.Run()
}

func TestWithoutADatabaseOnlyTheLockedProgramWaits(t *testing.T) {
	t.Parallel()
	f := newFleet(t, postgres.New(t))
	h := f.add("a")
	h.network.Reset()
	tend := h.Run()
	work.AwaitReason(h.Site, f.name, "the database is unreachable")
	h.AwaitState("bystander", "running")
	work.Ends(t, h.Tend("start", f.name), 1, "the database is unreachable")

	h.network.Mend()
	f.holder(1)
	if got := fmt.Sprint(f.Await("begin", 1).Token); got != f.row("token") {
		t.Errorf("TEND_LOCK_TOKEN is %s, and the table has %s", got, f.row("token"))
	}

	// Tokens go on growing even then.
	f.db.Query("DROP TABLE tend_locks")
	f.holder(2)

	files, _ := filepath.Glob(h.Path("state/*/state.json"))
	stored, err := os.ReadFile(files[0])
	h.Must(err)
	h.expectNoPassword(string(stored) + h.Do("status", "--json", "all") + h.Do("check") + tend.Output())

	tend.Stop()
	if owner := f.row("owner"); owner != "" {
		t.Errorf("after a shutdown the lock is still %s's", owner)
	}
}
