package stopping

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

// waitsFor checks that a program names a copy, and starts when that ends.
func (s site) waitsFor(name string, rival *tendtest.Process) {
	s.t.Helper()
	says(s.t, s.AwaitState(name, "duplicate").Reason, fmt.Sprint("a copy is already running, pid ", rival.PID))
	rival.Stop()
	s.AwaitState(name, "running")
}

func TestScriptStartedByHandIsNotStartedAgain(t *testing.T) {
	t.Parallel()
	for name, byHand := range map[string]string{
		"as in the config":        "./listener.pl job",
		"by its full path":        "$PWD/listener.pl job",
		"through its interpreter": "perl -w listener.pl job",
		"through a symlink":       "./link.pl job",
		"by a roundabout path":    "perl sub/../listener.pl job",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, program("job", "./listener.pl job"))
			s.Must(os.Symlink("listener.pl", s.Path("link.pl")))
			s.Must(os.Mkdir(s.Path("sub"), 0o755))
			rival := s.start("sh", "-c", "exec "+byHand)
			s.listener("job")

			tend := s.Run()
			tend.AwaitOutput(fmt.Sprintf("job: a copy is already running, pid %d; starts when that ends", rival.PID))
			s.untouched("job")
			equal(t, "the number of starts", s.starts("job"), 1)

			s.waitsFor("job", rival)
			equal(t, "the pid of tend's own", s.nth(2, "job").PID, s.Program("job").PID)
		})
	}
}

func TestRedirectionsDoNotHideACopy(t *testing.T) {
	s := newSite(t, program("job", "./listener.pl job >>job.log 2>&1"))
	rival := s.start("./listener.pl", "job")
	s.listener("job")

	s.Run().AwaitOutput(fmt.Sprintf("job: a copy is already running, pid %d", rival.PID))
	equal(t, "the number of starts", s.starts("job"), 1)
	s.waitsFor("job", rival)
}

func TestCopyOutlivesTheReplacementOfItsFiles(t *testing.T) {
	s := newSite(t, program("script", "current/job.pl script")+program("binary", "./nap 1000"))
	script := s.Read("listener.pl")
	s.Write("v1/job.pl", script)
	s.Write("v2/job.pl", script)
	exits(t, s.start("sh", "-ec", "ln -s v1 current; cp /usr/bin/perl nap; echo sleep >1000"), 0)
	oldScript, oldBinary := s.start("./current/job.pl", "script"), s.start("./nap", "1000")
	s.listener("script")
	exits(t, s.start("sh", "-ec", "ln -sfn v2 current; rm -r v1 nap; cp /usr/bin/perl nap"), 0)

	s.Run()
	s.waitsFor("script", oldScript)
	s.waitsFor("binary", oldBinary)
}

func TestLookAlikesNeitherBlockAStartNorGetASignal(t *testing.T) {
	s := newSite(t, program("job", "./job.pl", `on_duplicate = "replace"`)+
		program("npm", "npm start", `on_duplicate = "replace"`, `env.PATH = "${PWD}/bin:/usr/bin"`))
	const idle = "#!/usr/bin/perl\n$| = 1; print qq(up\\n); exit if $ENV{BRIEF}; sleep\n"
	for _, name := range []string{"job.pl", "bin/npm", "bin/vim", "elsewhere/job.pl"} {
		s.Write(name, idle)
	}
	otherProject := s.Command(s.Path("bin/npm"), "start")
	otherProject.Dir = s.Path("elsewhere")
	container := s.Start(s.Contained("./job.pl"))
	lookAlikes := []*tendtest.Process{
		s.start("bin/vim", "job.pl"),
		s.start("tail", "-f", "job.pl"),
		s.start("./job.pl", "--other-arguments"),
		s.start("elsewhere/job.pl"),
		s.start("sh", "-c", "echo up; kill -STOP $$; ./job.pl"),
		s.start("sh", "-c", "BRIEF=1 ./job.pl & exec sleep 1000"), // never reaps it
		s.Start(otherProject),
		container,
	}
	for _, p := range lookAlikes {
		p.AwaitOutput("up")
	}
	testenv.Await(t, "the zombie", func() bool {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", lookAlikes[5].PID))
		stat, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(children)) + "/stat")
		return strings.Contains(string(stat), ") Z ")
	})

	tend := s.Run()
	s.AwaitState("job", "running")
	s.AwaitState("npm", "running")
	stops(t, tend, 0)

	omits(t, tend.Stderr(), "copy")
	for _, p := range lookAlikes {
		p.Signal(syscall.SIGKILL)
		exits(t, p, 137)
	}
}

func TestAnotherUsersProcessIsNoCopyButRootsIs(t *testing.T) {
	testenv.NeedRoot(t)
	s := newSite(t, program("theirs", "./listener.pl theirs")+program("roots", "./listener.pl roots", `user = "54321"`))
	s.Start(s.CommandAs(54321, "./listener.pl", "theirs"))
	roots := s.start("./listener.pl", "roots")
	s.listener("theirs")
	s.listener("roots")
	s.Must(os.Chmod(s.Path("roots.pid"), 0o666))
	s.Write("roots.heard", "")
	s.Must(os.Chmod(s.Path("roots.heard"), 0o666))

	s.Run()
	s.nth(2, "theirs")
	s.waitsFor("roots", roots)
}

func TestWorkingDirectoryCountsOnlyWhereItMatters(t *testing.T) {
	s := newSite(t, program("anywhere", "./listener.pl anywhere")+program("here", "./listener.pl here", `dir = "."`))
	s.Must(os.Mkdir(s.Path("sub"), 0o755))
	anywhere := s.start("sh", "-c", "cd sub; exec ../listener.pl anywhere")
	s.start("sh", "-c", "cd sub; exec ../listener.pl here")
	s.listener("sub/anywhere")
	s.listener("sub/here")

	s.Run()
	s.listener("here")
	s.waitsFor("anywhere", anywhere)
}

func TestReplaceStopsTheCopyGracefullyAndThenStarts(t *testing.T) {
	s := newSite(t, program("job", "./listener.pl job stubborn ./listener.pl child", `on_duplicate = "replace"`, `stop_signal = "USR1"`, `restart = "never"`))
	rival := s.start("./listener.pl", "job", "stubborn", "./listener.pl", "child")
	s.listener("job")
	s.listener("child")

	s.Run()
	s.awaitHeard("job", "USR1")
	s.untouched("child")
	equal(t, "the number of starts", s.starts("job"), 1)
	s.release("job")

	exits(t, rival, 0)
	s.nth(2, "job")
	says(t, s.Read("child.heard"), "USR1")
}

func TestReplaceKillsACopyAtStopTimeout(t *testing.T) {
	s := newSite(t, program("job", "./listener.pl job stubborn", `on_duplicate = "replace"`, `stop_timeout = "300ms"`))
	rival := s.start("./listener.pl", "job", "stubborn")
	s.listener("job")

	s.supervise()
	exits(t, rival, 137)
	s.nth(2, "job")
}

func TestIgnoreStartsBesideTheCopy(t *testing.T) {
	s := newSite(t, program("job", "./listener.pl job", `on_duplicate = "ignore"`))
	rival := s.start("./listener.pl", "job")
	s.listener("job")

	tend := s.supervise()
	s.nth(2, "job")
	stops(t, tend, 0)
	s.heard("job", "TERM")
	equal(t, "whether the copy has ended", rival.Ended(), false)
}

func TestShutdownLeavesAnAwaitedCopyAlone(t *testing.T) {
	s := newSite(t, program("job", "./listener.pl job"))
	s.start("./listener.pl", "job")
	s.listener("job")
	tend := s.Run()
	s.AwaitState("job", "duplicate")

	stops(t, tend, 0)
	s.untouched("job")
}

func TestRestartLooksForCopiesToo(t *testing.T) {
	s := newSite(t, program("job", "./listener.pl job"))
	s.Run()
	own := s.listener("job")
	rival := s.start("./listener.pl", "job")
	s.nth(2, "job")

	s.Must(own.Signal(syscall.SIGKILL))
	s.waitsFor("job", rival)
}

func TestJobSkipsItsRunForACopy(t *testing.T) {
	s := newSite(t, program("job", "./listener.pl job", `every = "1h"`))
	rival := s.start("./listener.pl", "job")
	s.listener("job")

	tend := s.Run()
	tend.AwaitOutput(fmt.Sprint("a copy is already running, pid ", rival.PID))
	rival.Stop()
	s.AwaitState("job", "scheduled")
	equal(t, "the number of starts", s.starts("job"), 1)
}

func TestDuplicateMatchFindsARewrittenTitle(t *testing.T) {
	s := newSite(t, "")
	title := fmt.Sprint("pool-master-", s.Dir)
	s.Write("pool.pl", "#!/usr/bin/perl\n$0 = '"+title+"'; $| = 1; print qq(up\\n); sleep\n")
	s.Write("tend.toml", program("matched", "./pool.pl", "duplicate_match = '^"+title+"$'"))
	rival := s.start("./pool.pl")
	rival.AwaitOutput("up")

	s.Run()
	s.waitsFor("matched", rival)
}

func TestCopyWithItsChildrenFillsOneReplicasPlace(t *testing.T) {
	s := newSite(t, program("pool", "./pool.pl", "replicas = 3"))
	s.Write("pool.pl", "#!/usr/bin/perl\nmy $child = fork or sleep; $SIG{TERM} = sub { kill KILL => $child; wait; exit };\n$| = 1; print qq(up\\n); sleep\n")
	rival := s.start("./pool.pl")
	rival.AwaitOutput("up")

	s.Run()
	s.AwaitState("pool:1", "running")
	s.AwaitState("pool:2", "running")
	s.waitsFor("pool:0", rival)
}

func TestOwnProgramsAreNoCopiesOfEachOther(t *testing.T) {
	s := newSite(t, program("one", "./listener.pl twin")+program("two", "./listener.pl twin"))
	s.supervise()
	s.nth(2, "twin")
}

func TestAnotherTendsProgramIsACopyUnlessItsEnvDiffers(t *testing.T) {
	queue := func(name string) string { return program("worker", "./listener.pl worker", "env.QUEUE = '"+name+"'") }
	s := newSite(t, queue("mail"))
	s.Write("same.toml", queue("mail"))
	s.Write("other.toml", queue("video"))
	run := func(config string) *tendtest.Process {
		return s.start("env", "TEND_STATE_DIR="+s.Path(config+".state"), "tend", "run", "-c", config)
	}
	first := run("same.toml")
	rival := s.listener("worker")
	run("other.toml")
	s.nth(2, "worker")

	s.Run()
	says(t, s.AwaitState("worker", "duplicate").Reason, fmt.Sprint("pid ", rival.PID))
	stops(t, first, 0)
	s.AwaitState("worker", "running")
}

func TestTendsThatStartTogetherRunOneCopy(t *testing.T) {
	s := newSite(t, "")
	s.Write("hide.sh", "#!/bin/sh\nexec ./listener.pl hidden\n") // from any scan
	var tends []*tendtest.Process
	for n := range 5 {
		name := fmt.Sprint(n, ".toml")
		s.Write(name, program("job", "./hide.sh"))
		tends = append(tends, s.start("env", "TEND_STATE_DIR="+s.Path(name+".state"), "tend", "run", "-c", name))
	}

	started := 0
	for _, tend := range tends {
		tend.AwaitOutput("job: ")
		started += strings.Count(tend.Stderr(), "job: started")
	}
	equal(t, "the number of starts", started, 1)
}

func TestSecondRunOfAConfigIsRefused(t *testing.T) {
	s := newSite(t, program("job", "./listener.pl job"))
	first := s.Run()
	s.Must(os.Symlink("tend.toml", s.Path("link.toml")))

	for _, args := range [][]string{{"tend", "run"}, {"tend", "run", "-c", "link.toml"}, {"-u", "TEND_STATE_DIR", "tend", "run"}} {
		second := s.start("env", args...)
		exits(t, second, 1)
		says(t, second.Stderr(), "already", fmt.Sprint(first.PID))
	}
	s.untouched("job")
}
