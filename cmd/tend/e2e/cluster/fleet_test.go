package cluster

import (
	"fmt"
	"os"
	"path"
	"strings"
	"syscall"
	"testing"

	"tend/cmd/tend/e2e/work"
	"tend/proctable"
	"tend/supervisor/cluster"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/postgres"
	"tend/supervisor/testenv/tendtest"
)

func TestMain(m *testing.M) { work.Main(m, 16) }

// A fleet is hosts that all want to run one program, called name. Its copies
// work on one Bench, which fails the test if two ever do at once.
type fleet struct {
	work.Bench
	t     *testing.T
	db    *postgres.Server
	name  string
	keys  string
	hosts map[string]*host
}

// A host has its own folder, and its own way to the database.
type host struct {
	*tendtest.Site
	t       *testing.T
	network *postgres.Proxy
	process *tendtest.Process
}

func newFleet(t *testing.T, db *postgres.Server, keys ...string) *fleet {
	f := &fleet{work.New(t, ""), t, db, path.Base(t.Name()), strings.Join(keys, "\n"), map[string]*host{}}
	t.Cleanup(func() {
		var last int64
		for _, e := range f.Events("begin") {
			if e.Token <= last {
				t.Errorf("the token %d came after %d", e.Token, last)
			}
			last = e.Token
		}
	})
	return f
}

// add makes a host, and starts nothing on it.
func (f *fleet) add(name string) *host {
	h := &host{t: f.t, network: f.db.Proxy()}
	h.Site = tendtest.NewSite(f.t, fmt.Sprintf(`
[[program]]
name = "bystander"
command = "sleep 1000"

[[program]]
name = %q
command = "./work.pl"
cluster_lock = %q
%s
`, f.name, h.network.URL(), f.keys))
	h.Env = append(h.Env, "SHARED="+f.Dir, "HOST="+name)
	h.Install("jobs/work.pl")
	f.hosts[name] = h
	return h
}

// What a host's PID namespace is started with.
var (
	asPID1    = []string{"tend", "run"}
	underInit = []string{"sh", "-c", "tend run; sleep 1000; exit"}
)

// boot starts three hosts, each in a PID namespace of its own.
func (f *fleet) boot(init []string) {
	for _, name := range []string{"a", "b", "c"} {
		h := f.add(name)
		h.process = h.Start(h.Contained(init...))
		f.t.Cleanup(func() {
			h.process.Signal(syscall.SIGKILL)
			h.expectNoPassword(h.process.Output())
		})
	}
	for _, h := range f.hosts {
		h.AwaitState("bystander", "running")
	}
}

// holder returns the host of the service's nth copy, once the others stand by.
func (f *fleet) holder(n int) *host {
	f.t.Helper()
	holder := f.hosts[f.Await("begin", n).Host]
	holder.AwaitState(f.name, "running")
	for _, h := range f.hosts {
		if h != holder {
			work.AwaitReason(h.Site, f.name, "held by")
		}
	}
	return holder
}

// row returns an expression's value for the program's row of tend_locks.
func (f *fleet) row(expression string) string {
	return f.db.Query(fmt.Sprintf("SELECT %s FROM tend_locks WHERE name = '%s'", expression, f.name))
}

func (f *fleet) awaitRenewal() {
	f.t.Helper()
	before := f.row("expires")
	f.row(fmt.Sprintf("pg_sleep_until(expires - interval '%v')", cluster.LeaseTime-cluster.RenewInterval)) // as each look costs a login
	testenv.Await(f.t, "a renewal", func() bool { return f.row("expires") != before })
}

// outlastLease returns once the lease, as it stands, would have run out.
func (f *fleet) outlastLease() {
	end := f.row("expires")
	f.db.Query("SELECT pg_sleep_until('" + end + "')")
}

// find returns the host's process whose arguments begin so.
func (h *host) find(args ...string) (found proctable.Process) {
	h.t.Helper()
	testenv.Await(h.t, fmt.Sprint("the process ", args), func() bool {
		for _, found = range h.Processes() {
			line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", found.PID))
			if strings.HasPrefix(string(line), strings.Join(args, "\x00")) {
				return true
			}
		}
		return false
	})
	return found
}

func (h *host) signalTend(sig syscall.Signal) { h.Must(h.find("tend", "run").Signal(sig)) }

func (h *host) expectNoPassword(text string) {
	h.t.Helper()
	if strings.Contains(text, postgres.Password) {
		h.t.Errorf("the password shows in:\n%s", text)
	}
}

// onOneDatabase runs stories side by side, each with a lock of its own name.
func onOneDatabase(t *testing.T, stories map[string]func(*testing.T, *postgres.Server)) {
	t.Parallel()
	db := postgres.New(t)
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(t, db)
		})
	}
}
