package fleet

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"tend/supervisor/testenv"
)

const byHand = "auto_reload = false\n"

func TestAChangeOfPolicyKeepsEveryPid(t *testing.T) {
	s := newSite(t, byHand+idle("db")+idle("app"))
	s.Run()
	before := s.pids("db", "app")
	for _, policy := range []string{
		`restart = "on-failure"`, `success_codes = [0, 3]`, `backoff.max = "1m"`, `max_restarts = 3`, `essential = true`,
		`stop_signal = "INT"`, `stop_timeout = "1m"`, `stop_scope = "tree"`, `stop_command = "true"`, `forward_signals = "USR1"`,
		`on_duplicate = "ignore"`, `depends_on = "db"`, `ready.after = "1h"`, `health.exec = "true"`, `max_memory = "1GB"`,
		`restart_on_change = "*.py"`, `on_failure = "true"`, `log = false`, `log = "app.log"`, `autostart = false`,
	} {
		s.Write("tend.toml", byHand+idle("db")+idle("app", policy))
		if got := s.Do("reload"); got != "updated in place: app\n" {
			t.Errorf("%s: reload printed %q", policy, got)
		}
		s.untouched(before)
	}

	s.Write("tend.toml", byHand+idle("db")+idle("app", "replicas = 3"))
	s.Do("reload")
	s.pids("app:1", "app:2")
	s.untouched(map[string]int{"app:0": before["app"]})
	s.Write("tend.toml", byHand+idle("db")+idle("app"))
	s.Do("reload")
	s.awaitRemoval("app:2")
	s.untouched(before)
}

func TestWhatAProcessCanSeeRestartsItAlone(t *testing.T) {
	s := newSite(t, idle("db")+idle("app", `depends_on = "db"`))
	s.Run()
	app, db := s.pids("app"), s.pids("db")["db"]
	var keys []string
	for _, key := range []string{`env.A = 1`, `dir = "state"`, `umask = "077"`, `nice = 19`, `limits.nofile = 100`, `listen = "./db.sock"`} {
		keys = append(keys, key)
		s.Write("tend.toml", idle("db", keys...)+idle("app", `depends_on = "db"`))
		db = s.AwaitReplacement("db", db)
		s.untouched(app)
	}
}

func TestWithoutAutoReloadAnEditWaitsForHUP(t *testing.T) {
	s := newSite(t, byHand+idle("a"))
	tend := s.Run()
	before := s.pids("a")
	s.Write("tend.toml", byHand+idle("a", "env.A = 1")+idle("b"))
	s.awaitStatus(`An edit is not applied yet ("tend reload" applies it): added b; restarted a`)
	s.untouched(before)

	tend.Signal(syscall.SIGHUP)
	s.pids("b")
	s.AwaitReplacement("a", before["a"])
	if edit := s.Status().Unapplied; edit != nil {
		t.Errorf("still waiting: %v", edit)
	}
}

func TestARemovalMustStandForTwoSeconds(t *testing.T) {
	s := newSite(t, idle("a")+idle("b")+idle("c"))
	tend := s.Run()
	before := s.pids("a")
	s.Write("tend.toml", idle("a")+idle("b"))
	tend.AwaitOutput("must stand for 2s")

	// A further edit starts the wait again. Load can only make it longer.
	saved := time.Now()
	s.Write("tend.toml", idle("a"))
	s.awaitRemoval("b")
	if took := time.Since(saved); took < 2*time.Second {
		t.Errorf("b was removed after %v", took)
	}
	s.awaitRemoval("c")
	s.untouched(before)
}

func TestAFileCutShortAndThenCompletedRemovesNothing(t *testing.T) {
	s := newSite(t, idle("a")+idle("b"))
	tend := s.Run()
	before := s.pids("a", "b")
	s.Write("tend.toml", idle("a"))
	tend.AwaitOutput("must stand for 2s")
	s.Write("tend.toml", idle("a")+idle("b")+idle("c", `ready.after = "2500ms"`))
	s.pids("c") // by when the removal would have been due
	s.untouched(before)
}

func TestARenamedProgramNeverRunsTwice(t *testing.T) {
	s := newSite(t, program("old", "./slow.sh"))
	s.Write("slow.sh", "#!/bin/sh\ntrap 'sleep 0.5; echo \"down $TEND_PROGRAM\" >> story; exit' TERM\necho \"up $TEND_PROGRAM\" >> story\nwhile :; do sleep 1; done\n")
	s.Run()
	s.AwaitFile("story", "up old")
	s.Write("tend.toml", program("new", "./slow.sh"))
	s.AwaitFile("story", "up new")
	s.expect(s.Read("story"), "up old\ndown old\nup new\n")
	s.awaitRemoval("old")
}

func TestARollHaltsAtTheFirstReplicaThatFails(t *testing.T) {
	s := newSite(t, idle("w", "replicas = 3"))
	s.Run()
	s.Do("start", "w") // until all have proved themselves
	rest := s.pids("w:1", "w:2")
	s.Write("tend.toml", program("w", "false", "replicas = 3"))
	s.awaitStatus("runs the old config: the roll halted at w:0")
	s.untouched(rest)

	s.Write("tend.toml", idle("w", "replicas = 3", "env.MENDED = 1"))
	s.AwaitReplacement("w:2", rest["w:2"])
	programs := s.Status().Programs
	for i, p := range programs[1:] {
		if gap := p.Since.Sub(programs[i].Since); gap < 900*time.Millisecond {
			t.Errorf("%s started %v after %s, which had yet to prove itself", p.Name, gap, programs[i].Name)
		}
	}
}

func TestRestartOnChange(t *testing.T) {
	s := newSite(t, idle("calm")+program("app", "./app.sh", `restart_on_change = ["app.sh", "src/*.py"]`))
	s.Write("app.sh", "#!/bin/sh\necho up\nexec sleep 1000\n")
	tend := s.Run()
	tend.AwaitOutput("app | up")
	calm, pid := s.pids("calm"), s.pids("app")["app"]
	for _, change := range []string{"mkdir src; echo 1 > src/a.py", "echo 2 >> src/a.py", "rm src/a.py"} {
		s.sh(change)
		pid = s.AwaitReplacement("app", pid)
	}

	s.Write("app.sh", "#!/no/such/interpreter\n")
	tend.AwaitOutput("but it is not restarted")
	s.untouched(map[string]int{"app": pid, "calm": calm["calm"]})
}

// inBackoff runs a program that has failed, and will try again in two seconds.
// tries counts its starts.
func inBackoff(t *testing.T) (s site, tries func() int) {
	s = newSite(t, byHand+timer+program("crash", "echo >> tries; exit 1", `backoff = { min = "2s", max = "2s" }`))
	s.Run()
	s.AwaitState("crash", "backoff")
	return s, func() int { return strings.Count(s.Read("tries"), "\n") }
}

// timer is a program whose start, and whose stop, outlast that backoff.
const timer = `[[program]]
name = "timer"
command = ["sh", "-c", "trap 'sleep 2.5; exit' TERM; while :; do sleep 1; done"]
autostart = false
ready.after = "2500ms"
`

func TestAStopDuringBackoffSticks(t *testing.T) {
	s, tries := inBackoff(t)
	s.Do("stop", "crash")
	before := tries()
	s.Do("start", "timer")
	if p := s.Program("crash"); p.State != "stopped" || tries() != before {
		t.Errorf("it is %s, and was tried %d more times", p.State, tries()-before)
	}
	s.Do("stop", "--now", "timer")
}

func TestARemovalDuringBackoffSticks(t *testing.T) {
	s, tries := inBackoff(t)
	s.Write("tend.toml", byHand+timer)
	s.Do("reload")
	s.awaitRemoval("crash")
	before := tries()
	s.Do("start", "timer")
	if tries() != before {
		t.Errorf("it was tried %d more times", tries()-before)
	}
	s.Do("stop", "--now", "timer")
}

func TestAShutdownDuringBackoffSticks(t *testing.T) {
	s, tries := inBackoff(t)
	s.Do("start", "timer")
	s.AwaitState("crash", "backoff")
	shutdown := s.Start(s.Command("tend", "shutdown"))
	s.AwaitState("crash", "stopped")
	before := tries()
	if code := shutdown.Wait(); code != 0 || tries() != before {
		t.Errorf("exit code %d, and it was tried %d more times", code, tries()-before)
	}
}

// The scale is that of a program that dies every 15 s under the default reset of 10 s.
func TestAProgramThatOutlivesItsBackoffButKeepsDyingFlaps(t *testing.T) {
	s := newSite(t, program("shaky", "sleep 0.6; exit 1", `backoff.reset = "400ms"`))
	s.Run()
	s.awaitStatus("shaky  flapping")
	testenv.Await(t, "a running program to count as unhealthy", func() bool {
		r := s.Tend("status", "--json")
		return r.Code == 3 && strings.Contains(r.Stdout, `"state": "running"`)
	})
}
