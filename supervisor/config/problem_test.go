package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// problemsOf returns the error of a bad config, with its folder left out.
func problemsOf(t *testing.T, path string) string {
	t.Helper()
	c, _, err := Load(path, Options{Environ: testEnv})
	if _, ok := errors.AsType[Problems](err); !ok || c != nil {
		t.Errorf("got a config and error %v, want only Problems", err)
		return ""
	}
	if strings.Contains(err.Error(), secret) {
		t.Errorf("a secret shows: %v", err)
	}
	return strings.ReplaceAll(err.Error(), filepath.Dir(path)+"/", "")
}

func problems(t *testing.T, main string, others ...string) string {
	t.Helper()
	return problemsOf(t, write(t, t.TempDir(), main, others...))
}

func wantOne(t *testing.T, input, got, start, part string) {
	t.Helper()
	if !strings.HasPrefix(got, start) || !strings.Contains(got, part) || strings.Contains(got, "\n") {
		t.Errorf("%.200s\n got %.500s\nwant %s ... %s", input, got, start, part)
	}
}

func TestAllProblemsComeAtOnce(t *testing.T) {
	got := problems(t, `include = "*.inc"
[defaults]
nice = 99
[[program]]
name = "worker"
command = """
run [[program]] \
  x = 1"""
stop_timout = 5
depends_on = [
  "b", # [ ' "
  "wroker",
]
env_file = "env"
[program.log]
"keep" = -1
[[program]]
name = "b"
stop_timout = 5
depends_on = "c"
`, "a.inc", program("c", "depends_on = 'worker'")+program("b", ""), "env", "A='1\n2'\n"+secret+"\nB=${NOPE}")
	want := `tend.toml:3: program "worker": nice: "99" is not valid: use a whole number from -20 to 19
tend.toml:9: program "worker": unknown key "stop_timout" (did you mean "stop_timeout"?)
tend.toml:12: program "worker": depends_on: no program is named "wroker" (did you mean "worker"?)
tend.toml:16: program "worker": log.keep: "-1" is not valid: use a whole number, 0 or more
tend.toml:17: program "b": no command: add command = "..."
tend.toml:19: program "b": unknown key "stop_timout" (did you mean "stop_timeout"?)
a.inc:4: program "c": depends_on: a cycle, worker -> b -> c -> worker: remove one link
a.inc:6: program "b": the name is already used at tend.toml:18: rename one
env:3: expected KEY=value; a value of several lines needs quotes
env:4: program "worker": B: ${NOPE} is not set: set it, or give a default with ${NOPE:-default}`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestBadKeysAndValues(t *testing.T) {
	for text, want := range map[string]string{
		"Restart = 'never'":                        `did you mean "restart"`,
		"numprocs = 2":                             `use "replicas"`,
		"log_level = 'info'":                       "top-level key",
		"log.maxsize = 1":                          `"log.maxsize" (did you mean "max_size"?)`,
		"log.stop_signal = 1":                      "move it out of log",
		"limits.locks = 1":                         "use as, core",
		"limits.nofile = '2:1'":                    "soft one",
		"limits = 5":                               "expected a table",
		"restart = 'sometimes'":                    "use always, on-failure or never",
		"restart = ['never']":                      "not a list",
		"stop_timeout = -1":                        "not a duration",
		"stop_signal = 'TERMINATE'":                "not a signal",
		"forward_signals = 'TERM'":                 "USR1, USR2",
		"umask = 88":                               "octal",
		"max_memory = 512":                         "give a unit",
		"user = 'no-such-user'":                    "create the user",
		"user = '0:no-such-group'":                 "create the group",
		"user = 4294967295":                        "create the user",
		"env.V = 3.10":                             "quote it",
		"env.V = 0x10":                             "quote it",
		"env.V = 2027-01-02":                       "quote it",
		"env.a.b = 1":                              "needs quotes",
		`env.V = "\u0000"`:                         "NUL",
		"env = ['A=" + secret + "']":               "expected a table",
		"env = { 'A=" + secret + "' = 1 }":         "can't be empty",
		"env = { A = '${B}', B = '${A}' }":         "lead back",
		"env.A = '${PWD}/app'\ndir = '/${A}'":      "lead back",
		"env_file = 'gone'":                        "gone: no such file",
		"env_file = '/dev/zero'":                   "not a regular file",
		"env_file = '.'":                           "folder",
		"dir = '${NOPE}'":                          "${NOPE} is not set",
		"dir = '${A:?no}'":                         "${NAME:-default}",
		"dir = '${TEND_PID}'":                      "use it in a command",
		"dir = '~root'":                            "write it in full",
		"listen = 70000":                           "not an address",
		"listen = 'http://x:80'":                   "not an address",
		"restart_on_change = '**/*.py'":            "** is not supported",
		"restart_on_change = 'a*['":                "close the [",
		"stop_command = 'echo \"a'":                "not valid shell",
		"stop_command = '$NOPE'":                   "names no program",
		"stop_command = ['a', ['b']]":              "not a list",
		"duplicate_match = '('":                    "missing closing )",
		"ready.log = ''":                           "match everything",
		"ready = { tcp = 1, after = 1 }":           "can't be combined with tcp",
		"ready = { after = 5, timeout = 1 }":       "longer than ready.after",
		"ready.timeout = 1":                        "needs one of tcp",
		"ready = true":                             "expected false or a table",
		"health.http = 'u:" + secret + "@h'":       "not an HTTP URL",
		"ready.tcp = 'pg://u:" + secret + "@h'":    "not an address",
		"cluster_lock = 'my://u:" + secret + "@h'": "not a PostgreSQL URL",
		"cluster_lock = '${EMPTY}'":                "not a PostgreSQL URL",
		"backoff = { min = 2, max = 1 }":           "longer than backoff.max",
		"backoff.min = 0":                          "more than zero",
		"every = 0":                                "more than zero",
		"schedule = '0 0 30 2 *'":                  "never run",
		"timezone = 'Mars'\nschedule = '@daily'":   "not a time zone",
		"depends_on = 'web'":                       "web -> web",
		"replicas = '${TEND_REPLICA}'":             "as a whole",

		"oneshot = true\nevery = 1":                   "runs once",
		"schedule = '@daily'\nevery = 1":              "can't be combined with every",
		"max_runtime = 1":                             "only a job",
		"timezone = 'UTC'\nevery = 1":                 "applies to schedule",
		"catch_up = true\nevery = 1":                  "applies to schedule",
		"restart = 'always'\noneshot = true":          "meant to end",
		"ready.tcp = 1\nevery = 1":                    "exit code",
		"health.tcp = 1\noneshot = true":              "exit code",
		"cluster_lock = 'postgres://h'\nreplicas = 2": "one copy",

		"depends_on = 'job'\n" + program("job", "every = 1"): "is a job",
	} {
		wantOne(t, text, problems(t, web+text), `tend.toml:4: program "web": `, want)
	}
}

func TestBadNames(t *testing.T) {
	if _, err := parseName("a\xff"); err == nil { // only a variable can hold that
		t.Error("a name that is not UTF-8 is accepted")
	}
	for _, name := range []string{"", "all", "a:1", "a/b", "a*", "a?", "a[", "a b", "a\n", "a\u00a0", "-a", "..", strings.Repeat("a", 129)} {
		wantOne(t, name, problems(t, program(name, "")), "tend.toml:2: name: ", "not a name")
	}
}

func TestNoKeyShowsAVariable(t *testing.T) {
	dir := t.TempDir()
	for _, key := range allKeys() {
		for _, text := range []string{"${SECRET}", "(${SECRET} * * * *"} {
			line := fmt.Sprintf("%s = %q\n", key, text)
			if slices.Contains(topKeys, key) {
				line += web
			} else {
				line = "defaults." + line + web + program("job", "schedule = '@daily'")
			}
			problemsOf(t, write(t, dir, "bad = 1\n"+line))
		}
	}
}

func TestBadSyntax(t *testing.T) {
	for text, want := range map[string]string{
		"env.A = " + secret:                "straight quotes",
		"env.A = “" + secret + "”":         "straight quotes",
		"env.A = 1" + secret:               "more after the value",
		"env.A = '" + secret + "\n":        "no closing quote",
		`env.A = "\u` + secret + `"`:       "backslash",
		"env = { A = 1 " + secret + " }":   "lacks a comma",
		"listen = [1 2]":                   "lacks a comma",
		"nice\u00a0= 1":                    "invisible",
		"nice =\u00a01":                    "invisible",
		"umask = 022":                      `"022"`,
		secret + "\n":                      "key = value",
		"name = 'again'":                   "already set",
		"log = { a.b = 1, a = 2 }\n#":      "already set",
		"[program:web]\ncommand=" + secret: "tend import",
	} {
		got, _, _ := strings.Cut(problems(t, web+text), "\n")
		wantOne(t, text, got, "tend.toml:4: not valid TOML: ", want)
	}
}

func TestBadFiles(t *testing.T) {
	deep := func(s string) string { return strings.Repeat(s, 100_000) }
	doubling := web + "[program.env]\nA0 = 'xxxxxxxx'\n"
	for i := range 15 {
		doubling += fmt.Sprintf("A%d = '${A%d}${A%[2]d}'\n", i+1, i)
	}
	for _, c := range []struct{ main, other, start, want string }{
		{"", "", "tend.toml: ", "empty"},
		{"# soon\nlog_level = 'info'", "", "tend.toml: ", "no programs"},
		{"[\x00[\x00", "", "tend.toml: ", "UTF-8"},
		{"[program.web]\ncommand = 'x'", "", "tend.toml:1: ", "double brackets"},
		{"[[defaults]]\n" + web, "", "tend.toml:1: ", "single brackets"},
		{"defaults.name = 'x'\n" + web, "", "tend.toml:1: ", "its own"},
		{"defaults.log.kep = 1\n" + web + "log = false", "", "tend.toml:1: ", `"keep"`},
		{"stop_timeout = 1\n" + web, "", "tend.toml:1: ", "belongs in"},
		{"\n[[program]]\ncommand = 'x'", "", "tend.toml:2: ", "no name"},
		{"include = 'gone'", "", "tend.toml:1: ", "gone: no such file"},
		{"include = 'oth*'\n" + web + "depends_on = 'db'", " \n", "tend.toml:1: ", "other: the file is empty"},
		{"include = 'other'", "\ninclude = 'x'", "other:2: ", "main file"},
		{web + "env_file = 'other'", "", "tend.toml:4: ", "other: the file is empty"},
		{web + "env_file = 'other'", strings.Repeat("#", maxBytes), "tend.toml:4: ", "8MB"},
		{strings.Repeat("#", maxBytes+1), "", "tend.toml: ", "8MB"},
		{"\na = " + deep("["), "", "tend.toml:2: ", "32 deep"},
		{"\xff\xfe'=' = " + strings.Repeat("[", 4<<20), "", "tend.toml:1: ", "UTF-8"},
		{"a = " + deep("{a="), "", "tend.toml:1: ", "32 deep"},
		{deep("a.") + "a = 1", "", "tend.toml:1: ", "32 deep"},
		{"[" + deep(`"" . `) + "a]", "", "tend.toml:1: ", "32 deep"},
		{"[" + deep("a") + "]", "", "tend.toml:1: ", "longer than"},
		{web + "dir = '" + deep("${A:-") + deep("}") + "'", "", "tend.toml:4: ", "32 deep"},
		{doubling, "", "tend.toml:20: ", "128KB"},
		{web + "replicas = 10000\n" + program("more", ""), "", "tend.toml:5: ", "10000 processes"},
	} {
		wantOne(t, c.main, problems(t, c.main, "other", c.other), c.start, c.want)
	}
}

func TestFIFODoesNotHang(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	wantOne(t, "a FIFO", problemsOf(t, path), "fifo: ", "not a regular file")
}

func TestProblemsAreCapped(t *testing.T) {
	lines := strings.Split(problems(t, strings.Repeat("[[program]]\n", 1000)), "\n")
	equal(t, "the end", lines[maxProblems:], []string{"tend.toml: only 200 problems are shown"})
}
