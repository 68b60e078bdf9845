package proctable

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"tend/supervisor/testenv"
)

// project makes a folder of programs that wait on their standard input, and enters it.
func project(t *testing.T) string {
	testenv.Need(t, "perl", "python3", "busybox", "awk", "bash")
	dir := t.TempDir()
	t.Chdir(dir)
	// A version manager's python3 is a wrapper around the real one.
	python := must(exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output())
	t.Setenv("PATH", filepath.Dir(string(python))+":"+os.Getenv("PATH"))
	run(t, `
		mkdir -p other releases/1 releases/2 hard; ln -s releases/1 current
		script() { printf '#!%s\n%s\n' "$2" "$3" >$1; chmod +x $1; }
		script job.pl "$(command -v perl) -w" '<STDIN>;'
		script env.pl '/usr/bin/env perl' '<STDIN>;'
		script roams.pl '/usr/bin/env perl' 'chdir "/"; <STDIN>;'
		script forks.pl '/usr/bin/env perl' 'fork; <STDIN>;'
		script job.py '/usr/bin/env python3' 'input()'
		script job.sh /bin/sh 'read x'
		script job.awk "$(command -v awk) -f" '{ n++ }'
		script split.awk '/usr/bin/env -S awk -v a=1 -f' '{ n++ }'
		cp /bin/cat app; ln app hard/twin; ln -s app alias; ln -s job.pl alias.pl
		for d in other releases/1 releases/2; do cp app job.pl job.py $d; done
		ln -s "$(command -v busybox)" cat; ln -s "$(command -v busybox)" sort
		cp "$(command -v busybox)" hard; ln hard/busybox hard/cat; ln hard/busybox hard/sort`)
	return dir
}

func run(t *testing.T, script string) {
	t.Helper()
	if out, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// command reads "[DIR:] WORDS", with @ for the project and _ for a space.
// Without DIR, any directory will do.
func command(root, line string) Command {
	c := Command{Dir: root, AnyDir: true, UID: uint32(os.Getuid())}
	if dir, rest, ok := strings.Cut(line, ": "); ok {
		c.Dir, c.AnyDir, line = filepath.Join(root, dir), false, rest
	}
	for word := range strings.FieldsSeq(line) {
		c.Args = append(c.Args, strings.NewReplacer("@", root, "_", " ").Replace(word))
	}
	if c.Path = within(c.Dir, c.Args[0]); !strings.Contains(c.Args[0], "/") {
		c.Path = must(exec.LookPath(c.Args[0]))
	}
	return c
}

// byHand runs a line of shell, and waits until its program has taken a byte of input.
func byHand(t *testing.T, root, line string) Process {
	cmd := exec.Command("bash", "-c", strings.ReplaceAll(line, "@", root))
	in := must(cmd.StdinPipe())
	must(in.Write([]byte("x")))
	p := start(t, cmd)
	testenv.Await(t, line+" to read its input", func() bool {
		return must(unix.IoctlGetInt(int(in.(*os.File).Fd()), unix.TIOCINQ)) == 0
	})
	return p
}

func copiesOf(c Command) []int { return pidsOf(must(Scan(nil)).Copies(c)) }

func TestCopies(t *testing.T) {
	const (
		replace = "cp app new; mv new app; cp job.pl new; mv new job.pl"
		deploy  = "ln -sfn releases/2 current"
	)
	type lines = []string
	tests := []struct {
		running, then string
		copyOf, not   lines
	}{
		{"exec ./job.pl a b", "",
			lines{"./job.pl a b", "perl @/job.pl a b", "perl -w -I lib -Mstrict -- job.pl a b", "./alias.pl a b", ".: ./job.pl a b"},
			lines{"./job.pl a", "./job.pl a_b", "./job.pl a b c", "other/job.pl a b", "other: ../job.pl a b", "perl -c job.pl a b"}},
		{"cd other; exec perl -l ../alias.pl", "", lines{"./job.pl", "other: @/job.pl"}, lines{".: ./job.pl", "other: ./job.pl", "perl"}},
		{"exec ./env.pl", "", lines{"./env.pl", "perl env.pl", "env perl env.pl"}, lines{"./job.pl"}},
		{"exec ./roams.pl", "", lines{"./roams.pl"}, lines{".: ./roams.pl"}},
		{"exec ./forks.pl", "", lines{"./forks.pl"}, nil},
		{"exec bash -euo pipefail job.sh", "", lines{"./job.sh", "sh job.sh"}, lines{"sh -n job.sh", "sh -c job.sh"}},
		{"exec busybox sh job.sh", "", lines{"./job.sh"}, nil},
		{"exec python3 -u -X dev job.py", "", lines{"./job.py", "python3 @/job.py"}, lines{"python3 -m job.py"}},
		{"exec python3 -um job", "", lines{".: python3 -m job", ".: python3 -B -mjob"}, lines{"other: python3 -m job", ".: python3 -m work"}},
		{"exec ./job.awk", "", lines{"@/job.awk", "awk -f @/job.awk"}, lines{"./split.awk"}},
		{"exec ./split.awk", "", lines{"@/split.awk"}, lines{"./job.awk"}},
		{"exec ./alias", "", lines{"./app", "./alias", "hard/twin"}, lines{"other/app", "./app -u"}},
		{"PATH=@:$PATH; exec app", "", lines{"./app"}, lines{"other/app"}},
		{"exec sh -c 'read x; :'", "", lines{".: /bin/sh -c read_x;_:"}, lines{"other: /bin/sh -c read_x;_:", ".: /bin/sh -c read_y;_:"}},

		{"exec ./cat -", "", lines{"./cat -", "busybox cat -"}, lines{"./sort -", "busybox sort -"}},
		{"exec busybox sort -", "", lines{"./sort -"}, lines{"./cat -", "./cat sort -"}},
		{"exec hard/cat -", "", lines{"hard/cat -", "hard/busybox cat -"}, lines{"hard/sort -"}},

		{"exec ./alias", replace, lines{"./app"}, lines{"other/app"}},
		{"PATH=@:$PATH; exec app", "mv app old; cp old app", lines{"./app"}, lines{"other/app"}},
		{"exec ./job.pl", replace, lines{"./job.pl"}, nil},
		{"exec @/current/app", deploy, lines{"current/app"}, lines{"./app", "current: ./app"}},
		{"PATH=@/current:$PATH; exec app", deploy, lines{"current/app"}, nil},
		{"cd current; exec ./job.pl", deploy, lines{"current: ./job.pl", "@/current/job.pl"}, lines{"other: ./job.pl"}},
		{"cd current; exec ./app", deploy + "; rm -r releases/1", lines{"current: ./app"}, nil},
		{"cd -P current; exec @/current/app", deploy, lines{"current: ./app"}, nil},
		{"cd releases/1; exec ./app", deploy, lines{"releases/1/app"}, lines{"current: ./app", "current/app"}},

		{"exec cat job.pl -", "", nil, lines{"./job.pl", "./job.pl -"}},
		{"exec perl env.pl job.pl", "", nil, lines{"./job.pl"}},
		{"exec perl -le '<STDIN>' job.pl", "", nil, lines{"./job.pl"}},
		{"exec python3 -m job job.py", "", nil, lines{"./job.py"}},
		{"exec sh -c 'read x' ./job.pl", "", nil, lines{"./job.pl"}},
		{"cd other; exec env PWD=@ ./job.pl", "", nil, lines{"./job.pl"}},
		{"cd other; exec env PWD=@/current ./app", "", nil, lines{"current: ./app", "current/app"}},
	}
	for i, test := range tests {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			root := project(t)
			p := byHand(t, root, test.running)
			run(t, test.then)
			table := must(Scan(nil))
			for _, line := range test.copyOf {
				if got := pidsOf(table.Copies(command(root, line))); !slices.Equal(got, []int{p.PID}) {
					t.Errorf("%q (pid %d): the copies of %q are %v", test.running, p.PID, line, got)
				}
			}
			for _, line := range test.not {
				if got := table.Copies(command(root, line)); len(got) > 0 {
					t.Errorf("%q counts as a copy of %q", test.running, line)
				}
			}
		})
	}
}

func TestCopiesComeOldestFirstWhileTheyLive(t *testing.T) {
	root := project(t)
	job := command(root, "./job.pl")
	first := byHand(t, root, "exec ./job.pl")
	wrapper := byHand(t, root, "./job.pl; :")
	second := must(Tree(wrapper.PID))[1]
	table := must(Scan(nil))
	if got := pidsOf(table.Copies(job)); !slices.Equal(got, []int{first.PID, second.PID}) {
		t.Errorf("got %v, want %d and %d", got, first.PID, second.PID)
	}
	if got := must(Scan(func(pid int) bool { return pid == second.PID })).Copies(job); len(got) != 1 || got[0].ID != first.ID {
		t.Errorf("skipping the second: got %v", got)
	}
	_ = first.Signal(unix.SIGKILL)
	_ = first.Wait(t.Context())
	if got := pidsOf(table.Copies(job)); !slices.Equal(got, []int{second.PID}) {
		t.Errorf("with the first a zombie: got %v", got)
	}
}

func TestCopiesByUserAndNamespace(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Need(t, "unshare")
	const script = "echo; read x"
	roots := startReady(t, shell(script)).PID
	nobodys := startReady(t, as(nobody, shell(script))).PID
	startReady(t, as(4321, shell(script)))
	startReady(t, exec.Command("unshare", "-pf", "sh", "-c", script))

	c := Command{Path: "/bin/sh", Args: []string{"sh", "-c", script}, AnyDir: true}
	if got := copiesOf(c); !slices.Equal(got, []int{roots}) {
		t.Errorf("for root: got %v, want %d", got, roots)
	}
	c.UID = nobody
	check := func() {
		if got := copiesOf(c); !slices.Equal(got, []int{roots, nobodys}) {
			t.Errorf("for nobody: got %v, want %d and %d", got, roots, nobodys)
		}
	}
	check()
	withoutPrivilege(t, check)
}

func TestMatch(t *testing.T) {
	testenv.Need(t, "perl")
	p := startReady(t, exec.Command("perl", "-e", `$0 = "worker: idle"; fork or <STDIN>; $| = 1; print "\n"; <STDIN>`))
	c := Command{UID: uint32(os.Getuid()), Match: regexp.MustCompile(`^worker: \w+$`)}
	if got := copiesOf(c); !slices.Equal(got, []int{p.PID}) {
		t.Errorf("got %v, want %d", got, p.PID)
	}
	// The parent runs this test binary too.
	c.Match = regexp.MustCompile(regexp.QuoteMeta(os.Args[0]))
	if got := copiesOf(c); len(got) > 0 {
		t.Errorf("the caller or its ancestors match: %v", got)
	}
}

func TestKey(t *testing.T) {
	root := project(t)
	seen := map[string]string{}
	for _, spellings := range [][]string{
		{"./job.pl", "@/alias.pl", "perl -w job.pl", "perl other/../job.pl", "current/../../job.pl"},
		{".: ./job.pl", "other/..: perl @/job.pl"},
		{"other: @/job.pl"}, {"other/job.pl"}, {"perl -c job.pl"}, {"./job.pl a b"}, {"./job.pl a_b"},
		{"current: ./app", "releases/1: @/current/app"},
		{"./job.awk", "awk -f job.awk"},
		{"./cat f", "busybox cat f"}, {"./sort f"},
		{"hard/cat", "hard/busybox cat"}, {"hard/sort"},
		{".: python3 -m job", ".: python3 -um job"},
		{".: sh -c a|b", ".: /bin/sh -c a|b"},
	} {
		key := command(root, spellings[0]).Key()
		if other, ok := seen[key]; ok {
			t.Errorf("%q and %q share a key", other, spellings[0])
		}
		seen[key] = spellings[0]
		for _, line := range spellings {
			c := command(root, line)
			c.UID, c.Match = 4321, regexp.MustCompile("x")
			if c.Key() != key {
				t.Errorf("%q and %q differ", spellings[0], line)
			}
		}
	}
}

func TestGivesPath(t *testing.T) {
	for line, want := range map[string]bool{
		"./job.pl": true, "perl /opt/job.pl": true, "/usr/bin/perl job.pl": true, "/opt/app -v": true,
		"npm start": false, "perl job.pl": false, "tail /var/log/x": false, "/bin/sh -c ./x": false, "/v/bin/python3 -m app": false,
	} {
		if got := (Command{Args: strings.Fields(line), Dir: "/"}).GivesPath(); got != want {
			t.Errorf("%q: got %v", line, got)
		}
	}
}

// crowd starts n processes under one shell; the line may use their number, $i.
func crowd(t testing.TB, n int, line string) Process {
	return startReady(t, shell(fmt.Sprintf("for i in $(seq %d); do %s & done; echo; read x", n, line)))
}

func BenchmarkAmong5000(b *testing.B) {
	const n = 5000
	p := crowd(b, n, "sleep 1000$i")
	sleep := Command{Path: must(exec.LookPath("sleep")), Dir: must(os.Getwd()), UID: uint32(os.Getuid())}
	bench := func(name string, f func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				f()
			}
		})
	}
	bench("Get", func() { must(Get(p.PID)) })
	bench("Key", func() { sleep.Key() })
	bench("PIDs", func() { must(PIDs()) })
	bench("Snapshot", func() { must(Snapshot()) })
	bench("Tree", func() { must(Tree(p.PID)) })
	bench("Scan", func() { must(Scan(nil)) })
	bench("ScanAndMiss", func() { must(Scan(nil)).Copies(sleep) })
	bench("ScanAndFindEach", func() {
		table, c := must(Scan(nil)), sleep
		for i := range n {
			if c.Args = []string{"sleep", fmt.Sprint(1000, "", i+1)}; len(table.Copies(c)) != 1 {
				b.Errorf("no copy of %v", c.Args)
			}
		}
	})
}
