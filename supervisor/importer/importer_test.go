package importer_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"pgregory.net/rapid"

	"tend/supervisor/config"
	"tend/supervisor/importer"
	"tend/supervisor/importer/draft"
)

var update = flag.Bool("update", false, "rewrite the .toml files in testdata/import")

const samples = "../../testdata/import"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func importText(text string, kind importer.Kind) (*draft.Draft, error) {
	src, err := draft.Read("in", strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	return importer.Import(src, kind)
}

// load saves a config in a folder of its own and reads it as tend would.
func load(t *testing.T, text string, environ ...string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tend.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, _, err := config.Load(path, config.Options{Environ: append(environ, "LANG=C")})
	if err != nil {
		t.Fatalf("%v\nin:\n%.4000s", err, text)
	}
	return cfg
}

func TestSamples(t *testing.T) {
	t.Chdir(samples)
	portable := strings.NewReplacer(must(os.Getwd()), "/HERE", ":-"+must(os.Hostname())+"}", ":-HOST}")
	for _, name := range []string{"shop.conf", "syntax.conf", "plugins.conf", "Procfile", "user.crontab", "system.crontab"} {
		t.Run(name, func(t *testing.T) {
			d := must(importer.Import(must(draft.ReadFile(name)), ""))
			got := portable.Replace(d.TOML() + "\n# On stderr:\n# " + strings.Join(d.Notes(), "\n# "))
			got = strings.TrimSuffix(got, "\n# On stderr:\n# ")
			if *update {
				must(0, os.WriteFile(name+".toml", []byte(got), 0o644))
			}
			if want := string(must(os.ReadFile(name + ".toml"))); got != want {
				t.Errorf("differs from %s.toml:\n%s", name, got)
			}
			load(t, d.TOML(), environFor(".")...)

			lines := must(os.ReadFile(name))
			windows := "\uFEFF" + strings.ReplaceAll(string(lines), "\n", "\r\n")
			if again := must(importer.Import(must(draft.Read(name, strings.NewReader(windows))), "")); again.TOML() != d.TOML() {
				t.Errorf("with a BOM and CRLF:\n%s", again.TOML())
			}
		})
	}
}

func TestBadInput(t *testing.T) {
	const program = "[program:a]\ncommand=a\n"
	for text, want := range map[string]string{
		"":                                     "name the format with --from",
		"[\x00a\x00]\x00":                      "UTF-16",
		"[supervisord]":                        "no [program:NAME] section",
		"[include]\nfiles=/no/such/*":          "in:2: no file here matches the include /no/such/*",
		"[include]":                            "in:1: [include] has no files",
		"[program:a]":                          "in:1: [program:a] command: it is missing",
		"[program:a]\ncommand=":                "in:2: [program:a] command: it is empty",
		"[program:a]\ncommand=caf\xe9":         "in:2: this line is not UTF-8",
		"[program:a]\ncommand=date +%s":        "write %% for a percent sign",
		"[program:a]\ncommand=a %(HOME)s":      "%(ENV_HOME)s",
		"[program:a]\ncommand=a %(ENV_X)":      "must be followed by s",
		"[program:a]\ncommand=sh -c 'a ; b'":   "starts a comment, even in quotes",
		program + "--more":                     "in:3: neither a [section] nor key=value",
		program + "environment=A=s3cret@x":     "in:3: [program:a] environment: pair 2",
		program + "autostart=maybe":            "neither true nor false",
		program + "stopsignal=STAHP":           "not a signal",
		program + "stopwaitsecs=10s":           "not a whole number",
		program + "numprocs=99999999":          "10,000 processes",
		program + "exitcodes=256":              "from 0 to 255",
		"* * * * *":                            "in:1: the line ends before its command",
		"61 * * * * /bin/a":                    "in:1: ",
		"0 * * * * * /bin/a":                   "more than five time fields",
		"@daily /bin/a\nstray s3cret":          "in:2: neither NAME=value nor an entry",
		"CRON_TZ=Mars/Base\n@daily /bin/a":     "in:1: CRON_TZ",
		"@daily deployer7 /bin/a":              "--from system-crontab",
		"@daily root /bin/a\n@daily /bin/b -c": "--from user-crontab",
		"web: " + strings.Repeat("(", 1<<20):   "in:1: longer than",
		"web:":                                 "no process to import",
	} {
		_, err := importText(text, "")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v, want %q and no secret", text, err, want)
		}
	}
}

func TestMeaning(t *testing.T) {
	const a, ended = "[program:a]\ncommand=a\n", "[eventlistener:l]\nevents=PROCESS_STATE_EXITED\ncommand=kill-supervisor "
	for _, c := range []struct {
		kind       importer.Kind
		text, want string
	}{
		{importer.SystemCrontab, "@daily daemon /bin/a", "command = \"/bin/a\"\nschedule = \"@daily\"\nuser = \"daemon\""},
		{importer.UserCrontab, "@daily daemon /bin/a", `command = "daemon /bin/a"`},
		{"", "@daily /bin/a $(date +%F)", "command = \"/bin/a $(date +%F)\""},
		{"", "@daily /bin/a 'open", `command = ["/bin/sh", "-c", "/bin/a 'open"]`},
		{"", "# caf\xe9\n@reboot /bin/serve &", "remove the final &"},
		{"", "all: ./serve", `name = "all-program"`},
		{"", a + "autorestart=false\nstartsecs=0\n" + ended, "essential = true"},
		{"", a + "[program:b]\ncommand=b\n" + ended + "b", "command = \"a\"\nrestart = \"on-failure\""},
		{"", a + "environment=N=1,OLD=%(ENV_N)s", "now takes N from the program's env"},
		{"", "[supervisord]\nenvironment=DB=%(ENV_N)s\n" + a + "environment=N=1", "now takes N from this program's env"},
		{"", a + "user=0\ndirectory=%(ENV_HOME)s", "${HOME} is now that of the program's user"},
		{"", "@daily /bin/a &>/dev/null", `command = "/bin/a &>/dev/null"`},
		{"", "@daily curl -X POST -m 30 http://app/jobs/league.settle", `name = "league.settle"`},
		{"", "[program:.a*@b]\ncommand=a\n[program:_c]\ncommand=c", `name = "a-@b"`},
		{"", "@daily /" + strings.Repeat("long", 100), `name = "longlong`},
		{"", a + "numprocs=0", "replicas = 0"},
		{"", a + "environment=A=b c", "supervisord drops part of environment"},
		{"", a + "stdout_logfile=~/a.log\nstdout_logfile_maxbytes=0", "log.file = \"${HOME}/a.log\"\nlog.format = \"raw\"\nlog.max_size = 0\n"},
		{"", "[fcgi-program:a]\ncommand=php-cgi\nsocket=unix:///run/%(program_name)s.sock", "command = \"exec php-cgi <&3\"\nlisten = [\"/run/a.sock\"]"},
		{"", "[program:a]\ncommand=a %(process_num)d\nnumprocs=%(ENV_N)s\nnumprocs_start=1", "process_num is now TEND_REPLICA"},
	} {
		d, err := importText(c.text, c.kind)
		if err != nil {
			t.Errorf("%q: %v", c.text, err)
			continue
		}
		if !strings.Contains(d.TOML(), c.want) {
			t.Errorf("%q: want %q in:\n%s", c.text, c.want, d.TOML())
		}
		load(t, d.TOML(), "HOME=/", "N=2")
	}
}

func TestCronInput(t *testing.T) {
	d := must(importText(`@daily /bin/cat; echo 5\%%it's $HOME%%10\%`, ""))
	args := load(t, d.TOML()).Programs[0].Replicas[0].Process.Command.Args
	if got, want := string(must(exec.Command(args[0], args[1:]...).Output())), "it's $HOME\n\n10%\n5%\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// Two large priorities must not make every later program name every earlier one.
func TestOutputGrowsLinearly(t *testing.T) {
	const programs = 5000
	var conf strings.Builder
	for i := range programs {
		fmt.Fprintf(&conf, "[program:p%d]\ncommand=/bin/app %[1]d\npriority=%d\n", i, i%2)
	}
	cfg := load(t, must(importText(conf.String(), "")).TOML())
	edges := 0
	for _, p := range cfg.Programs {
		edges += len(p.DependsOn)
	}
	if len(cfg.Programs) != programs || edges != programs-1 {
		t.Errorf("%d programs with %d dependencies", len(cfg.Programs), edges)
	}
}

func TestAnyTextSurvivesTOML(t *testing.T) {
	must(0, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		s := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("'\"\\a\n\x7f")))).Draw(t, "s")
		var d draft.Draft
		d.Top.Comments = []string{s}
		d.Top.Set("v", draft.String(s))
		d.Top.Note(draft.Place{}, "%s", s)
		var got map[string]string
		if _, err := toml.Decode(d.TOML(), &got); err != nil || len(got) != 1 || got["v"] != s {
			t.Fatalf("%q, %v from:\n%s", got, err, d.TOML())
		}
	})
}

func TestManualsConfigsAreValid(t *testing.T) {
	blocks := strings.Split(string(must(os.ReadFile("../../docs/moving.md"))), "```toml\n")[1:]
	if len(blocks) == 0 {
		t.Fatal("no toml block")
	}
	for _, block := range blocks {
		text, _, _ := strings.Cut(block, "```")
		load(t, text)
	}
}
