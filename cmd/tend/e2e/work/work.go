// Package work reads what testdata/jobs/work.pl has been through. Only tests
// import it.
package work

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

// A Bench is the site that work.pl works in.
type Bench struct {
	*tendtest.Site
	t testing.TB
}

// An Event is one thing that happened to a run.
type Event struct {
	At    time.Time
	Host  string
	Token int64
}

// New returns a site with work.pl, whose runs last until Finish. The test fails
// if two of them overlap.
func New(t testing.TB, config string) Bench {
	testenv.Need(t, "perl")
	b := Bench{tendtest.NewSite(t, config), t}
	b.Install("jobs/work.pl")
	b.Hold()
	t.Cleanup(func() {
		b.Finish()
		if b.Count("overlap") > 0 {
			t.Error("two runs overlapped")
		}
		if t.Failed() {
			t.Logf("events:\n%s", b.Read("events"))
		}
	})
	return b
}

// Hold makes runs last.
func (b Bench) Hold() { b.Write("hold", "") }

// Finish lets runs end.
func (b Bench) Finish() { b.Must(os.RemoveAll(b.Path("hold"))) }

// Events lists those of a kind: begin, term, end or overlap.
func (b Bench) Events(kind string) (events []Event) {
	for line := range strings.Lines(b.Read("events")) {
		var e Event
		var seconds float64
		if _, err := fmt.Sscanf(line, kind+" %f %s %d\n", &seconds, &e.Host, &e.Token); err == nil {
			e.At = time.UnixMicro(int64(seconds * 1e6))
			events = append(events, e)
		}
	}
	return events
}

// Count says how many events of a kind there have been.
func (b Bench) Count(kind string) int { return strings.Count(b.Read("events"), kind+" ") }

// Await returns the nth event of a kind, from 1, once it has happened.
func (b Bench) Await(kind string, n int) Event {
	b.t.Helper()
	testenv.Await(b.t, fmt.Sprint(kind, " number ", n), func() bool { return len(b.Events(kind)) >= n })
	return b.Events(kind)[n-1]
}

// Expect fails the test unless there have been just n events of a kind.
func (b Bench) Expect(kind string, n int) {
	b.t.Helper()
	if got := b.Count(kind); got != n {
		b.t.Errorf("%d events of the kind %q, want %d", got, kind, n)
	}
}

// Mentions fails the test unless text holds all the parts.
func Mentions(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// Ends fails the test unless a command gave an exit code, and printed all the parts.
func Ends(t testing.TB, r tendtest.Result, code int, parts ...string) {
	t.Helper()
	if r.Code != code {
		t.Errorf("exit code %d, want %d\n%s%s", r.Code, code, r.Stdout, r.Stderr)
	}
	Mentions(t, r.Stdout+r.Stderr, parts...)
}

// Exits waits for a process, and then does as Ends does.
func Exits(t testing.TB, p *tendtest.Process, code int, parts ...string) {
	t.Helper()
	Ends(t, tendtest.Result{Code: p.Wait(), Stdout: p.Stdout(), Stderr: p.Stderr()}, code, parts...)
}
