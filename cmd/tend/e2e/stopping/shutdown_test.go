package stopping

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tend/proctable"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

func TestShutdownGoesInReverseOrderAndOtherwiseAllAtOnce(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT} {
		t.Run(sig.String(), func(t *testing.T) {
			s := newSite(t, program("db", "./listener.pl db")+
				program("web", "./listener.pl web stubborn", `depends_on = "db"`)+
				program("mail", "./listener.pl mail stubborn"))
			tend := s.supervise()
			s.listener("db")
			s.listener("web")
			s.listener("mail")

			tend.Signal(sig)
			s.awaitHeard("web", "TERM")
			s.awaitHeard("mail", "TERM")
			s.untouched("db")
			s.release("web")
			s.awaitHeard("db", "TERM")
			s.release("mail")
			exits(t, tend, 0)
		})
	}
}

func TestAnyEndAfterTheSignalIsClean(t *testing.T) {
	s := newSite(t, program("grumpy", "trap 'exit 9' TERM; sleep 1000"))
	tend := s.supervise()
	s.awaitProcess("sleep")

	stops(t, tend, 0)
	says(t, tend.Stderr(), "grumpy: stopped after", "(exit code 9)")
}

func TestAnotherTermChangesNothingButAnotherIntKills(t *testing.T) {
	s := newSite(t, program("slow", "./listener.pl slow stubborn", `stop_timeout = "1h"`, `forward_signals = "USR1"`))
	tend := s.supervise()
	s.listener("slow")
	tend.Signal(syscall.SIGINT)
	s.awaitHeard("slow", "TERM")

	tend.Signal(syscall.SIGTERM)
	tend.Signal(syscall.SIGUSR1)
	s.awaitHeard("slow", "USR1")
	s.heard("slow", "TERM", "USR1")

	testenv.Await(t, "a later INT to kill", func() bool {
		tend.Signal(syscall.SIGINT)
		return !s.listener("slow").Alive()
	})
	exits(t, tend, 1)
	says(t, tend.Stderr(), "slow: interrupted again; sending SIGKILL")
}

func TestShutdownTimeoutSignalsAllAtHalfTimeAndKillsAtItsEnd(t *testing.T) {
	s := newSite(t, "shutdown_timeout = '4s'\n"+program("db", "./listener.pl db")+
		program("web", "./listener.pl web stubborn", `depends_on = "db"`, `stop_timeout = "1h"`))
	tend := s.supervise()
	s.listener("db")
	s.listener("web")

	stops(t, tend, 1)
	s.heard("db", "TERM")
	says(t, tend.Stderr(), "db: half of shutdown_timeout has passed", "db: stopped", "web: killed")
}

func TestSignalsAreForwardedOnlyToThoseWhoAsk(t *testing.T) {
	s := newSite(t, program("keen", "./listener.pl keen stubborn ./listener.pl child", `forward_signals = ["HUP", "USR1", "USR2", "WINCH"]`)+
		program("other", "./listener.pl other"))
	tend := s.supervise()
	s.listener("keen")

	for name, sig := range map[string]syscall.Signal{"HUP": syscall.SIGHUP, "USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2, "WINCH": syscall.SIGWINCH} {
		tend.Signal(sig)
		s.awaitHeard("keen", name)
	}
	s.untouched("child")
	s.untouched("other")
	tend.Signal(syscall.SIGTERM)
	s.release("keen")
	exits(t, tend, 0)
}

// A process runs before tend's loop has heard of its start.
func TestASignalReachesAProcessThatHasOnlyJustStarted(t *testing.T) {
	const echo = `trap "echo >> rounds; exit 7" %[1]s; kill -%[1]s $PPID; while :; do :; done`
	t.Run("forwarded", func(t *testing.T) {
		s := newSite(t, program("quick", fmt.Sprintf(echo, "USR1"), `forward_signals = "USR1"`, `backoff = { min = "1ms", max = "1ms" }`))
		s.supervise()
		s.AwaitFile("rounds", strings.Repeat("\n", 100))
	})
	t.Run("to the foreground command", func(t *testing.T) {
		s := newSite(t, program("idle", "sleep 1000"))
		for range 20 {
			exits(t, s.supervise("--", "sh", "-c", fmt.Sprintf(echo, "QUIT")), 7)
		}
	})
}

func TestHangUpReloads(t *testing.T) {
	first := "auto_reload = false\n" + program("first", "./listener.pl first")
	s := newSite(t, first)
	tend := s.Run()
	s.Write("tend.toml", first+program("second", "./listener.pl second"))

	tend.Signal(syscall.SIGHUP)
	s.listener("second")
	s.untouched("first")
}

func TestEssentialProgramEndsTendWithItsCode(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end, keys string
		code      int
	}{
		"a success":          {"exit 0", "", 0},
		"a failure":          {"exit 7", "", 7},
		"a signal":           {"kill -KILL $$", "", 137},
		"a failed oneshot":   {"exit 5", "oneshot = true", 5},
		"its restarts spent": {"exit 6", "restart = 'on-failure'\nmax_restarts = 2", 6},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, program("main", "./listener.pl main; "+c.end, "essential = true", c.keys)+program("side", "./listener.pl side"))
			tend := s.supervise()
			s.listener("side")
			s.release("main")

			exits(t, tend, c.code)
			s.heard("side", "TERM")
		})
	}
}

func TestTendStaysWhenNothingIsLeftUnlessItIsPID1(t *testing.T) {
	s := newSite(t, program("setup", "true", "oneshot = true", "essential = true")+
		program("first", "exit 5", `restart = "never"`, `depends_on = "setup"`)+
		program("second", "./listener.pl second; exit 6", `restart = "never"`))
	tend := s.Run()
	s.AwaitState("first", "failed")
	s.release("second")
	s.AwaitState("second", "failed")
	stops(t, tend, 0)

	s.Must(os.Remove(s.Path("second.go")))
	tend = s.Start(s.Contained("tend", "run"))
	tend.AwaitOutput("first: ended with exit code 5")
	s.release("second")
	exits(t, tend, 5)
	says(t, tend.Stderr(), "nothing is left to run")
}

func TestPID1StaysForAProgramStoppedByHand(t *testing.T) {
	s := newSite(t, program("only", "./listener.pl only"))
	tend := s.Start(s.Contained("tend", "run"))
	s.listener("only")

	s.Do("stop", "only")
	s.Do("start", "only")
	s.nth(2, "only")
	s.Must(s.pid1(tend).Signal(syscall.SIGTERM))
	exits(t, tend, 0)
}

// bareRoot makes the folder "root", with tend and busybox and no other file but the config.
func (s site) bareRoot(config string) {
	s.t.Helper()
	testenv.NeedRoot(s.t)
	busybox := testenv.StaticBusybox(s.t)
	s.Write("root/tend.toml", config)
	s.Write("root/dev/null", "") // for the shell's "&"
	s.Must(os.Mkdir(s.Path("root/proc"), 0o755))
	exits(s.t, s.start("sh", "-ec", `mkdir root/bin; cp "$0" "$1" root/bin; ln -s busybox root/bin/sh; ln -s busybox root/bin/sleep`,
		busybox, tendtest.Static(s.t)), 0)
}

// contain runs tend as PID 1 in the bare root, read-only and under an unknown uid.
func (s site) contain(withProc bool, args string) *tendtest.Process {
	s.t.Helper()
	script := "mount --bind root root; mount -o remount,bind,ro root; "
	if withProc {
		script += "mount -t proc proc root/proc; "
	}
	return s.Start(s.Contained("sh", "-ec", script+"unset HOME TEND_STATE_DIR; exec chroot --userspec=54321:54321 root /bin/tend "+args))
}

func TestPID1OnABareRootReapsOrphansAndKeepsStatusesApart(t *testing.T) {
	s := newSite(t, "")
	config := "log_format = 'json'\n" + program("breeder",
		"i=0; while [ $i -lt 1000 ]; do ( (exit 99) & ); i=$((i + 1)); done; echo bred as $(busybox id -u); exec sleep 1000")
	for code := 1; code <= 5; code++ {
		config += program(fmt.Sprint(code), fmt.Sprint("exit ", code), `backoff = { min = "20ms", max = "20ms" }`)
	}
	s.bareRoot(config)
	tend := s.contain(true, "run")
	tend.AwaitOutput("bred as 54321")
	pid1 := s.pid1(tend)

	testenv.Await(t, "the last zombie to go", func() bool {
		tree, err := proctable.Tree(pid1.PID)
		return err == nil && !slices.ContainsFunc(tree, proctable.Process.Zombie)
	})
	tend.AwaitOutput("ended with exit code 5")
	s.Must(pid1.Signal(syscall.SIGTERM))
	exits(t, tend, 0)

	for line := range strings.Lines(tend.Stderr()) {
		var entry struct{ Level, Program, Msg string }
		s.Must(json.Unmarshal([]byte(line), &entry))
		if entry.Level != "info" {
			says(t, entry.Msg, "ended with exit code "+entry.Program+" ")
		}
	}
}

func TestPID1WithoutProcStillStopsItsPrograms(t *testing.T) {
	s := newSite(t, "")
	s.bareRoot(program("wrapped", "sh -c 'trap \"echo tidied up; exit\" TERM; echo up; while true; do sleep 0.1; done'; true", `umask = "077"`))
	tend := s.contain(false, "run")
	tend.AwaitOutput("| up")

	s.Must(s.pid1(tend).Signal(syscall.SIGTERM))
	exits(t, tend, 0)
	says(t, tend.Output(), "tidied up", "copies go unseen")
}

func TestTinyInitNeedsNoFiles(t *testing.T) {
	s := newSite(t, "")
	s.bareRoot("not a config")
	tend := s.contain(false, "-- sh -c 'busybox setsid sleep 1000 & exit 3'")

	exits(t, tend, 3)
	equal(t, "the output", tend.Output(), "")
}
