package stopping

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

// sameAs runs a test with tend, and with the command lines that it stands in for.
func sameAs(t *testing.T, inits []string, test func(t *testing.T, s site, start starter)) {
	t.Parallel()
	for _, line := range inits {
		t.Run(line, func(t *testing.T) {
			s := newSite(t, "not a config")
			for _, name := range []string{"tini", "dumb-init"} {
				if strings.Contains(line, name) {
					testenv.Need(t, name)
				}
			}
			test(t, s, func(args ...string) *tendtest.Process {
				return s.start("env", append(strings.Fields(line), args...)...)
			})
		})
	}
}

type starter = func(args ...string) *tendtest.Process

func TestInitExitsWithTheCommandsCode(t *testing.T) {
	sameAs(t, []string{"tend --", "tini -s --", "dumb-init --"}, func(t *testing.T, _ site, start starter) {
		exits(t, start("true"), 0)
		exits(t, start("sh", "-c", "exit 42"), 42)
		exits(t, start("sh", "-c", "kill -KILL $$"), 137)
	})
}

func TestInitTellsNotFoundFromNotExecutable(t *testing.T) {
	sameAs(t, []string{"tend --", "tini -s --"}, func(t *testing.T, _ site, start starter) {
		for command, code := range map[string]int{"no-such-command": 127, "./absent": 127, "": 127, "./tend.toml": 126, "/tmp": 126} {
			p := start(command)
			equal(t, "the exit code for "+command, p.Wait(), code)
			says(t, p.Stderr(), command)
		}
	})
}

func TestInitLeavesArgumentsAndOutputUntouched(t *testing.T) {
	sameAs(t, []string{"tend --", "tend -s", "tend -c --", "tini -s --", "dumb-init -c --"}, func(t *testing.T, _ site, start starter) {
		p := start("/bin/sh", "-c", `printf '%s\0' "$@"; printf oops >&2`, "sh", "status", "--help", "--", "-c", "")
		exits(t, p, 0)
		equal(t, "stdout", p.Stdout(), "status\x00--help\x00--\x00-c\x00\x00")
		equal(t, "stderr", p.Stderr(), "oops")
	})
}

func TestInitHandsOnStdinAndOtherDescriptors(t *testing.T) {
	s := newSite(t, "")
	p := s.start("sh", "-c", "echo hello | tend -- sh -c 'cat >&7' 7>&1")
	exits(t, p, 0)
	equal(t, "the output", p.Output(), "hello\n")
}

func TestInitsCommandStartsWithNoSignalIgnoredOrBlocked(t *testing.T) {
	s := newSite(t, "")
	p := s.start("env", append(hostile, "tend", "--", "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")...)
	exits(t, p, 0)
	equal(t, "the output", p.Output(), noSignalsSet)
}

func TestInitPassesSignalsToTheCommandAlone(t *testing.T) {
	inits := []string{"tend --", "tini -s --", "tend --single-child --", "dumb-init --single-child --", "TINI_KILL_PROCESS_GROUP=1 tend -c --"}
	sameAs(t, inits, func(t *testing.T, s site, start starter) {
		p := start("./listener.pl", "main", "stubborn", "./listener.pl", "child")
		s.listener("main")
		names := []string{"HUP", "INT", "QUIT", "USR1", "USR2", "TERM", "WINCH"}
		for i, sig := range []syscall.Signal{1, 2, 3, 10, 12, 15, 28} {
			p.Signal(sig)
			s.awaitHeard("main", names[i])
		}
		s.untouched("child")
		s.release("child")
		s.release("main")
		exits(t, p, 0)
		s.heard("main", names...)
	})
}

func TestInitPassesRealTimeSignals(t *testing.T) {
	sameAs(t, []string{"tend --", "tini -s --", "dumb-init --"}, func(t *testing.T, s site, start starter) {
		p := start("./listener.pl", "main")
		s.listener("main")
		p.Signal(37)
		exits(t, p, 128+37)
	})
}

func TestInitSignalsTheWholeGroupOnce(t *testing.T) {
	inits := []string{"tend -g --", "tend -sg --", "TINI_KILL_PROCESS_GROUP=1 tend --", "tini -sg --", "dumb-init --"}
	sameAs(t, inits, func(t *testing.T, s site, start starter) {
		p := start("./listener.pl", "main", "stubborn", "./listener.pl", "child")
		s.listener("main")
		s.listener("child")
		p.Signal(syscall.SIGTERM)
		s.awaitHeard("child", "TERM")
		s.awaitHeard("main", "TERM")
		s.release("main")
		exits(t, p, 0)
		s.heard("main", "TERM")
	})
}

func TestInitMapsExpectedCodesToZero(t *testing.T) {
	sameAs(t, []string{"tend -e 143 -e 3 --", "tini -s -e 143 -e 3 --"}, func(t *testing.T, _ site, start starter) {
		exits(t, start("sh", "-c", "kill $$"), 0)
		exits(t, start("sh", "-c", "exit 3"), 0)
		exits(t, start("sh", "-c", "exit 4"), 4)
	})
}

func TestInitRewritesAndDropsSignals(t *testing.T) {
	inits := []string{"tend --rewrite 15:3 -r 1:0 --", "tend -r TERM:QUIT -r sighup:0 --", "dumb-init --rewrite 15:3 -r 1:0 --"}
	sameAs(t, inits, func(t *testing.T, s site, start starter) {
		p := start("./listener.pl", "main")
		s.listener("main")
		p.Signal(syscall.SIGHUP)
		stops(t, p, 0)
		s.heard("main", "QUIT")
	})
}

func TestInitHearsOfItsParentsDeath(t *testing.T) {
	t.Parallel()
	for _, init := range []string{"tend", "tini"} {
		t.Run(init, func(t *testing.T) {
			s := newSite(t, "")
			testenv.Need(t, "tini")
			parent := s.start("sh", "-c", init+" -s -p SIGUSR1 -- ./listener.pl main; true")
			s.listener("main")
			parent.Signal(syscall.SIGKILL)
			s.awaitHeard("main", "USR1")
		})
	}
}

func TestInitSpeaksWhenAsked(t *testing.T) {
	inits := []string{"tend -v --", "tend -vvv --", "TINI_VERBOSITY=2 tend --", "tini -sv --", "dumb-init -v --"}
	sameAs(t, inits, func(t *testing.T, _ site, start starter) {
		p := start("true")
		exits(t, p, 0)
		says(t, strings.ToLower(p.Output()), "pid")
	})
}

func TestInitReapsOrphansAndCanSaySo(t *testing.T) {
	sameAs(t, []string{"TINI_SUBREAPER=1 tend -w --", "TINI_SUBREAPER=1 tini -w --"}, func(t *testing.T, s site, start starter) {
		p := start("sh", "-c", "(./listener.pl orphan &); exec ./listener.pl main")
		s.listener("main")
		orphan := s.listener("orphan")
		s.release("orphan")
		testenv.Await(t, "the warning", func() bool { return strings.Contains(p.Stderr(), fmt.Sprint(orphan.PID)) })
		stops(t, p, 0)
	})
}

func TestInitStopsWhatIsLeftAndWaitsForIt(t *testing.T) {
	s := newSite(t, "")
	tend := s.start("tend", "--", "sh", "-c", "setsid --fork ./listener.pl left stubborn; ./listener.pl main; exit 3")
	s.listener("left")
	s.release("main")

	s.awaitHeard("left", "TERM")
	equal(t, "whether tend has ended", tend.Ended(), false)
	s.release("left")
	exits(t, tend, 3)
}

func TestIntKillsWhatInitIsWaitingFor(t *testing.T) {
	s := newSite(t, "")
	tend := s.start("tend", "--stop-timeout", "1h", "--", "./listener.pl", "main", "polite", "./listener.pl", "left", "stubborn")
	s.listener("left")
	s.release("main")
	s.awaitHeard("left", "TERM")

	tend.Signal(syscall.SIGINT)
	exits(t, tend, 0)
	s.gone("left")
}

func TestWorkerBehindAWrapperHearsInitsSignal(t *testing.T) {
	inits := []string{"tend -r TERM:USR1 --", "tend -r TERM:USR1 --stop-timeout 1h --", "tend -g -r TERM:USR1 --"}
	sameAs(t, inits, func(t *testing.T, s site, start starter) {
		tend := start("sh", "-c", "./listener.pl worker; true")
		s.listener("worker")
		stops(t, tend, 128+int(syscall.SIGUSR1))
		s.heard("worker", "USR1")
	})
}

func TestTermStillReachesAWorkerWhoseWrapperDiedOfHangUp(t *testing.T) {
	s := newSite(t, "")
	tend := s.start("tend", "--", "sh", "-c", "./listener.pl worker stubborn; true")
	s.listener("worker")
	tend.Signal(syscall.SIGHUP)
	s.awaitHeard("worker", "HUP")

	tend.Signal(syscall.SIGTERM)
	s.awaitHeard("worker", "TERM")
	s.release("worker")
	exits(t, tend, 129)
}

func TestInitKillsAtItsStopTimeout(t *testing.T) {
	s := newSite(t, "")
	tend := s.start("tend", "--stop-timeout", "2s", "--", "./listener.pl", "main", "stubborn", "./listener.pl", "child", "stubborn")
	s.listener("main")
	s.listener("child")

	stops(t, tend, 137)
	s.heard("main", "TERM")
	s.gone("child")
	says(t, tend.Stderr(), "time is nearly up")
}

func TestCommandAfterRunStartsWhenAllAreReadyAndItsEndEndsThem(t *testing.T) {
	s := newSite(t, program("db", "./listener.pl db", `ready.exec = "test -e accepting"`))
	cmd := s.Command("tend", "run", "--", "sh", "-c", "cat - accepting; exit 3")
	cmd.Stdin = strings.NewReader("from stdin, ")
	tend := s.Start(cmd)
	s.listener("db")
	s.Write("accepting", "then ready")

	exits(t, tend, 3)
	equal(t, "the output", tend.Stdout(), "from stdin, then ready")
	s.heard("db", "TERM")
}

func TestCommandAfterRunGetsTheSignalsAndKeepsItsPrograms(t *testing.T) {
	s := newSite(t, program("db", "./listener.pl db"))
	tend := s.supervise("--", "./listener.pl", "main", "stubborn")
	s.listener("main")
	tend.AwaitOutput("listener.pl: started")

	tend.Signal(syscall.SIGUSR1)
	s.awaitHeard("main", "USR1")
	tend.Signal(syscall.SIGTERM)
	s.awaitHeard("main", "TERM")
	s.untouched("db")
	s.release("main")
	exits(t, tend, 0)
	s.heard("db", "TERM")
}

func TestCommandAfterRunSurvivesAReload(t *testing.T) {
	s := newSite(t, program("db", "./listener.pl db"))
	s.Run("--", "./listener.pl", "main")
	s.listener("main")
	s.Write("tend.toml", program("cache", "./listener.pl cache"))

	s.Do("reload")
	s.listener("cache")
	s.untouched("main")
}

func TestCommandAfterRunThatCannotStart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config, command, why string
		code                 int
	}{
		"missing":         {program("db", "./listener.pl db"), "no-such-command", "command not found", 127},
		"after a failure": {program("migrate", "exit 5", "oneshot = true"), "true", "migrate has failed", 5},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.config)
			tend := s.supervise("--", c.command)
			exits(t, tend, c.code)
			says(t, tend.Stderr(), c.why)
			equal(t, "the number of starts", s.starts("db"), 0)
		})
	}
}

func TestTermBeforeTheCommandHasStartedShutsDown(t *testing.T) {
	s := newSite(t, program("db", "./listener.pl db", `ready.log = "never said"`))
	tend := s.supervise("--", "./listener.pl", "main")
	s.listener("db")

	stops(t, tend, 0)
	equal(t, "the number of starts", s.starts("main"), 0)
}
