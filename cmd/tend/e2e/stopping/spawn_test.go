package stopping

import (
	"encoding/json"
	"fmt"
	"os"
	"os/user"
	"strings"
	"syscall"
	"testing"

	"tend/supervisor/testenv"
)

// outputOf runs tend until its program "p" has ended, and returns what that printed.
func (s site) outputOf(launcher ...string) string {
	s.t.Helper()
	tend := s.start("env", append(launcher, "tend", "run")...)
	exits(s.t, tend, 0)
	return strings.ReplaceAll(tend.Stdout(), "p | ", "")
}

const once = "essential = true"

// bothWays runs a test with a plain spawn, and with one that needs setting up.
func bothWays(t *testing.T, test func(t *testing.T, key string)) {
	t.Parallel()
	t.Run("plain", func(t *testing.T) { test(t, "") })
	t.Run("set up", func(t *testing.T) { test(t, `umask = "022"`) })
}

func TestUmaskNiceAndLimitsApply(t *testing.T) {
	s := newSite(t, program("p", "umask; nice; ulimit -Sn; ulimit -Hn; ulimit -c", once,
		`umask = "027"`, "nice = 19", `limits = { nofile = "100:200", core = 0 }`))
	equal(t, "the output", s.outputOf(), "0027\n19\n100\n200\n0\n")
}

func TestUmaskAndLimitsAreOtherwiseInherited(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"", "nice = 19"} {
		s := anotherSite(t, program("p", "umask; ulimit -Sn", once, key))
		equal(t, "the output", s.outputOf("sh", "-c", `umask 037; ulimit -Sn 333; exec "$@"`, "sh"), "0037\n333\n")
	}
}

func TestUserGetsItsIDsItsVariablesAndItsOwnStdout(t *testing.T) {
	testenv.NeedRoot(t)
	nobody, err := user.Lookup("nobody")
	if err != nil {
		t.Fatal(err)
	}
	bothWays(t, func(t *testing.T, key string) {
		t.Parallel()
		for name, want := range map[string]string{
			"nobody":      fmt.Sprintln(nobody.Uid, nobody.Gid, nobody.HomeDir, "nobody nobody"),
			"54321":       "54321 54321 / 54321 54321\n",
			"54321:12345": "54321 12345 / 54321 54321\n",
		} {
			s := anotherSite(t, program("p", "echo $(id -u) $(id -G) $HOME $USER $LOGNAME >/dev/stdout", once, key, "user = '"+name+"'"))
			equal(t, "the output as "+name, s.outputOf("setpriv", "--groups", "4,5"), want)
		}
	})
}

func TestWithoutRootOnlyOnesOwnUserWorks(t *testing.T) {
	bothWays(t, func(t *testing.T, key string) {
		uid, gid := os.Geteuid(), os.Getegid()
		s := newSite(t, "")
		cmd := s.Command("tend", "run")
		if uid == 0 {
			testenv.NeedRoot(t)
			uid, gid = 54322, 54322
			cmd = s.CommandAs(54322, "tend", "run")
		}
		s.Write("tend.toml", "[defaults]\nrestart = 'never'\n"+key+"\n"+
			program("own", "./listener.pl own", fmt.Sprintf("user = '%d:%d'", uid, gid))+program("other", "true", "user = '54323'"))

		tend := s.Start(cmd)
		s.listener("own")
		tend.AwaitOutput("other: could not start")
		says(t, tend.Stderr(), "only root can run a program as user 54323")
	})
}

func TestEnvironmentIsLayered(t *testing.T) {
	bothWays(t, func(t *testing.T, key string) {
		s := newSite(t, program("p", "printenv A B C GOMEMLIMIT TEND_PROGRAM TEND_REPLICA PYTHONUNBUFFERED; echo ${NOTIFY_SOCKET-none}", once, key,
			`env_file = "vars"`, `env = { C = "env", GOMEMLIMIT = "not for tend" }`))
		s.Write("vars", "export B=pa$word\nC=file\n")
		equal(t, "the output", s.outputOf("A=tend", "B=tend", "C=tend", "NOTIFY_SOCKET="+s.Path("nobody-listens")),
			"tend\npa$word\nenv\nnot for tend\np\n0\n1\nnone\n")
	})
}

func TestCommandIsSoughtInTheProgramsOwnPathAndDir(t *testing.T) {
	s := newSite(t, program("p", "where", once, `dir = "app"`, `env.PATH = "bin:/usr/bin"`))
	s.Write("app/bin/where", "#!/bin/sh\npwd\n")
	equal(t, "the output", s.outputOf(), s.Path("app")+"\n")
}

func TestLinkInDirIsFollowedAfreshAtEachStart(t *testing.T) {
	s := newSite(t, program("app", "../listener.pl app", `dir = "current"`))
	exits(t, s.start("sh", "-ec", "mkdir v1 v2; ln -s v1 current"), 0)
	s.Run()
	first := s.listener("v1/app")

	exits(t, s.start("ln", "-sfn", "v2", "current"), 0)
	s.Must(first.Signal(syscall.SIGTERM))
	s.listener("v2/app")
}

func TestScriptWithNoInterpreterLineGoesToTheShell(t *testing.T) {
	bothWays(t, func(t *testing.T, key string) {
		s := newSite(t, program("p", "./script word", once, key))
		s.Write("script", "echo got $1\n")
		s.Must(os.Chmod(s.Path("script"), 0o755))
		equal(t, "the output", s.outputOf(), "got word\n")
	})
}

// hostile starts a command with signals ignored and blocked, and a descriptor open.
var hostile = []string{"perl", "-MPOSIX", "-e", `
	$SIG{$_} = 'IGNORE' for qw(HUP INT QUIT PIPE TERM USR1 ALRM TSTP TTOU CHLD RTMAX);
	sigprocmask(SIG_BLOCK, POSIX::SigSet->new(SIGTERM, SIGUSR2, SIGCHLD, SIGALRM));
	dup2(1, 7);
	exec @ARGV`}

const noSignalsSet = "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n"

func TestIgnoredAndBlockedSignalsAreNotInherited(t *testing.T) {
	bothWays(t, func(t *testing.T, key string) {
		s := newSite(t, program("p", "grep -E '^Sig(Blk|Ign)' /proc/self/status", once, key))
		equal(t, "the output", s.outputOf(hostile...), noSignalsSet)
	})
}

func TestOnlyThreeDescriptorsAreInherited(t *testing.T) {
	bothWays(t, func(t *testing.T, key string) {
		s := newSite(t, program("p", "ls /proc/$$/fd; readlink /proc/$$/fd/0", once, key))
		equal(t, "the output", s.outputOf(hostile...), "0\n1\n2\n/dev/null\n")
	})
}

func TestTermIsHeardThoughItWasIgnoredAndBlocked(t *testing.T) {
	s := newSite(t, program("p", "./listener.pl p"))
	tend := s.start("env", append(hostile, "tend", "run")...)
	s.listener("p")
	stops(t, tend, 0)
}

func TestSignalRightAfterASetUpStartIsNotLost(t *testing.T) {
	s := newSite(t, program("many", "sleep 1000", "replicas = 30", "nice = 1"))
	tend := s.supervise()
	tend.AwaitOutput("started")
	stops(t, tend, 0)
}

func TestProgramThatCannotStartSaysWhyAndFailsAlone(t *testing.T) {
	cases := []struct {
		name, command, key, why string
		code                    int
	}{
		{"missing", "no-such-command", "", "no-such-command: command not found in PATH", 127},
		{"local", "listener.pl", "", "did you mean ./listener.pl?", 127},
		{"nowhere", "true", `dir = "no-such-dir"`, "no-such-dir: no such file or directory", 127},
		{"interpreter", "./alien", "", "its interpreter /no/such/python is missing", 127},
		{"crlf", "./windows", "", "has Windows line endings", 127},
		{"mode", "./tend.toml", "", "is not executable (chmod +x)", 126},
		{"folder", "/tmp", "", "/tmp is not a file", 126},
		{"limit", "true", "limits.nofile = 2000000000000", "setting limits.nofile", 126},
	}
	bothWays(t, func(t *testing.T, key string) {
		config := "[defaults]\nrestart = 'never'\n" + key + "\n" + program("sound", "./listener.pl sound")
		for _, c := range cases {
			config += program(c.name, c.command, c.key)
		}
		s := newSite(t, config)
		s.Write("alien", "#!/no/such/python\n")
		s.Write("windows", "#!/bin/sh\r\ntrue\r\n")

		s.Run()
		for _, c := range cases {
			p := s.AwaitState(c.name, "failed")
			says(t, p.Reason, c.why)
			equal(t, c.name+"'s exit code", *p.LastExit, c.code)
		}
		s.untouched("sound")
	})
}

func TestCommandStillBeingWrittenStartsOnceItIsClosed(t *testing.T) {
	s := newSite(t, program("p", "./listener.pl p", `restart = "never"`))
	writer := s.start("sh", "-c", "exec sleep 1000 >>listener.pl")
	s.awaitProcess("sleep")

	s.supervise().AwaitOutput("text file busy")
	writer.Stop()
	s.listener("p")
}

func TestEndIsSeenThoughAGrandchildHoldsThePipe(t *testing.T) {
	s := newSite(t, program("p", "sleep 1000 & exit 4", once))
	exits(t, s.supervise(), 4)
}

func TestRestartPolicies(t *testing.T) {
	s := newSite(t, "[defaults]\nbackoff.min = '1ms'\n"+
		program("always", "true")+
		program("content", "exit 3", `restart = "on-failure"`, "success_codes = [0, 3]")+
		program("limited", "exit 3", `restart = "on-failure"`, "max_restarts = 4")+
		program("never", "exit 3", `restart = "never"`)+
		program("manual", "true", "autostart = false"))
	tend := s.Run()

	equal(t, "content's restarts", s.AwaitState("content", "done").Restarts, 0)
	equal(t, "limited's restarts", s.AwaitState("limited", "failed").Restarts, 4)
	equal(t, "never's restarts", s.AwaitState("never", "failed").Restarts, 0)
	equal(t, "manual's state", s.Program("manual").State, "stopped")
	testenv.Await(t, "restarts", func() bool { return strings.Count(tend.Stderr(), "always: started") > 3 })
}

func TestBrokenStdoutDoesNotEndTend(t *testing.T) {
	s := newSite(t, program("talker", "seq 100000; exec ./listener.pl talker"))
	reader, writer, err := os.Pipe()
	s.Must(err)
	defer writer.Close()
	reader.Close()
	cmd := s.Command("tend", "run")
	cmd.Stdout, cmd.Stderr = writer, writer

	tend := s.Start(cmd)
	s.listener("talker")
	stops(t, tend, 0)
}

func TestLogLevelChoosesWhatTendSays(t *testing.T) {
	t.Parallel()
	lines := []string{"the control socket", "p: started", "stopping with", "ended with exit code 3"}
	for quietness, level := range []string{"debug", "info", "warn", "error"} {
		t.Run(level, func(t *testing.T) {
			s := newSite(t, "log_level = '"+level+"'\n"+program("p", "echo hello; sleep 1000 & exit 3", once))
			r := s.Tend("run")
			equal(t, "the output", r.Stdout, "p | hello\n")
			says(t, r.Stderr, lines[quietness:]...)
			for _, line := range lines[:quietness] {
				omits(t, r.Stderr, line)
			}
		})
	}
}

func TestJSONLogIsOneObjectALine(t *testing.T) {
	s := newSite(t, "log_format = 'json'\n"+program("p", `echo 'say "hi"'; exit 3`, once))
	r := s.Tend("run")
	for line := range strings.Lines(r.Stdout + r.Stderr) {
		var entry struct{ Time string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time == "" {
			t.Errorf("%q is no entry with a time: %v", line, err)
		}
	}
	says(t, r.Stdout, `say \"hi\"`)
	says(t, r.Stderr, `"level":"error"`, "exit code 3", `"program":"p"`)
}
