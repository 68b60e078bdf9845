package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tend/supervisor/config"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/postgres"
)

func TestMain(m *testing.M) { os.Exit(testenv.Isolate(m)) }

const ms = time.Millisecond

var (
	// lasting leases never run out in a test, however slow the machine.
	lasting = timing{lease: time.Hour, renew: 30 * ms, margin: time.Second, stop: time.Second, poll: 20 * ms, call: 20 * time.Second}
	// impatient is lasting for tests that need a call to time out.
	impatient = timing{lease: time.Hour, renew: 30 * ms, margin: time.Second, stop: time.Second, poll: 20 * ms, call: 500 * ms}
	brief     = timing{lease: 2000 * ms, renew: 30 * ms, margin: 200 * ms, stop: 400 * ms, poll: 20 * ms, call: 500 * ms}
)

// host is one machine's tend.
type host struct {
	*Pool
	t   *testing.T
	url config.Secret
}

func newHost(t *testing.T, name, url string, durations timing) host {
	p := NewPool()
	p.host, p.timing = name, durations
	t.Cleanup(p.Close)
	return host{p, t, config.Secret(url)}
}

func twoHosts(t *testing.T) (db *postgres.Server, a, b host) {
	t.Parallel()
	db = postgres.New(t)
	return db, newHost(t, "a", db.URL(), lasting), newHost(t, "b", db.URL(), lasting)
}

// attempt is an Acquire running in the background.
type attempt struct {
	t       *testing.T
	cancel  func()
	reasons sync.Map // to whether the database was unreachable
	done    atomic.Bool
	lease   *Lease
	err     error
	at      time.Time
}

func (h host) want(req Request) *attempt {
	ctx, cancel := context.WithCancel(h.t.Context())
	a := &attempt{t: h.t, cancel: cancel}
	req.URL = h.url
	go func() {
		a.lease, a.err = h.Acquire(ctx, req, func(reason string, unreachable bool) { a.reasons.Store(reason, unreachable) })
		a.at = time.Now()
		a.done.Store(true)
	}()
	return a
}

func (a *attempt) waits(reason string) *attempt {
	a.t.Helper()
	testenv.Await(a.t, "the reason "+reason, func() bool {
		if a.done.Load() {
			a.t.Fatalf("Acquire returned %v, want a wait: %s", a.err, reason)
		}
		unreachable, ok := a.reasons.Load(reason)
		return ok && unreachable == strings.Contains(reason, "unreachable")
	})
	return a
}

func (a *attempt) ends(want error) *attempt {
	a.t.Helper()
	testenv.Await(a.t, "Acquire to return", a.done.Load)
	if !errors.Is(a.err, want) {
		a.t.Fatalf("Acquire returned %v, want %v", a.err, want)
	}
	return a
}

func (a *attempt) granted() *Lease {
	a.t.Helper()
	return a.ends(nil).lease
}

// watched is what a lease has told its holder.
type watched struct {
	renewals, losses atomic.Int64
	reason           string
	deadline, lostAt time.Time
}

func watch(l *Lease) *watched {
	w := new(watched)
	l.Watch(func(time.Time) { w.renewals.Add(1) }, func(deadline time.Time, reason string) {
		w.deadline, w.reason, w.lostAt = deadline, reason, time.Now()
		w.losses.Add(1)
	})
	return w
}

func (w *watched) renews(t *testing.T) {
	t.Helper()
	from := w.renewals.Load()
	testenv.Await(t, "renewals", func() bool { return w.renewals.Load() > from+1 || w.losses.Load() > 0 })
	if w.losses.Load() > 0 {
		t.Fatalf("lost the lease: %s", w.reason)
	}
}

func (w *watched) isLost(t *testing.T) {
	t.Helper()
	testenv.Await(t, "the lease's loss", func() bool { return w.losses.Load() == 1 })
}

func TestDurationsKeepThePromises(t *testing.T) {
	if takeover := LeaseTime + PollInterval; takeover > 14*time.Second {
		t.Errorf("a takeover after %v leaves no second to start the program", takeover)
	}
	if outage := LeaseTime - Margin - StopTime - RenewInterval - PollInterval; outage < 3*time.Second+CallTimeout {
		t.Errorf("a lease only outlasts an outage of %v", outage)
	}
}

func TestStandbyFollowsRelease(t *testing.T) {
	_, a, b := twoHosts(t)
	req := Request{Name: `it's "web"'); DROP TABLE tend_locks; -- \ é`}
	first := a.want(req).granted()
	watch(first).renews(t)
	standby := b.want(req).waits("held by a")
	b.want(Request{Name: req.Name, Once: true}).ends(ErrHeld)
	first.Release()
	last := standby.granted()
	if last.Token <= first.Token {
		t.Errorf("token %d after %d", last.Token, first.Token)
	}
	req.Once = true
	for range 20 {
		last.Release()
		next := b.want(req).granted()
		if next.Token <= last.Token {
			t.Errorf("token %d after %d", next.Token, last.Token)
		}
		last.Release() // must not free its successor
		a.want(req).ends(ErrHeld)
		last = next
	}
}

func TestRacingHostsRunEachSlotOnce(t *testing.T) {
	db, _, _ := twoHosts(t)
	var hosts []host
	for i := range 6 {
		hosts = append(hosts, newHost(t, fmt.Sprint(i), db.URL(), lasting))
	}
	slot := time.Now().Add(-time.Hour)
	for round := range 10 { // the first also races to make the table
		slot = slot.Add(time.Minute)
		var attempts []*attempt
		for _, h := range hosts {
			attempts = append(attempts, h.want(Request{Name: "job", Slot: slot}), h.want(Request{Name: "job", Slot: slot}))
		}
		var winners []*Lease
		for _, a := range attempts {
			testenv.Await(t, "Acquire to return", a.done.Load)
			if a.err == nil {
				winners = append(winners, a.lease)
			} else {
				a.ends(ErrTaken)
			}
			a.reasons.Range(func(reason, _ any) bool { t.Errorf("waited: %s", reason); return true })
		}
		if len(winners) != 1 {
			t.Fatalf("round %d had %d winners", round, len(winners))
		}
		winners[0].Release()
		awaitFree(t, db)
	}
}

func awaitFree(t *testing.T, db *postgres.Server) {
	t.Helper()
	testenv.Await(t, "the release", func() bool { return db.Query("SELECT count(*) FROM tend_locks WHERE owner <> ''") == "0" })
}

func TestSlots(t *testing.T) {
	_, a, b := twoHosts(t)
	at := func(d time.Duration) Request {
		return Request{Name: "job", Slot: time.Date(2020, 1, 1, 0, 0, 0, 0, time.FixedZone("", 3600)).Add(d)}
	}
	run := a.want(at(0)).granted()
	b.want(at(0)).ends(ErrTaken)
	if err := b.want(at(time.Minute)).ends(ErrHeld).err; err.Error() != "the lock is held by a" {
		t.Error(err)
	}
	run.Release()
	a.want(at(0)).ends(ErrTaken)
	a.want(at(-time.Minute)).ends(ErrTaken)
	b.want(Request{Name: "job"}).granted().Release() // a run by hand leaves the slots alone
	b.want(at(0)).ends(ErrTaken)

	b.want(Request{Name: "job", Slot: time.Now().Add(time.Hour)}).waits("the database's clock has not reached the scheduled time")
	slot := time.Now().Add(200 * ms)
	if got := b.want(Request{Name: "job", Slot: slot}).ends(nil).at; got.Before(slot) {
		t.Errorf("granted %v early", slot.Sub(got))
	}
}

func TestEveryCountsFromTheLastEndOnAnyHost(t *testing.T) {
	_, a, b := twoHosts(t)
	run := a.want(Request{Name: "loop", Every: time.Hour}).granted()
	next := b.want(Request{Name: "loop", Every: 300 * ms}).waits("held by a")
	ended := time.Now()
	run.Release()
	if pause := next.ends(nil).at.Sub(ended); pause < 300*ms {
		t.Errorf("paused only %v", pause)
	}
	next.lease.Release()
	a.want(Request{Name: "loop", Every: time.Hour}).waits("pausing after a run on b")
	a.want(Request{Name: "loop", Every: time.Hour, Once: true}).ends(ErrTaken)
}

func TestResume(t *testing.T) {
	db, a, b := twoHosts(t)
	old := a.want(Request{Name: "web"}).granted()
	a.Close()
	a.want(Request{Name: "web"}).ends(ErrClosed)
	standby := b.want(Request{Name: "web"}).waits("held by a")

	a = newHost(t, "a", db.URL(), lasting)
	resumed := a.want(Request{Name: "web", Token: old.Token}).granted()
	if resumed.Token != old.Token {
		t.Errorf("token %d, want %d", resumed.Token, old.Token)
	}
	watch(resumed).renews(t)
	resumed.Release()
	a.Close() // waits for the release
	standby.granted()

	a = newHost(t, "a", db.URL(), lasting)
	a.want(Request{Name: "web", Token: old.Token}).ends(ErrTaken)
	a.want(Request{Name: "unknown", Token: old.Token}).ends(ErrTaken)
}

func TestHolderGivesUpBeforeStandbyStarts(t *testing.T) {
	db, _, b := twoHosts(t)
	for name, fault := range map[string]func(*postgres.Proxy){"reset": (*postgres.Proxy).Reset, "cut": (*postgres.Proxy).Cut} {
		proxy := db.Proxy()
		lease := newHost(t, "a", proxy.URL(), brief).want(Request{Name: name}).granted()
		held := watch(lease)
		standby := b.want(Request{Name: name}).waits("held by a")
		fault(proxy)
		standby.granted()
		held.isLost(t)
		if gap := standby.at.Sub(held.deadline); gap < brief.margin {
			t.Errorf("%s: the standby started %v after the holder's deadline", name, gap)
		}
		if !strings.HasPrefix(held.reason, "the database is unreachable: ") {
			t.Errorf("%s: lost because %s", name, held.reason)
		}
		watch(lease).isLost(t) // a late watcher hears of it too
	}
}

func TestLeaseOutlastsOutages(t *testing.T) {
	db, _, b := twoHosts(t)
	proxy := db.Proxy()
	a := newHost(t, "a", proxy.URL(), impatient)
	held := watch(a.want(Request{Name: "web"}).granted())
	for i, outage := range []struct {
		begin, end func()
		reason     string
	}{
		{proxy.Reset, proxy.Mend, "connection reset by peer"},
		{proxy.Cut, proxy.Mend, "no answer in time"},
		{db.Stop, db.Start, "connection reset by peer"},
		{db.Crash, db.Start, "connection reset by peer"},
	} {
		outage.begin()
		job := a.want(Request{Name: fmt.Sprint(i), Slot: time.Now()}).waits("the database is unreachable: " + outage.reason)
		a.want(Request{Name: "solo", Once: true}).ends(ErrUnreachable)
		outage.end()
		job.granted()
		held.renews(t)
		b.want(Request{Name: "web", Once: true}).ends(ErrHeld)
	}
}

func TestGrantWhoseAnswerIsLost(t *testing.T) {
	db, _, b := twoHosts(t)
	b.want(Request{Name: "job"}).granted().Release()
	awaitFree(t, db)

	proxy := db.Proxy()
	a := newHost(t, "a", proxy.URL(), impatient)
	proxy.LoseAnswer("SKIP LOCKED")
	a.want(Request{Name: "job", Slot: time.Now().Add(-time.Minute)}).granted().Release()
	awaitFree(t, db)

	// Here the caller gives up before it learns of the grant. Nothing is tried
	// twice, so a call has time enough for a login on a busy machine.
	a.Close()
	a = newHost(t, "a", proxy.URL(), timing{lease: time.Hour, renew: time.Hour, poll: time.Hour, call: 10 * time.Second})
	proxy.LoseAnswer("SKIP LOCKED")
	unaware := a.want(Request{Name: "job"}).waits("the database is unreachable: no answer in time")
	testenv.Await(t, "the grant", func() bool { return db.Query("SELECT count(*) FROM tend_locks WHERE owner <> ''") == "1" })
	unaware.cancel()
	unaware.ends(context.Canceled)
	b.want(Request{Name: "job"}).granted()
}

func TestOnceOutlastsOneLostAnswer(t *testing.T) {
	db, _, _ := twoHosts(t)
	proxy := db.Proxy()
	proxy.LoseAnswer("solo")
	newHost(t, "a", proxy.URL(), lasting).want(Request{Name: "solo", Once: true}).granted()
}

func TestDroppedTable(t *testing.T) {
	db, a, b := twoHosts(t)
	lease := a.want(Request{Name: "web"}).granted()
	held := watch(lease)
	db.Query("DROP TABLE tend_locks")
	held.isLost(t)
	if held.deadline.After(held.lostAt) {
		t.Error("the holder was given time, though another may have started")
	}
	if next := b.want(Request{Name: "web"}).granted(); next.Token <= lease.Token {
		t.Errorf("token %d after %d", next.Token, lease.Token)
	}
}

func TestManyLocksShareOneConnection(t *testing.T) {
	db, a, _ := twoHosts(t)
	var attempts []*attempt
	for i := range 1000 {
		attempts = append(attempts, a.want(Request{Name: fmt.Sprint(i)}))
	}
	for _, attempt := range attempts {
		attempt.granted()
	}
	watch(attempts[999].lease).renews(t)
	const connections = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'tend'"
	if n := db.Query(connections); n != "1" {
		t.Errorf("%s connections", n)
	}
	for _, attempt := range attempts {
		attempt.lease.Release()
	}
	awaitFree(t, db)
	testenv.Await(t, "the idle connection to close", func() bool { return db.Query(connections) == "0" })
}

func TestErrorsQuoteNoPartOfTheURL(t *testing.T) {
	db, a, _ := twoHosts(t)
	db.Query("CREATE ROLE guest LOGIN PASSWORD '" + postgres.Password + "'; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	edit := func(from, to string) string { return strings.Replace(db.URL(), from, to, 1) }
	for url, want := range map[string]string{
		edit("tend:", "tend:x"):      "the login was refused (check the user, the password and pg_hba.conf)",
		edit("/postgres?", "/pass?"): "the server has no database of that name",
		edit("tend:", "guest:"):      "cannot create the table tend_locks: permission denied for schema public",
		edit("disable", "secret"):    "its URL is malformed, or names a file that can't be read",
		edit("disable", "require"):   "the server does not answer as the URL expects (check its port, sslmode and target_session_attrs)",
	} {
		err := newHost(t, "a", url, lasting).want(Request{Name: "web", Once: true}).ends(ErrUnreachable).err
		if err.Error() != "the database is unreachable: "+want {
			t.Errorf("got %q, want %q", err, want)
		}
	}
	if _, err := a.Acquire(t.Context(), Request{URL: a.url, Name: "a\x00b"}, nil); err == nil {
		t.Error("a name that would fail every lock's statement was accepted")
	}
}
