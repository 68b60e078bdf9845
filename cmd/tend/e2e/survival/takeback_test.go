package survival

import (
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"tend/proctable"
	"tend/supervisor/lifecycle"
	"tend/supervisor/state"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

func TestProgramsAreTakenBackWithTheirPids(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, web+"replicas = 2")
	tend := s.Run()
	first, second := running(t, s, "web:0"), running(t, s, "web:1")
	for range 3 {
		tend.Kill()
		tend = s.Run()
		tend.AwaitOutput("web:0: taken back")
		wantKept(t, s, "web:0", first)
		wantKept(t, s, "web:1", second)
		wantSleeps(t, s, 2)
	}

	end(t, first)
	s.AwaitReplacement("web:0", first)
	tend.AwaitOutput("web:0: ended with " + ifTold("signal SIGKILL", "exit status unknown"))
	if code := tend.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	wantSleeps(t, s, 0)
}

func TestOutputWrittenWhileTendIsDownArrives(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, counter)
	tend := s.Run()
	for range 3 {
		countOn(t, s)
		tend.Kill()
		unread := countOn(t, s)
		tend = s.Run()
		s.AwaitFile("logs/counter", unread)
	}
	wantNoGap(t, s.Read("logs/counter"))
}

func TestAStopByHandOutlivesTendButNotAShutdown(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, web)
	tend := s.Run()
	s.Do("stop", "web")
	tend.Kill()
	s.Write("tend.toml", web+"replicas = 2")
	tend = s.Run()
	wantState(t, s, "web:0", "stopped")
	wantState(t, s, "web:1", "stopped")

	tend.Stop()
	s.Run()
	running(t, s, "web:0")
}

func TestAProgramStartedByHandIsKept(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, web+"autostart = false")
	tend := s.Run()
	s.Do("start", "web")
	pid := running(t, s, "web")
	tend.Kill()
	s.Run()
	wantKept(t, s, "web", pid)
}

func TestAJobKeepsItsHistoryAndItsPause(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, `
[[program]]
name = "job"
command = "echo ran >> runs; exit 7"
every = "1h"

[[program]]
name = "once"
command = "echo ran >> onces"
oneshot = true
`)
	tend := s.Run()
	awaitStored(t, s, "job", func(r state.Slot) bool { return len(r.History) == 1 })
	awaitStored(t, s, "once", func(r state.Slot) bool { return r.State == lifecycle.Done })
	tend.Kill()
	tend = s.Run()
	wantState(t, s, "job", "scheduled")
	wantState(t, s, "once", "done")
	wantText(t, s.Tend("status", "job").Stdout, "exit code 7")
	tend.Stop()
	if runs := s.Read("runs") + s.Read("onces"); runs != "ran\nran\n" {
		t.Errorf("runs: %q", runs)
	}
}

// ifTold picks what to expect of a process that ends after it was taken back.
func ifTold(told, untold string) string {
	if testenv.KernelTellsExits() {
		return told
	}
	return untold
}

func TestAJobIsNeverRerunForAnUnknownExit(t *testing.T) {
	t.Parallel()
	for ends, want := range map[string]string{
		"while tend is down":     "exit status unknown",
		"after it is taken back": ifTold("exit code 0", "exit status unknown"),
	} {
		t.Run(ends, func(t *testing.T) {
			t.Parallel()
			s := tendtest.NewSite(t, `
[[program]]
name = "job"
command = "echo ran >> runs; `+gated+`"
every = "1h"
restart = "on-failure"
finish_timeout = "1ms"
`)
			tend := s.Run()
			s.AwaitFile("runs", "ran")
			pid := running(t, s, "job")
			tend.Kill()
			if ends == "while tend is down" {
				s.Write("gate", "")
				testenv.Await(t, "the run to end", func() bool { return len(s.Processes()) == 0 })
				s.Run()
			} else {
				s.Run()
				wantKept(t, s, "job", pid)
				s.Write("gate", "")
			}
			awaitStored(t, s, "job", func(r state.Slot) bool { return len(r.History) > 0 })
			wantState(t, s, "job", "scheduled")
			wantText(t, s.Tend("status", "job").Stdout, want)
			if runs := s.Read("runs"); runs != "ran\n" {
				t.Errorf("runs: %q", runs)
			}
		})
	}
}

func TestAOneshotThatWasTakenBackIsJudgedByItsExitCode(t *testing.T) {
	t.Parallel()
	for code, want := range map[string]string{"0": ifTold("done", "failed"), "3": "failed"} {
		t.Run(code, func(t *testing.T) {
			t.Parallel()
			s := tendtest.NewSite(t, `
[[program]]
name = "migrate"
command = "`+gated+`; exit `+code+`"
oneshot = true
`+web+`depends_on = "migrate"`)
			tend := s.Run()
			pid := running(t, s, "migrate")
			tend.Kill()
			tend = s.Run()
			wantKept(t, s, "migrate", pid)
			s.Write("gate", "")
			tend.AwaitOutput("migrate: ended with " + ifTold("exit code "+code, "exit status unknown"))
			s.AwaitState("migrate", want)
			if want == "done" {
				running(t, s, "web")
			} else {
				wantState(t, s, "web", "waiting")
			}
		})
	}
}

func TestAProgramThatEndedMeanwhileLosesItsLeftoversAndRestarts(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, `
[[program]]
name = "web"
command = ["sh", "-c", "(setsid sh -c 'echo $$ >> daemons; exec sleep 1000' &); exec sleep 1001"]
`)
	tend := s.Run()
	pid := running(t, s, "web")
	s.AwaitFile("daemons", "\n")
	testenv.Await(t, "the subshell to end", func() bool { return len(s.Processes()) == 3 })
	tend.Kill()
	end(t, pid)
	left := s.Processes()
	s.Run()
	s.AwaitReplacement("web", pid)
	if len(left) != 1 || left[0].Alive() {
		t.Errorf("want one leftover, and that ended: %v", left)
	}
}

func TestAnEditMadeMeanwhileTouchesOnlyWhatItChanged(t *testing.T) {
	t.Parallel()
	program := func(name, rest string) string {
		return "[[program]]\nname = \"" + name + "\"\ncommand = " + rest + "\n"
	}
	s := tendtest.NewSite(t, program("tuned", `"sleep 1001"`)+program("changed", `"sleep 1002"`)+program("broken", `"sleep 1003"`)+
		program("removed", `["sh", "-c", "trap 'echo USR1 >> heard; exit' USR1; echo up > heard; while :; do sleep 0.01; done"]`+"\nstop_signal = \"USR1\""))
	tend := s.Run()
	tuned, changed, broken := running(t, s, "tuned"), running(t, s, "changed"), running(t, s, "broken")
	running(t, s, "removed")
	s.AwaitFile("heard", "up")
	tend.Kill()

	s.Write("tend.toml", program("tuned", `"sleep 1001"`+"\nstop_timeout = 5")+program("changed", `"sleep 2002"`)+
		program("broken", `"./typo"`)+program("added", `"sleep 1004"`))
	tend = s.Run()
	s.AwaitReplacement("changed", changed)
	running(t, s, "added")
	s.AwaitFile("heard", "USR1")
	tend.AwaitOutput("broken: keeps its old process")
	wantKept(t, s, "tuned", tuned)
	wantKept(t, s, "broken", broken)
}

// lingerer notes a twin, and each TERM. After one it stays until the gate opens.
const lingerer = `
command = ["sh", "-c", "mkdir lock || echo twin >> heard; trap 'echo TERM >> heard; t=1' TERM; echo up >> heard; until [ $t ] && rm gate 2>/dev/null; do sleep 0.01; done; rmdir lock"]
stop_timeout = "1h"
`

func TestAProgramRenamedMeanwhileWaitsForItsOldSelf(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"kept", "lost"} {
		t.Run("its state "+file, func(t *testing.T) {
			t.Parallel()
			s := tendtest.NewSite(t, "[[program]]\nname = \"old\""+lingerer)
			tend := s.Run()
			running(t, s, "old")
			s.AwaitFile("heard", "up")
			tend.Kill()
			if file == "lost" {
				s.Must(os.Remove(s.Path(statePath(t, s))))
			}
			s.Write("tend.toml", "[[program]]\nname = \"new\""+lingerer)
			s.Run()
			s.AwaitFile("heard", "TERM")
			if p := s.Program("new"); p.PID != 0 {
				t.Fatalf("it has started beside its old self, as pid %d", p.PID)
			}
			s.Write("gate", "")
			s.AwaitFile("heard", "up\nTERM\nup\n")
			s.Write("gate", "")
		})
	}
}

func TestABadConfigLeavesTheSurvivorsAlone(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, web)
	tend := s.Run()
	pid := running(t, s, "web")
	tend.Kill()
	s.Write("tend.toml", web+"nonsense = 1")
	if r := s.Tend("run"); r.Code != 2 {
		t.Fatalf("%+v", r)
	}
	s.Write("tend.toml", web)
	s.Run()
	wantKept(t, s, "web", pid)
}

func TestAStopInProgressGoesOnWithNoSecondSignal(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, "[[program]]\nname = \"slow\""+lingerer)
	tend := s.Run()
	s.AwaitFile("heard", "up")
	s.Start(s.Command("tend", "stop", "slow"))
	awaitStored(t, s, "slow", func(r state.Slot) bool { return r.State == lifecycle.Stopping })
	tend.Kill()
	s.Run()
	wantState(t, s, "slow", "stopping")
	s.Write("gate", "")
	s.AwaitState("slow", "stopped")
	if heard := s.Read("heard"); heard != "up\nTERM\n" {
		t.Errorf("it heard %q", heard)
	}
}

func TestAStopInProgressStillEndsInSIGKILL(t *testing.T) {
	t.Parallel()
	const deaf = "[[program]]\nname = \"deaf\"\ncommand = [\"sh\", \"-c\", \"trap '' TERM; echo up > heard; exec sleep 1000\"]\n"
	s := tendtest.NewSite(t, deaf+`stop_timeout = "1h"`)
	tend := s.Run()
	s.AwaitFile("heard", "up")
	s.Start(s.Command("tend", "stop", "deaf"))
	awaitStored(t, s, "deaf", func(r state.Slot) bool { return r.State == lifecycle.Stopping })
	tend.Kill()
	s.Write("tend.toml", deaf+`stop_timeout = "100ms"`)
	s.Run().AwaitOutput("sending SIGKILL")
	s.AwaitState("deaf", "stopped")
	wantSleeps(t, s, 0)
}

func TestAProgramThatShedsItsTagIsKnownByItsRecord(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "prlimit")
	s := tendtest.NewSite(t, strings.Replace(web, "sleep", "prlimit --locks=100 sleep", 1))
	tend := s.Run()
	pid := running(t, s, "web")
	testenv.Await(t, "its exec", func() bool { p, _ := proctable.Get(pid); return p.Name == "sleep" })
	tend.Kill()
	s.Run()
	wantKept(t, s, "web", pid)
	wantSleeps(t, s, 1)
}

func TestAnotherUsersProgramIsTakenBack(t *testing.T) {
	t.Parallel()
	testenv.NeedRoot(t)
	s := tendtest.NewSite(t, counter+`user = "54321"`)
	tend := s.Run()
	pid := running(t, s, "counter")
	tend.Kill()
	unread := countOn(t, s)
	s.Run()
	wantKept(t, s, "counter", pid)
	s.AwaitFile("logs/counter", unread)
	wantNoGap(t, s.Read("logs/counter"))
	s.Do("restart", "counter")
}

// server answers each connection on its inherited socket with its pid.
const server = `
[[program]]
name = "server"
command = ["perl", "-e", 'open(L, "+<&=3") or die; $SIG{TERM} = sub { $done = 1 }; vec($in, 3, 1) = 1; until ($done) { select($r = $in, undef, undef, 0.05) > 0 and accept(C, L) or next; print C $$; close C }']
listen = "unix:socket"
`

func dial(s *tendtest.Site) (net.Conn, error) { return net.Dial("unix", s.Path("socket")) }

func answerOn(conn net.Conn, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer conn.Close()
	text, err := io.ReadAll(conn)
	return string(text), err
}

func TestAListenSocketIsTakenBackWithItsQueue(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "perl")
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); len(scope) > 0 && scope[0] != '0' {
		testenv.NeedRoot(t) // to borrow a descriptor from what is not a child
	}
	s := tendtest.NewSite(t, server)
	tend := s.Run()
	pid := running(t, s, "server")
	tend.Kill()
	if answer, err := answerOn(dial(s)); answer == "" {
		t.Fatalf("no answer while tend is down: %v", err)
	}
	s.Run()

	// Only a socket that tend holds again can keep a client through a crash.
	s.Must(syscall.Kill(pid, syscall.SIGSTOP))
	tendtest.AwaitSuspended(t, pid)
	queued, err := dial(s)
	end(t, pid)
	if answer, err := answerOn(queued, err); answer == "" {
		t.Fatalf("no answer from the next process: %v", err)
	}
}
