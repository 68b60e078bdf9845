package survival

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"tend/proctable"
	"tend/supervisor"
	"tend/supervisor/control"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

// install points bin/tend at a binary, as a deploy would.
func install(s *tendtest.Site, target string) {
	s.Must(os.MkdirAll(s.Path("bin"), 0o755))
	s.Must(os.Symlink(target, s.Path("bin/next")))
	s.Must(os.Rename(s.Path("bin/next"), s.Path("bin/tend")))
}

func runInstalled(t *testing.T, s *tendtest.Site) *tendtest.Process {
	t.Helper()
	install(s, tendtest.Binary(t))
	tend := s.Start(s.Command(s.Path("bin/tend"), "run"))
	awaitAnswer(t, s, tend)
	return tend
}

func TestAnUpgradeSwitchesBinaryAndKeepsAllElse(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, web+counter)
	tend := runInstalled(t, s)
	pid := running(t, s, "counter")
	s.Do("stop", "web")
	binary, err := os.ReadFile(tendtest.Binary(t))
	s.Must(err)
	s.Write("tend-2", string(binary))
	s.Must(os.Chmod(s.Path("tend-2"), 0o755))
	install(s, s.Path("tend-2"))

	for range 5 {
		wantText(t, s.Do("upgrade"), fmt.Sprint("still pid ", tend.PID))
	}
	if exe, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", tend.PID)); exe != s.Path("tend-2") {
		t.Errorf("tend is %s", exe)
	}
	wantKept(t, s, "counter", pid)
	wantState(t, s, "web", "stopped")
	s.AwaitFile("logs/counter", countOn(t, s))
	if repeats := wantNoGap(t, s.Read("logs/counter")); repeats > 0 {
		t.Errorf("%d lines were repeated", repeats)
	}

	// It is still tend's child, so how it ends is known.
	s.Do("signal", "KILL", "counter")
	p := s.AwaitProgram("counter", "to end", func(p control.Program) bool { return p.LastExit != nil })
	if *p.LastExit != 128+int(syscall.SIGKILL) {
		t.Errorf("its last exit is %d", *p.LastExit)
	}
}

func TestUpgradesLeakNoDescriptorToTendOrItsPrograms(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, web+`listen = "unix:socket"`)
	tend := s.Run()
	descriptors := func(pid int) int {
		fds, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		s.Must(err)
		return len(fds)
	}
	running(t, s, "web")
	s.Do("upgrade")
	before := descriptors(tend.PID)
	const upgrades = 8
	for range upgrades {
		s.Do("upgrade")
	}
	// The last upgrade may yet have a file open, but a leak would be one each.
	testenv.Await(t, "tend's descriptors to be as few", func() bool { return descriptors(tend.PID) < before+upgrades/2 })
	s.Do("restart", "web")
	if n := descriptors(running(t, s, "web")); n != 4 {
		t.Errorf("the program has %d descriptors, want its three streams and its socket", n)
	}
}

func TestNoClientIsRefusedAcrossUpgradesAndRestarts(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "perl")
	s := tendtest.NewSite(t, server)
	s.Run()
	running(t, s, "server")
	_, err := answerOn(dial(s))
	s.Must(err)

	var clients sync.WaitGroup
	var over atomic.Bool
	var served atomic.Int64
	defer clients.Wait()
	defer over.Store(true)
	for range 4 {
		clients.Go(func() {
			for !over.Load() {
				if answer, err := answerOn(dial(s)); answer == "" {
					t.Errorf("no answer: %v", err)
					over.Store(true)
				}
				served.Add(1)
			}
		})
	}
	serveMore := func() {
		enough := served.Load() + 20
		testenv.Await(t, "clients to be served", func() bool { return served.Load() > enough || over.Load() })
	}
	for range 3 {
		s.Do("upgrade")
		serveMore()
	}
	s.Do("restart", "server")
	serveMore()
}

func TestASocketKeepsItsQueueThroughAnUpgradeDuringBackoff(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "perl")
	s := tendtest.NewSite(t, strings.Replace(server, "open(", `-e "mended" or die; open(`, 1)+`backoff = { min = "1h", max = "1h" }`)
	s.Run()
	s.AwaitState("server", "backoff")
	queued, err := dial(s)
	s.Write("mended", "")
	s.Do("upgrade")
	s.Do("start", "server")
	if answer, err := answerOn(queued, err); answer == "" {
		t.Errorf("no answer: %v", err)
	}
}

func TestABrokenBinaryIsNotUpgradedTo(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, counter)
	tend := runInstalled(t, s)
	pid := running(t, s, "counter")
	for _, broken := range []struct{ text, want string }{
		{"\x7fELF\x00cut short", "exec format error"},
		{"#!/bin/sh\nkill -SEGV $$\n", "SIGSEGV"},
		{"#!/bin/sh\necho I am something else\n", "I am something else"},
		{"", "said nothing"},
		// This one passes the check, and fails at the exec itself.
		{"#!/bin/sh\nrm " + s.Path("broken") + "; echo " + supervisor.Accepted + "\n", "no such file"},
	} {
		s.Write("broken", broken.text)
		s.Must(os.Chmod(s.Path("broken"), 0o755))
		install(s, s.Path("broken"))
		r := s.Tend("upgrade")
		wantText(t, r.Stderr, broken.want)
		if r.Code != 1 || tend.Ended() {
			t.Fatalf("%+v", r)
		}
		wantKept(t, s, "counter", pid)
		s.AwaitFile("logs/counter", countOn(t, s))
	}
	end(t, pid)
	s.AwaitReplacement("counter", pid)
	install(s, tendtest.Binary(t))
	s.Do("upgrade")
}

func TestABadConfigStopsAnUpgrade(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, web)
	s.Run()
	pid := running(t, s, "web")
	s.Write("tend.toml", web+"stop_timout = 1")
	r := s.Tend("upgrade")
	wantText(t, r.Stderr, `unknown key "stop_timout"`)
	if r.Code == 0 {
		t.Error("it succeeded")
	}
	wantKept(t, s, "web", pid)
}

func TestABinaryThatCannotReadTheStateDeclines(t *testing.T) {
	t.Parallel()
	r := tendtest.NewSite(t, web).Tend("accepts", "999")
	wantText(t, r.Stderr, "format 999")
	if r.Code == 0 {
		t.Error("it accepted")
	}
}

func TestATERMDuringAnUpgradesCheckShutsDown(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, web)
	tend := runInstalled(t, s)
	running(t, s, "web")
	s.Write("slow", "#!/bin/sh\necho asked > asked; "+gated+"; echo "+supervisor.Accepted+"\n")
	install(s, s.Path("slow"))
	upgrade := s.Start(s.Command("tend", "upgrade"))
	s.AwaitFile("asked", "asked")
	tend.Signal(syscall.SIGTERM)
	tend.AwaitOutput("web: stopped")
	s.Write("gate", "")
	if code := tend.Wait(); code != 0 || upgrade.Wait() == 0 {
		t.Errorf("tend gave %d, and the upgrade %d", code, upgrade.Wait())
	}
	wantSleeps(t, s, 0)
}

func TestSignalsThatDoNotAskForAStopNeverEndAnUpgrade(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, web)
	tend := s.Run()
	pid := running(t, s, "web")
	target, err := proctable.Get(tend.PID)
	s.Must(err)

	var sender sync.WaitGroup
	var over atomic.Bool
	defer sender.Wait()
	defer over.Store(true)
	sender.Go(func() {
		for ; !over.Load(); time.Sleep(time.Millisecond) {
			for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2} {
				_ = target.Signal(sig)
			}
		}
	})
	for range 5 {
		s.Do("upgrade")
	}
	wantKept(t, s, "web", pid)
}

func TestSignalsAreHeardAndNotInheritedAfterAnUpgradeOrAFailedOne(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, "auto_reload = false\n"+web)
	tend := runInstalled(t, s)
	pid := running(t, s, "web")
	s.Write("vanishing", "#!/bin/sh\nrm "+s.Path("vanishing")+"; echo "+supervisor.Accepted+"\n")
	s.Must(os.Chmod(s.Path("vanishing"), 0o755))
	for i, binary := range []string{tendtest.Binary(t), s.Path("vanishing")} {
		install(s, binary)
		if r := s.Tend("upgrade"); r.Code != i {
			t.Fatalf("%+v", r)
		}
		s.Write("tend.toml", fmt.Sprint("auto_reload = false\n", web, "env.ROUND = ", i))
		tend.Signal(syscall.SIGHUP)
		pid = s.AwaitReplacement("web", pid)
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		s.Must(err)
		wantText(t, string(status), "SigIgn:\t0000000000000000")
	}
}

func TestPID1RefusesAnUpgrade(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, web)
	s.Start(unshare(t, s, "--pid --fork --mount-proc --kill-child", ""))
	pid := s.AwaitState("web", "running").PID
	r := s.Tend("upgrade")
	wantText(t, r.Stderr, "replace the container")
	if r.Code != 1 {
		t.Errorf("exit code %d", r.Code)
	}
	wantKept(t, s, "web", pid)
	s.Do("shutdown")
}
