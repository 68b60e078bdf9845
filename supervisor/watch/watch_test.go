package watch

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"tend/supervisor/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Isolate(m)) }

// scene is a folder, a Watcher, and a set called "config".
type scene struct {
	*Watcher
	t              *testing.T
	dir            string
	fired, reports atomic.Int64
	wantReports    int64
}

// newScene runs setup in a new folder that any user can read.
func newScene(t *testing.T, setup string) *scene {
	s := &scene{t: t, dir: t.TempDir()}
	s.Watcher = New(func(err error) {
		t.Log(err)
		s.reports.Add(1)
	})
	t.Cleanup(func() {
		s.Close()
		if n := s.reports.Load(); n != s.wantReports {
			t.Errorf("%d reports, want %d", n, s.wantReports)
		}
	})
	s.sh("chmod 755 . ..; mkdir -m 777 bell; " + setup)
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *scene) sh(script string) {
	s.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = s.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func (s *scene) path(name string) string { return filepath.Join(s.dir, name) }

func (s *scene) watch(patterns ...string) {
	for i := range patterns {
		patterns[i] = s.path(patterns[i])
	}
	s.Watch("config", patterns, func() { s.fired.Add(1) })
}

func (s *scene) fires() {
	s.t.Helper()
	testenv.Await(s.t, "the change to be reported", func() bool { return s.fired.Swap(0) > 0 })
}

// settle lets other changes go all the way through the Watcher, which gives the
// earlier ones time to.
func (s *scene) settle() {
	var rung atomic.Bool
	s.Watch("bell", []string{s.path("bell/rope")}, func() { rung.Store(true) })
	for range 2 {
		must(s.t, os.WriteFile(s.path("bell/rope"), []byte("x"), 0o644))
		testenv.Await(s.t, "the bell", func() bool { return rung.Swap(false) })
	}
	s.Watch("bell", nil, nil)
}

func (s *scene) silent() {
	s.t.Helper()
	s.settle()
	if s.fired.Load() > 0 {
		s.t.Fatal("a change was reported")
	}
}

// becomeNobody takes away the right to lease root's files and to see its
// descriptors, until the test ends.
func becomeNobody(t *testing.T) {
	testenv.NeedRoot(t)
	must(t, syscall.Setresuid(65534, 65534, 0))
	t.Cleanup(func() { must(t, syscall.Setresuid(0, 0, 0)) })
}

func TestEveryWayOfSaving(t *testing.T) {
	const configMap = `mkdir ..$N; echo x >..$N/f; ln -s ..$N ..tmp; old=$(readlink ..data || :); mv -T ..tmp ..data; rm -rf ${old:-none}`
	for name, c := range map[string]struct{ setup, pattern, save string }{
		"in place":          {"echo x >f", "f", "echo $N >f"},
		"same stamp":        {"echo x >f; touch -d @1 f", "f", "echo $N >f; touch -d @1 f"},
		"rename":            {"echo x >f", "f", "echo $N >t; mv t f"},
		"from elsewhere":    {"mkdir a b; echo x >a/f", "a/f", "echo $N >b/t; mv b/t a/f"},
		"vim":               {"echo x >f", "f", "mv f f~; echo $N >f; rm f~"},
		"delete and create": {"echo x >f; touch -d @1 f", "f", "rm f; echo $N >f; touch -d @1 f"},
		"touch":             {"", "f", "touch -d @$N f"},
		"chmod":             {"echo x >f", "f", "chmod 60$N f"},
		"hard link":         {"mkdir a b; echo x >a/f; ln a/f b/g", "a/f", "echo $N >b/g"},
		"ConfigMap":         {"N=0;" + configMap + "; ln -s ..data/f f", "f", configMap},
		"current":           {"mkdir -p 0/a; echo x >0/a/f; ln -s 0 current", "current/a/f", "cp -al 0 $N; ln -sfn $PWD/$N current"},
		"link's target":     {"mkdir a b; ln -s ../b/g a/f", "a/f", "echo $N >b/t; mv b/t b/g"},
		"link loop mended":  {"ln -s f f", "f", "rm f; echo $N >f"},
		"folders remade":    {"", "a/b/c/f", "rm -rf a; mkdir -p a/b/c; echo $N >a/b/c/f"},
		"parent swapped":    {"mkdir -p a/b; echo x >a/b/f", "a/b/f", "cp -r a new; mv a old$N; mv new a"},
		"glob":              {"", "conf/*.toml", "mkdir -p conf; echo x >conf/$N.toml"},
		"glob in a folder":  {"", "apps/*/f", "mkdir -p apps/$N; echo x >apps/$N/f"},
		"globbed renamed":   {"mkdir 0; echo x >0/f", "[0-9]/f", "mv [0-9] $N"},
		"escaped":           {"", `\[a\]\*`, "echo $N >'[a]*'"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, c.setup)
			s.watch(c.pattern)
			for n := 1; n <= 3; n++ {
				s.sh(fmt.Sprintf("N=%d; %s", n, c.save))
				s.fires()
			}
			// The watches must have followed the file.
			s.settle()
			s.fired.Store(0)
			s.sh("for f in " + c.pattern + `; do echo more >>"$f"; done`)
			s.fires()
			s.sh("rm " + c.pattern)
			s.fires()
		})
	}
}

func TestBindMountedFile(t *testing.T) {
	testenv.NeedRoot(t)
	s := newScene(t, "mkdir host guest; touch host/f guest/f; mount --bind host/f guest/f")
	defer s.sh("umount guest/f")
	s.watch("guest/f")
	s.sh("echo x >host/f")
	s.fires()
}

func TestWhatIsNoChange(t *testing.T) {
	s := newScene(t, "mkdir conf; echo x >f; echo x >conf/a")
	s.watch("f", "conf/*", "*/missing")
	s.sh("cat f; touch -a f; : >>f; ln f link; echo x >log; mv log log.1; mkdir new; touch . conf conf/.a.swp conf/a~ conf/#a#")
	s.silent()
	s.Watch("config", nil, nil)
	s.sh("echo y >f")
	s.silent()
	if n := len(s.inodes.events.WatchList()); n != 0 {
		t.Errorf("%d watches left", n)
	}
}

func TestBusyNeighbour(t *testing.T) {
	s := newScene(t, "echo x >f; touch log; chmod 666 f log")
	becomeNobody(t) // so that writes in the folder raise events
	s.watch("f", "*/missing")
	log, err := os.OpenFile(s.path("log"), os.O_WRONLY, 0)
	must(t, err)
	defer log.Close()
	go func() {
		for err := error(nil); err == nil; {
			_, err = log.WriteAt([]byte("line\n"), 0)
		}
	}()
	s.silent()
	must(t, os.WriteFile(s.path("f"), []byte("new"), 0))
	s.fires()
}

func TestPausedWriter(t *testing.T) {
	for name, c := range map[string]struct {
		open     string
		stranger bool
	}{
		"in place":              {"exec 3>f; echo half >&3", false},
		"anew":                  {"rm f; exec 3>f; echo half >&3", false},
		"another file":          {"exec 3>>g; echo whole >f", false},
		"a stranger's in place": {"exec 3>f; echo half >&3", true},
		"a stranger's anew":     {"rm f; exec 3>f; echo half >&3", true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "echo x >f; echo x >g")
			writer := exec.Command("sh", "-c", "read go; "+c.open+"; read go")
			writer.Dir = s.dir
			stdin, err := writer.StdinPipe()
			must(t, err)
			must(t, writer.Start())
			if c.stranger {
				becomeNobody(t)
			}
			s.watch("f", "g")
			fmt.Fprintln(stdin)
			testenv.Await(t, "the writer to be noticed", func() bool { return s.Writing("config") != "" })
			s.fired.Store(0) // a slow shell may have paused after its rm
			s.silent()
			all := []string{s.path("[fg]")}
			if got, want := s.OpenForWriting(all), s.Writing("config"); got != want {
				t.Errorf("OpenForWriting = %q, want %q", got, want)
			}
			fmt.Fprintln(stdin)
			must(t, writer.Wait())
			s.fires()
			if got := s.Writing("config") + s.OpenForWriting(all); got != "" {
				t.Errorf("still open: %s", got)
			}
		})
	}
}

func TestWriterOfAReplacedFileHoldsNothingUp(t *testing.T) {
	s := newScene(t, "mkdir app new; touch app/f new/f; chmod 777 .")
	old, err := os.OpenFile(s.path("app/f"), os.O_WRONLY, 0)
	must(t, err)
	defer old.Close()
	becomeNobody(t)
	s.watch("app/f")
	fmt.Fprint(old, "half")
	testenv.Await(t, "the writer to be noticed", func() bool { return s.Writing("config") != "" })
	s.mu.Lock() // so that no walk finds the folder missing
	s.sh("mv app old; mv new app")
	s.mu.Unlock()
	s.fires()
}

func TestUnwatchedWriterWithoutLease(t *testing.T) {
	s := newScene(t, "echo x >f; chmod 666 f; mkfifo pipe")
	becomeNobody(t)
	for flag, want := range map[int]string{os.O_RDONLY: "", os.O_WRONLY: s.path("f")} {
		f, err := os.OpenFile(s.path("f"), flag, 0)
		must(t, err)
		if got := s.OpenForWriting([]string{s.path("*")}); got != want {
			t.Errorf("flag %d: got %q, want %q", flag, got, want)
		}
		must(t, f.Close())
	}
}

func TestReplacingASetLosesNoChange(t *testing.T) {
	s := newScene(t, "echo x >f")
	s.watch("f")
	s.inodes.close() // so that only Watch itself can notice
	s.mu.Lock()
	s.inodes = inodes{}
	s.sets["config"].interests = nil
	s.mu.Unlock()
	s.sh("echo changed >f")
	s.watch("g")
	s.fires()
	s.sh("echo again >f")
	s.silent()
}

func TestOverflow(t *testing.T) {
	limit, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	must(t, err)
	var queue int
	_, err = fmt.Sscan(string(limit), &queue)
	must(t, err)
	s := newScene(t, "touch f a b")
	s.watch("f")
	s.mu.Lock()
	for i := range queue + 5000 { // more than fsnotify's buffer holds besides
		must(t, os.Chmod(s.path("ab"[i%2:][:1]), 0o644))
	}
	s.sh("echo x >t; mv t f")
	s.mu.Unlock()
	s.fires()
}

func TestPollsWithoutAnInstance(t *testing.T) {
	s := newScene(t, "touch f; echo 1 >a; echo 2 >b")
	s.wantReports = 1
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	s.watch("f")
	for _, next := range []string{"a", "b"} {
		must(t, os.Rename(s.path(next), s.path("f")))
		s.fires()
	}
}

func TestUnreadableFolders(t *testing.T) {
	s := newScene(t, "mkdir -m 711 home; mkdir -m 777 home/app; mkdir -m 733 drop")
	becomeNobody(t)
	s.watch("home/app/f")
	s.sh("echo x >home/app/f")
	s.fires()
	if s.reports.Load() != 0 {
		t.Error("polls because of a folder on the way")
	}
	s.wantReports = 1
	s.watch("drop/f")
	s.sh("echo x >drop/f")
	s.fires()
}

func TestManySetsAndFilesThenIdle(t *testing.T) {
	const n = 1000
	s := newScene(t, fmt.Sprintf("mkdir conf; cd conf; seq %d | xargs touch", n))
	var wrong, right atomic.Int64
	start := time.Now()
	for i := 1; i <= n; i++ {
		count := &wrong
		if i == 7 {
			count = &right
		}
		s.Watch(fmt.Sprint(i), []string{s.path(fmt.Sprint("conf/", i))}, func() { count.Add(1) })
	}
	s.watch("conf/*")
	t.Logf("set up in %v", time.Since(start))
	s.sh("echo x >t; mv t conf/7")
	start = time.Now()
	s.fires()
	t.Logf("reported in %v", time.Since(start))
	s.settle()
	if right.Load() != 1 || wrong.Load() != 0 {
		t.Errorf("the changed set fired %d times and the others %d", right.Load(), wrong.Load())
	}
	testenv.Await(t, "all timers to stop", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, set := range s.sets {
			if !set.due.IsZero() {
				return false
			}
		}
		return true
	})
}

// The kernel's own account shows that addOnly still works on this fsnotify.
func TestOwnFolderRaisesNoWriteEvents(t *testing.T) {
	s := newScene(t, "touch f")
	s.watch("f")
	infos, err := filepath.Glob("/proc/self/fdinfo/*")
	must(t, err)
	for path, want := range map[string]bool{s.dir: false, s.path("f"): true} {
		st, err := stampOf(path)
		must(t, err)
		var device, mask uint32
		for _, name := range infos {
			info, _ := os.ReadFile(name) // one was Glob's own
			if _, rest, ok := strings.Cut(string(info), fmt.Sprintf(" ino:%x ", st.id.ino)); ok {
				_, err = fmt.Sscanf(rest, "sdev:%x mask:%x", &device, &mask)
				must(t, err)
			}
		}
		if mask == 0 || (mask&syscall.IN_MODIFY != 0) != want || (mask&syscall.IN_CLOSE_WRITE != 0) != want {
			t.Errorf("%s has the mask %#x", path, mask)
		}
	}
}
