package config

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// secret is in tend's environment as SECRET, and no error may show it.
const secret = "hunter2"

var testEnv = []string{"HOME=/home/me", "PATH=/bin", "SECRET=" + secret, "EMPTY=", "TWO=a b", "NOTIFY_SOCKET=/run/notify"}

// web is the start of a valid program: the next line is the fourth.
const web = "[[program]]\nname = 'web'\ncommand = 'serve'\n"

func program(name, more string) string {
	return fmt.Sprintf("[[program]]\nname = %q\ncommand = 'run'\n%s\n", name, more)
}

// write makes tend.toml, and the files that others lists as name, text, name, text.
func write(t testing.TB, dir, main string, others ...string) string {
	t.Helper()
	for pair := range slices.Chunk(append(others, "tend.toml", main), 2) {
		path := filepath.Join(dir, pair[0])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(pair[1]), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "tend.toml")
}

func mustLoad(t testing.TB, path string, opt Options) *Config {
	t.Helper()
	opt.Environ = testEnv
	c, _, err := Load(path, opt)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func load(t *testing.T, main string, others ...string) *Config {
	t.Helper()
	return mustLoad(t, write(t, t.TempDir(), main, others...), Options{})
}

func loadSpec(t *testing.T, main string, others ...string) *Spec {
	t.Helper()
	return load(t, main, others...).Programs[0].Replicas[0]
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func names(c *Config) (names []string) {
	for _, p := range c.Programs {
		names = append(names, p.Name)
	}
	return names
}

func TestDefaults(t *testing.T) {
	c := load(t, web)
	want := Spec{
		Process:      Process{Command: Command{Text: "serve", Args: []string{"serve"}}, Dir: filepath.Dir(c.Path)},
		SuccessCodes: []int{0},
		Backoff:      Backoff{100 * time.Millisecond, 30 * time.Second, 10 * time.Second},
		MaxRestarts:  Unlimited,
		StopSignal:   syscall.SIGTERM,
		StopTimeout:  30 * time.Second,
		Log:          Log{MaxSize: 50 << 20, Keep: 5},
	}
	equal(t, "program", c.Programs, []*Program{{Name: "web", Autostart: true, Replicas: []*Spec{&want}}})
	equal(t, "settings", c.settings(), Config{AutoReload: true})
}

const everyKey = `
auto_reload = "no"
shutdown_timeout = 90
log_format = "JSON"
log_level = "warning"
metrics = 9100

[[program]]
name = "web"
command = ["serve", "$A b", 80]
dir = "/srv"
env = { PORT = 8080, ON = true, RATIO = 0.5 }
user = "54321:7"
umask = 0o27
nice = -5
limits = { nofile = 4_096, core = "0:unlimited", as = "1GB", cpu = "1m" }
listen = [":80", "udp://[::1]:53", "unix:///run/a.sock", "@b", 81]
autostart = false
replicas = "${WORKERS:-1}"
essential = true
restart = "on_failure"
success_codes = [0, 2]
backoff = { min = 0.5, max = "1d", reset = "1h30m" }
max_restarts = 3
on_failure = "page 'on call'"
restart_on_change = "~/src/*.py"
stop_signal = "sigusr1"
stop_timeout = "5 min"
stop_scope = "tree"
stop_command = "kill $TEND_PID"
forward_signals = ["hup", 12]
on_duplicate = "replace"
duplicate_match = '^serve\b'
cluster_lock = "postgresql://u:${SECRET}@a,b/db"
ready = { notify = true, timeout = 5 }
health = { http = "http://localhost:${PORT}/", interval = 1, timeout = 2, failures = 4 }
max_memory = "1.5g"
log = { file = "/log/${TEND_PROGRAM}", max_size = "50m", keep = 0, compress = true, format = "raw" }
`

func TestEveryKey(t *testing.T) {
	c := load(t, everyKey)
	equal(t, "settings", c.settings(), Config{ShutdownTimeout: 90 * time.Second, LogFormat: JSON, LogLevel: slog.LevelWarn, Metrics: "127.0.0.1:9100"})
	equal(t, "autostart", c.Programs[0].Autostart, false)
	equal(t, "spec", *c.Programs[0].Replicas[0], Spec{
		Process: Process{
			Command:  Command{Text: "serve '$A b' 80", Args: []string{"serve", "$A b", "80"}},
			Dir:      "/srv",
			DirGiven: true,
			Env:      []Secret{"ON=true", "PORT=8080", "RATIO=0.5"},
			User:     &User{UID: 54321, GID: 7, Groups: []uint32{7}, Name: "54321", Home: "/"},
			Umask:    new(fs.FileMode(0o27)),
			Nice:     new(-5),
			Limits: []Limit{
				{"cpu", unix.RLIMIT_CPU, 60, 60},
				{"core", unix.RLIMIT_CORE, 0, unix.RLIM_INFINITY},
				{"nofile", unix.RLIMIT_NOFILE, 4096, 4096},
				{"as", unix.RLIMIT_AS, 1 << 30, 1 << 30},
			},
			Listen:      []Address{{"tcp", ":80"}, {"udp", "[::1]:53"}, {"unix", "/run/a.sock"}, {"unix", "@b"}, {"tcp", "127.0.0.1:81"}},
			Notify:      true,
			ClusterLock: "postgresql://u:" + secret + "@a,b/db",
		},
		Restart:         RestartOnFailure,
		SuccessCodes:    []int{0, 2},
		Backoff:         Backoff{500 * time.Millisecond, day, 90 * time.Minute},
		MaxRestarts:     3,
		Essential:       true,
		OnFailure:       &Command{Text: "page 'on call'", Args: []string{"page", "on call"}},
		StopSignal:      syscall.SIGUSR1,
		StopTimeout:     5 * time.Minute,
		StopScope:       StopTree,
		StopCommand:     &Command{Text: "kill $TEND_PID", Args: []string{"/bin/sh", "-c", "kill $TEND_PID"}, Shell: true},
		ForwardSignals:  []syscall.Signal{syscall.SIGHUP, syscall.SIGUSR2},
		OnDuplicate:     DuplicateReplace,
		DuplicateMatch:  regexp.MustCompile(`^serve\b`),
		Ready:           &Ready{Notify: true, Timeout: 5 * time.Second},
		Health:          &Health{Check{HTTP: "http://localhost:8080/"}, time.Second, 2 * time.Second, 4},
		MaxMemory:       3 << 29,
		RestartOnChange: []string{"/src/*.py"},
		Log:             Log{File: "/log/web", MaxSize: 50 << 20, Compress: true, Format: Raw},
	})
}

func TestJobs(t *testing.T) {
	s := loadSpec(t, web+"schedule = '@daily'\ntimezone = 'Asia/Tokyo'\nmax_runtime = '2h'\noverlap = 'queue'\ncatch_up = true\nfinish_timeout = 3")
	equal(t, "schedule", s.Job.Schedule.String(), "@daily (Asia/Tokyo)")
	equal(t, "job", *s.Job, Job{0, s.Job.Schedule, 2 * time.Hour, OverlapQueue, true, 3 * time.Second})

	path := write(t, t.TempDir(), web+"every = 30")
	for init, want := range map[bool]time.Duration{false: time.Hour, true: 20 * time.Second} {
		job := mustLoad(t, path, Options{Init: init}).Programs[0].Replicas[0].Job
		equal(t, "job", *job, Job{Every: 30 * time.Second, FinishTimeout: want})
	}
}

func TestDefaultsTable(t *testing.T) {
	for _, c := range []struct {
		defaults, own string
		change        func(*Spec) // from a service that sets nothing
	}{
		{"stop_timeout = 1", "", func(s *Spec) { s.StopTimeout = time.Second }},
		{"success_codes = [1, 2]", "success_codes = 3", func(s *Spec) { s.SuccessCodes = []int{3} }},
		{"", "essential = true", func(s *Spec) { s.Essential, s.Restart = true, RestartNever }},
		{"log = { file = '/a', keep = 1 }", "log.keep = 2", func(s *Spec) { s.Log.File, s.Log.Keep = "/a", 2 }},
		{"log.file = '/a'", "log = false", func(s *Spec) { s.Log.Discard = true }},
		{"log = false", "log.format = 'raw'", func(s *Spec) { s.Log.Format = Raw }},
		{"log = '/a'", "log.keep = 2", func(s *Spec) { s.Log.File, s.Log.Keep = "/a", 2 }},
		{"log.keep = 2", "log = '/a'", func(s *Spec) { s.Log.File, s.Log.Keep = "/a", 2 }},
		{"log.file = '/a'", "log = true", func(*Spec) {}},
		{"log.file = '/a'", "log.file = '/dev/stdout'", func(*Spec) {}},
		{"backoff.max = 1", "backoff.min = 2", func(s *Spec) { s.Backoff.Min, s.Backoff.Max = 2*time.Second, 2*time.Second }},
		{"", "backoff.max = '1ms'", func(s *Spec) { s.Backoff.Min, s.Backoff.Max = time.Millisecond, time.Millisecond }},
		{"timezone = 'UTC'\nmax_runtime = 1\nhealth.interval = 1\nready.timeout = 1", "", func(*Spec) {}},
		{"restart = 'always'\nready.tcp = 1\nhealth.tcp = 1\nevery = 1", "oneshot = true", func(s *Spec) { s.Oneshot, s.Restart = true, RestartNever }},
		{"oneshot = true\nschedule = '@daily'\ncatch_up = true", "every = 1", func(s *Spec) {
			s.Job, s.Restart = &Job{Every: time.Second, FinishTimeout: time.Hour}, RestartNever
		}},
		{"ready = { tcp = 1, timeout = 2 }", "ready.unix = '/s'", func(s *Spec) {
			s.Ready = &Ready{Check: &Check{Dial: &Address{"unix", "/s"}}, Timeout: 2 * time.Second}
		}},
		{"", "ready.after = '2m'", func(s *Spec) { s.Ready = &Ready{After: 2 * time.Minute, Timeout: 3 * time.Minute} }},
		{"", "ready.log = 'up'", func(s *Spec) { s.Ready = &Ready{Log: regexp.MustCompile("up"), Timeout: time.Minute} }},
		{"", "health.exec = 'ok'", func(s *Spec) {
			s.Health = &Health{Check{Exec: &Command{Text: "ok", Args: []string{"ok"}}}, 10 * time.Second, 5 * time.Second, 3}
		}},
		{
			"ready.tcp = 1\nhealth.tcp = 1\nuser = 0\non_failure = 'x'\ncluster_lock = 'postgres://h'\nmax_restarts = 1\nduplicate_match = 'x'",
			"ready = false\nhealth = false\nuser = ''\non_failure = ''\ncluster_lock = '${DB:-}'\nmax_restarts = 'unlimited'\nduplicate_match = ''",
			func(*Spec) {},
		},
	} {
		got, want := *loadSpec(t, "[defaults]\n"+c.defaults+"\n"+web+c.own), Defaults()
		want.Process.Command, want.Process.Dir = got.Process.Command, got.Process.Dir
		c.change(&want)
		equal(t, c.own+" over "+c.defaults, got, want)
	}
}

func TestReplicas(t *testing.T) {
	c := load(t, program("same", "replicas = 3")+program("none", "replicas = 0")+
		program("own", "replicas = '${N}'\nenv = { N = 2, PORT = '800${TEND_REPLICA}' }\nstop_command = 'stop $PORT'"))
	same, own := c.Programs[0].Replicas, c.Programs[2].Replicas
	equal(t, "counts", []int{len(same), len(c.Programs[1].Replicas), len(own)}, []int{3, 0, 2})
	equal(t, "one spec for all", same[0] == same[2], true)
	equal(t, "replica 0", own[0].StopCommand.Args, []string{"stop", "8000"})
	equal(t, "replica 1", own[1].StopCommand.Args, []string{"stop", "8001"})
}

func TestOrder(t *testing.T) {
	c := load(t, "defaults.depends_on = 'db'\n"+program("web", "depends_on = ['cache', 'db', 'db']")+program("z", "")+program("db", "")+program("cache", ""))
	equal(t, "order", names(c), []string{"db", "cache", "web", "z"})
	equal(t, "depends_on", c.Programs[2].DependsOn, []string{"cache", "db"})
}

func TestWindowsFile(t *testing.T) {
	s := loadSpec(t, "\uFEFF"+strings.ReplaceAll(web+"env.A = '''\nx\ny'''\nenv_file = 'e'", "\n", "\r\n"), "e", "\uFEFFB=1\r\n")
	equal(t, "env", s.Process.Env, []Secret{"A=x\ny", "B=1"})
}

func TestIncludes(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd [name]")
	path := write(t, dir, "include = ['conf.d/*', '*.toml', 'conf.d/b.toml', 'none/*.toml']\n[defaults]\nlog = 'main.log'\nnice = 1\n"+web,
		"conf.d/b.toml", "defaults.nice = 2\n"+program("b", "env_file = 'sub/env'"),
		"conf.d/a.toml", program("a", ""),
		"conf.d/off.toml", "# [[program]]",
		"conf.d/sub/env", "A=1",
		"conf.d/.#a.toml", "junk", "conf.d/a.toml~", "junk")
	c := mustLoad(t, path, Options{})
	equal(t, "programs", names(c), []string{"web", "a", "b"})
	a, b := c.Programs[1].Replicas[0], c.Programs[2].Replicas[0]
	equal(t, "paths", []string{b.Process.Dir, b.Log.File}, []string{dir + "/conf.d", dir + "/main.log"})
	equal(t, "nice", []int{*a.Process.Nice, *b.Process.Nice}, []int{1, 2})

	_, sources, _ := Load(path, Options{})
	var want []string
	for _, name := range []string{"tend.toml", "conf.d/*", "conf.d/sub/env", "*.toml", "conf.d/b.toml", "none/*.toml"} {
		want = append(want, filepath.Dir(dir)+`/odd \[name]/`+name)
	}
	equal(t, "patterns", sources.Patterns, want)
}

func TestFragmentMayDependOnUnknownPrograms(t *testing.T) {
	c := mustLoad(t, write(t, t.TempDir(), web+"depends_on = 'db'"), Options{Fragment: true})
	equal(t, "depends_on", c.Programs[0].DependsOn, []string{"db"})
}

func TestSourcesFollowEveryFile(t *testing.T) {
	dir, main := t.TempDir(), "include = '*.inc'\n"+web+"env_file = 'env'"
	seen := map[[32]byte]bool{}
	for _, change := range [][]string{nil, {"env", ""}, {"env", "A=1"}, {"env", "A=2"}, {"a.inc", "["}, {"a.inc", "#"}, {"b.inc", "#"}} {
		path := write(t, dir, main, change...)
		_, sources, _ := Load(path, Options{})
		_, again, _ := Load(path, Options{})
		equal(t, "patterns", sources.Patterns, []string{path, dir + "/env", dir + "/*.inc"})
		equal(t, "a second read", again, sources)
		equal(t, fmt.Sprint("digest seen before ", change), seen[sources.Digest], false)
		seen[sources.Digest] = true
	}
}

func TestFind(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("TEND_CONFIG", "")
	find := func(flag, want string, wantErr error) {
		t.Helper()
		if got, err := Find(flag); got != want || !errors.Is(err, wantErr) {
			t.Errorf("Find(%q) = %q, %v; want %q, %v", flag, got, err, want, wantErr)
		}
	}
	if _, err := os.Lstat("/etc/tend/tend.toml"); err != nil {
		find("", "", ErrNotFound)
	}
	if err := os.Symlink("elsewhere", "tend.toml"); err != nil {
		t.Fatal(err)
	}
	find("", dir+"/tend.toml", nil)
	t.Setenv("TEND_CONFIG", "env.toml")
	find("", dir+"/env.toml", nil)
	find("flag.toml", dir+"/flag.toml", nil)
}

func BenchmarkLoad(b *testing.B) {
	var text strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&text, "[[program]]\nname = \"p%d\"\ncommand = \"worker --id %[1]d\"\nstop_timeout = \"5s\"\n\n", i)
	}
	path := write(b, b.TempDir(), text.String())
	b.ReportAllocs()
	for b.Loop() {
		mustLoad(b, path, Options{})
	}
}
