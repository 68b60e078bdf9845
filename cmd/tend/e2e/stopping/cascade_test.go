package stopping

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

func TestPythonWorkerFinishesItsUnitOfWork(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "python3", "bash")
	for name, command := range map[string]string{
		"directly":             "python3 worker.py",
		"behind a wrapper":     "./wrapper.sh",
		"heading a pipeline":   "python3 worker.py | cat | cat",
		"in a wrapped one too": "bash -c 'python3 worker.py | cat; true'",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, program("worker", command, `stop_signal = "SIGUSR1"`))
			s.Install("stopping/worker.py")
			s.Write("wrapper.sh", "#!/bin/bash\npython3 worker.py\necho after\n")
			tend := s.supervise()
			s.listener("unit")

			tend.Signal(syscall.SIGTERM)
			tend.AwaitOutput("asked to stop")
			s.untouched("unit")
			s.release("unit")

			exits(t, tend, 0)
			equal(t, "the output", tend.Stdout(), "worker | asked to stop\nworker | unit ended with 0\nworker | worker done\n")
			s.heard("unit")
		})
	}
}

func TestRubyConsumerDrainsItsQueue(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "ruby")
	var want strings.Builder
	for n := range 500 {
		fmt.Fprintln(&want, "consumer | drained", n+1)
	}
	for _, script := range []string{"trap.rb", "rescue.rb"} {
		t.Run(script, func(t *testing.T) {
			s := newSite(t, program("consumer", "ruby "+script))
			s.Install("stopping/" + script)
			tend := s.supervise()
			tend.AwaitOutput("consuming")

			stops(t, tend, 0)
			equal(t, "the output", tend.Stdout(), want.String()+"consumer | last words\n")
			says(t, tend.Stderr(), "consumer: stopping with SIGTERM, waiting up to 30s", "consumer: stopped after")
		})
	}
}

func TestStopTimeoutEndsOneWholeTreeAndNoOther(t *testing.T) {
	s := newSite(t, program("deaf", "./listener.pl deaf stubborn setsid --fork ./listener.pl grandchild stubborn", `stop_timeout = "3s"`)+
		program("other", "./listener.pl other polite setsid --fork ./listener.pl escaped"))
	tend := s.Run()
	for _, name := range []string{"deaf", "grandchild", "other", "escaped"} {
		s.listener(name)
	}

	s.Tend("stop", "deaf")
	s.gone("deaf")
	s.gone("grandchild")
	s.heard("deaf", "TERM")
	s.untouched("other")
	s.untouched("escaped")

	stops(t, tend, 0)
	s.heard("escaped", "TERM")
	says(t, tend.Stderr(), "deaf: time is nearly up", "deaf: it has not stopped within 3s; sending SIGKILL", "deaf: killed after")
}

func TestOrphansAreKnownHoweverTheyHide(t *testing.T) {
	t.Parallel()
	for name, escape := range map[string]string{
		"a new session":     "setsid --fork ./listener.pl orphan",
		"a double fork":     "(./listener.pl orphan &)",
		"no environment":    "env -i setsid --fork ./listener.pl orphan </dev/null >/dev/null 2>&1",
		"a rewritten title": `setsid --fork perl -e '$0 = "daemon"; do "./listener.pl"' orphan >/dev/null 2>&1`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, program("parent", escape+"; exec ./listener.pl parent"))
			s.Run()
			s.listener("parent")
			s.listener("orphan")

			s.Do("stop", "parent")
			s.gone("orphan")
			s.heard("orphan", "TERM")
		})
	}
}

func TestOrphanThatCannotBePlacedIsLoggedAndStoppedAtShutdown(t *testing.T) {
	testenv.Need(t, "prlimit")
	s := newSite(t, program("parent", "prlimit --locks=unlimited setsid --fork ./listener.pl stray; exec ./listener.pl parent"))
	tend := s.Run()
	s.listener("parent")
	stray := s.listener("stray")

	s.Do("stop", "parent")
	tend.AwaitOutput(fmt.Sprintf("can't tell whose orphan listener.pl (pid %d) is", stray.PID))
	s.untouched("stray")

	stops(t, tend, 0)
	s.heard("stray", "TERM")
}

func TestOrphanIsKnownByItsSessionWhereItCannotBeTagged(t *testing.T) {
	testenv.Need(t, "prlimit")
	s := newSite(t, program("parent", "(./listener.pl orphan &); exec ./listener.pl parent"))
	s.start("prlimit", "--locks=100", "tend", "run")
	s.listener("orphan")
	s.listener("parent")
	s.AwaitState("parent", "running")

	s.Do("stop", "parent")
	s.gone("orphan")
}

func TestEachGenerationHearsWhenTheOneAboveHasEnded(t *testing.T) {
	s := newSite(t, program("family", "./listener.pl parent stubborn ./listener.pl child stubborn ./listener.pl grandchild", `stop_signal = "USR2"`))
	tend := s.supervise()
	s.listener("parent")
	s.listener("child")
	s.listener("grandchild")

	tend.Signal(syscall.SIGTERM)
	s.awaitHeard("parent", "USR2")
	s.untouched("child")
	s.release("parent")
	s.awaitHeard("child", "USR2")
	s.untouched("grandchild")
	s.release("child")

	exits(t, tend, 0)
	for _, name := range []string{"parent", "child", "grandchild"} {
		s.heard(name, "USR2")
	}
}

func TestReaderOfAPipelineComesAfterItsWriter(t *testing.T) {
	s := newSite(t, program("pipeline", "./listener.pl writer stubborn | ./listener.pl reader"))
	tend := s.supervise()
	s.listener("writer")
	s.listener("reader")

	tend.Signal(syscall.SIGTERM)
	s.awaitHeard("writer", "TERM")
	s.untouched("reader")
	s.release("writer")

	exits(t, tend, 0)
	s.heard("reader", "TERM")
}

func TestWorkerHearsItsSignalBehindAnyShell(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bash", "dash", "busybox")
	for _, shell := range []string{"bash", "dash", "busybox sh"} {
		for _, signal := range []string{"TERM", "USR1", "INT", "QUIT", "WINCH"} {
			t.Run(shell+" "+signal, func(t *testing.T) {
				s := newSite(t, program("wrapped", shell+" wrapper.sh", "stop_signal = '"+signal+"'"))
				s.Write("wrapper.sh", "./listener.pl worker\ntrue\n")
				tend := s.supervise()
				s.listener("worker")

				stops(t, tend, 0)
				s.heard("worker", signal)
			})
		}
	}
}

func TestWorkerThatReadsFromItsOwnChildIsNotKeptWaiting(t *testing.T) {
	testenv.Need(t, "bash")
	s := newSite(t, program("fed", "bash wrapper.sh", `stop_signal = "USR1"`))
	s.Write("wrapper.sh", "(exec ./listener.pl worker < <(exec ./listener.pl feeder))\ntrue\n")
	tend := s.supervise()
	s.listener("worker")
	s.listener("feeder")

	stops(t, tend, 0)
	s.heard("worker", "USR1")
	s.heard("feeder", "USR1")
}

func TestLoopInAShellBeginsNoEndlessRounds(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bash")
	const loop = "while true; do ./listener.pl round; done"
	for _, command := range []string{loop, "bash -c 'trap exit INT; " + loop + "'"} {
		for _, signal := range []string{"TERM", "INT", "QUIT"} {
			t.Run(command[:5]+" "+signal, func(t *testing.T) {
				s := newSite(t, program("loop", command, "stop_signal = '"+signal+"'", `stop_timeout = "15s"`))
				tend := s.supervise()
				s.listener("round")

				stops(t, tend, 0)
				says(t, s.Read("round.heard"), signal)
				omits(t, tend.Stderr(), "time is nearly up")
			})
		}
	}
}

func TestSleepIsEndedSoThatATrapRuns(t *testing.T) {
	t.Parallel()
	for _, signal := range []string{"TERM", "USR1", "INT"} {
		t.Run(signal, func(t *testing.T) {
			s := newSite(t, program("poller", "./poll.sh", "stop_signal = '"+signal+"'"))
			s.Write("poll.sh", "#!/bin/sh\ntrap 'echo tidied up; exit' "+signal+"\nwhile true; do sleep 1000; done\n")
			tend := s.supervise()
			s.awaitProcess("sleep")

			stops(t, tend, 0)
			says(t, tend.Stdout(), "poller | tidied up")
		})
	}
}

func TestLastCallWarnsTheWorkerAndBlamesTheShell(t *testing.T) {
	s := newSite(t, program("trapped", "./wrapper.sh", `stop_signal = "USR1"`, `stop_timeout = "10s"`))
	s.Write("wrapper.sh", "#!/bin/sh\ntrap exit USR1\n./listener.pl worker\n")
	tend := s.supervise()
	worker := s.listener("worker")

	stops(t, tend, 0)
	s.heard("worker", "TERM")
	says(t, tend.Stderr(), "time is nearly up", "the shell wrapper.sh", fmt.Sprintf("was waiting for listener.pl (pid %d)", worker.PID), `"exec"`)
}

func TestSuspendedProgramIsWokenToHearItsSignal(t *testing.T) {
	s := newSite(t, program("frozen", "./listener.pl frozen"))
	tend := s.supervise()
	frozen := s.listener("frozen")
	s.Must(frozen.Signal(syscall.SIGSTOP))
	tendtest.AwaitSuspended(t, frozen.PID)

	stops(t, tend, 0)
	s.heard("frozen", "TERM")
}

func TestTreeScopeSignalsAllAtOnce(t *testing.T) {
	s := newSite(t, program("family", "./listener.pl parent stubborn setsid --fork ./listener.pl child stubborn", `stop_scope = "tree"`))
	tend := s.supervise()
	s.listener("parent")
	s.listener("child")

	tend.Signal(syscall.SIGTERM)
	s.awaitHeard("parent", "TERM")
	s.awaitHeard("child", "TERM")
	s.release("parent")
	s.release("child")

	exits(t, tend, 0)
	s.heard("child", "TERM")
}

func TestStopCommandTakesThePlaceOfTheFirstSignal(t *testing.T) {
	s := newSite(t, program("db", "./listener.pl db polite ./listener.pl helper", `stop_command = 'echo asking $TEND_PID; touch db.go'`))
	tend := s.supervise()
	db := s.listener("db")
	s.listener("helper")

	stops(t, tend, 0)
	s.heard("db")
	s.heard("helper", "TERM")
	says(t, tend.Stdout(), fmt.Sprintln("| asking", db.PID))
}

func TestLastCallFollowsAStopCommandThatDoesNothing(t *testing.T) {
	s := newSite(t, program("db", "./listener.pl db", `stop_command = "true"`, `stop_timeout = "10s"`))
	tend := s.supervise()
	s.listener("db")

	stops(t, tend, 0)
	s.heard("db", "TERM")
	says(t, tend.Stderr(), "db: time is nearly up")
}

func TestSignalFollowsAStopCommandThatFails(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"false", "no-such-command"} {
		t.Run(command, func(t *testing.T) {
			s := newSite(t, program("db", "./listener.pl db", "stop_command = '"+command+"'"))
			tend := s.supervise()
			s.listener("db")

			stops(t, tend, 0)
			s.heard("db", "TERM")
			says(t, tend.Stderr(), "db: stop_command failed", "sending SIGTERM")
		})
	}
}

func TestLeftoversOfACrashGetTermBeforeTheNextStart(t *testing.T) {
	s := newSite(t, program("crasher", "./listener.pl main polite ./listener.pl left stubborn", `stop_signal = "USR1"`))
	tend := s.Run()
	s.listener("left")
	s.Must(s.listener("main").Signal(syscall.SIGKILL))

	s.awaitHeard("left", "TERM")
	s.AwaitState("crasher", "stopping")
	equal(t, "the number of starts", s.starts("main"), 1)
	s.release("left")

	s.nth(2, "main")
	says(t, tend.Stderr(), "it left a process behind", "ended with signal SIGKILL")
}

func TestProgramThatDaemonisesIsToldSo(t *testing.T) {
	s := newSite(t, program("daemon", "setsid --fork sleep 1000", `restart = "never"`))
	tend := s.Run()

	s.AwaitState("daemon", "done")
	tend.AwaitOutput("run it in the foreground")
	says(t, s.Tend("status", "daemon").Stdout, "run it in the foreground")
	for _, p := range s.Processes() {
		omits(t, p.Name, "sleep")
	}
}

func TestForkingStormIsKilledToTheLastProcess(t *testing.T) {
	s := newSite(t, program("storm", "trap '' TERM; echo raging; while true; do setsid --fork tail -f /dev/null; sleep 0.01; done",
		`stop_timeout = "200ms"`))
	tend := s.supervise()
	tend.AwaitOutput("raging")
	s.awaitProcess("tail")

	stops(t, tend, 1)
	equal(t, "the number of processes left", len(s.Processes()), 0)
}
