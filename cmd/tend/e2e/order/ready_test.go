package order

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"tend/cmd/tend/e2e/work"
	"tend/supervisor/control"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

// pair is a config in which client depends on server.
func pair(command string, keys ...string) string {
	return fmt.Sprintf(`
[[program]]
name = "client"
command = "sleep 2000"
depends_on = "server"

[[program]]
name = "server"
command = %q
%s
`, command, strings.Join(keys, "\n"))
}

// onceGo is a command that does something once the file "go" exists.
func onceGo(command string) string {
	return "until [ -e go ]; do sleep 0.05; done; " + command + "; exec sleep 1000"
}

func TestADependentWaitsForEachKindOfReadiness(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	for _, c := range []struct{ needs, command, ready, why string }{
		{"perl", "./late.pl " + address, "tcp = '" + address + "'", "connection refused"},
		{"perl", "./late.pl late.sock", "unix = 'late.sock'", "no such file"},
		{"sh", "sleep 1000", `exec = 'kill -0 $TEND_PID && cat go'`, "cat: go: No such file"},
		{"sh", "echo not listening; " + onceGo("echo listening on 80 >&2"), `log = '^listening on \d+'` + "\nlog = false", "no line of its output has matched"},
		{"systemd-notify", onceGo("systemd-notify --ready"), "notify = true", "has not sent READY=1"},
	} {
		t.Run(strings.Fields(c.ready)[0], func(t *testing.T) {
			testenv.Need(t, c.needs)
			s := tendtest.NewSite(t, pair(c.command, "ready."+c.ready))
			s.Install("order/late.pl")
			expectWaitUntilGo(t, s, c.why)
		})
	}
}

func expectWaitUntilGo(t *testing.T, s *tendtest.Site, why string) {
	t.Helper()
	s.Run()
	work.AwaitReason(s, "server", why)
	work.Ends(t, s.Tend("status"), 3, "starting", "waits for server, which is not ready yet")
	s.Write("go", "")
	s.AwaitState("client", "running")
	if p := s.Program("server"); p.State != "running" || p.Reason != "" {
		t.Errorf("once ready: %+v", p)
	}
}

func TestAnHTTPProbeWaitsForSuccessAndIgnoresProxies(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, "")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := os.Stat(s.Path("go")); err != nil || r.URL.Path != "/health" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	proxy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the proxy was used") }))
	defer proxy.Close()
	s.Env = append(s.Env, "http_proxy="+proxy.URL, "HTTP_PROXY="+proxy.URL, "ALL_PROXY="+proxy.URL)
	// 0.0.0.0 is this host too, but unlike 127.0.0.1 is not exempt from proxies.
	s.Write("tend.toml", pair("sleep 1000", "ready.http = '"+strings.Replace(server.URL, "127.0.0.1", "0.0.0.0", 1)+"/health'"))
	expectWaitUntilGo(t, s, "HTTP 503")
}

func TestReadyAfterCountsFromTheStart(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, pair("sleep 1000", "ready.after = '500ms'"))
	s.Run()
	if gap := s.AwaitState("client", "running").Since.Sub(s.Program("server").Since); gap < 500*time.Millisecond {
		t.Errorf("the client started %v after the server", gap)
	}
}

func TestPastItsTimeoutReadinessIsReportedAndStillAwaited(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, pair("sleep 1000", "autostart = false", "ready = { exec = 'test -e go', timeout = '200ms' }"))
	tend := s.Run()
	work.Ends(t, s.Tend("start", "server"), 1, "not ready within 200ms")
	tend.AwaitOutput("not ready within 200ms; still checking")
	pid := s.Program("server").PID

	s.Write("go", "")
	s.AwaitState("client", "running")
	if now := s.Program("server").PID; now != pid {
		t.Errorf("the server was pid %d and is %d", pid, now)
	}
}

func TestEachRunHasToBecomeReadyAnew(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "systemd-notify")
	for _, ready := range []string{"log = 'up'", "notify = true"} {
		s := tendtest.NewSite(t, pair(onceGo("rm go; echo up; systemd-notify --ready --status=serving"), "ready."+ready))
		s.Write("go", "")
		s.Run()
		s.AwaitState("server", "running")
		if strings.HasPrefix(ready, "notify") {
			work.Mentions(t, s.Do("status", "server"), "says", "serving\n")
		}

		restart := s.Start(s.Command("tend", "restart", "server"))
		s.AwaitState("server", "starting")
		if restart.Ended() {
			t.Errorf("with ready.%s, restart returned early: %s", ready, restart.Output())
		}
		s.Write("go", "")
		work.Exits(t, restart, 0)
	}
}

// gunicorn is a config for app.py, on a socket that tend holds.
func gunicorn(address string, keys ...string) string {
	return fmt.Sprintf(`
[[program]]
name = "web"
command = "gunicorn --preload app:app"
listen = %q
ready.notify = true
%s
`, address, strings.Join(keys, "\n"))
}

func serve(t *testing.T, config string) (work.Bench, *tendtest.Process) {
	testenv.Need(t, "gunicorn")
	b := work.New(t, config)
	b.Install("order/app.py")
	tend := b.Run()
	b.Do("start", "web")
	return b, tend
}

func awaitRestart(s *tendtest.Site, name string) control.Program {
	return s.AwaitProgram(name, "to be back", func(p control.Program) bool { return p.State == "running" && p.Restarts > 0 })
}

func TestAHungServerIsRestartedGracefully(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	b, tend := serve(t, gunicorn(address))
	var request sync.WaitGroup
	request.Go(func() { expectAnswer(t, address, "/slow", "1") }) // its only worker is stuck on this
	b.AwaitFile("events", "working")
	b.Write("tend.toml", gunicorn(address, "health = { http = 'http://"+address+"/', interval = '100ms', timeout = '1s', failures = 2 }"))

	const why = "the health check failed 2 times in a row: timed out after 1s"
	tend.AwaitOutput(why + "; stopping with SIGTERM")
	work.AwaitReason(b.Site, "web", why)
	b.Finish()
	request.Wait()
	work.Mentions(t, awaitRestart(b.Site, "web").Reason, why)
	expectAnswer(t, address, "/", "1")
}

func TestALeakingServerIsRestartedGracefully(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	b, tend := serve(t, gunicorn(address, "max_memory = '90MB'"))
	expectAnswer(t, address, "/leak", "1") // in a worker, not in the main process

	const why = "over its max_memory of 90MB"
	work.Mentions(t, awaitRestart(b.Site, "web").Reason, why)
	work.Mentions(t, tend.Output(), why+"; stopping with SIGTERM", "Shutting down: Master")
	expectAnswer(t, address, "/", "1")
}

func TestMemoryThatProcessesShareCountsOnce(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "perl")
	s := tendtest.NewSite(t, `
[[program]]
name = "sharing"
command = ["perl", "-e", 'vec($x, 30 << 20, 8) = 1; fork; fork; fork; warn "up"; sleep']
ready.log = "up"
max_memory = "90MB"

[[program]]
name = "greedy"
command = "sleep 1000"
depends_on = "sharing"
max_memory = "1KB"
`)
	s.Run()
	s.AwaitProgram("greedy", "to be measured twice", func(p control.Program) bool { return p.Restarts >= 2 })
	if p := s.Program("sharing"); p.Restarts > 0 {
		t.Errorf("%+v", p)
	}
}

func TestOnlyFailuresInARowRestart(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, pair("sleep 1000",
		"health = { exec = 'echo >> checks; [ $(($(wc -l < checks) % 3)) = 0 ]', interval = '20ms', timeout = '1m' }"))
	tend := s.Run()
	testenv.Await(t, "ten checks", func() bool { return len(s.Read("checks")) >= 10 })
	expectLog(t, tend, "the health check fails: exit code 1", "the health check passes again")
	if p := s.Program("server"); p.Restarts > 0 {
		t.Errorf("%+v", p)
	}
}

func TestHealthChecksOfSocketsBeginAtReadiness(t *testing.T) {
	t.Parallel()
	for _, check := range []string{"tcp = '" + freeAddress(t) + "'", "unix = 'none.sock'"} {
		s := tendtest.NewSite(t, pair("sleep 1000", "ready.after = '500ms'", "restart = 'never'", "max_restarts = 0",
			"health = { "+check+", interval = '10ms', failures = 1 }"))
		tend := s.Run()
		s.AwaitState("server", "failed")
		expectLog(t, tend, "server: ready", "the health check failed once")
	}
}

func TestAProbeNeverOverlapsItselfOrOutlivesItsTimeout(t *testing.T) {
	t.Parallel()
	b := work.New(t, pair("sleep 1000", "env.DEAF = 1",
		"health = { exec = 'setsid ./work.pl; exit', interval = '10ms', timeout = '300ms', failures = 1000 }"))
	b.Run()
	b.Await("begin", 4)
	work.AwaitReason(b.Site, "server", "the health check fails: timed out after 300ms")
	b.Expect("end", 0)
}
