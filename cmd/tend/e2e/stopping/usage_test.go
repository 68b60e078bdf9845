package stopping

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestBadConfigStartsNothingAndExits2(t *testing.T) {
	s := newSite(t, program("sound", "touch started")+program("worker", "true", "stop_timout = 5", `stop_signal = "TREM"`))
	for _, command := range []string{"run", "check", "run -- touch started"} {
		r := s.Tend(strings.Fields(command)...)
		equal(t, "the exit code of "+command, r.Code, 2)
		equal(t, "stdout", r.Stdout, "")
		says(t, r.Stderr, `tend.toml:8: program "worker"`, `did you mean "stop_timeout"?`, "tend.toml:9:", "TREM")
	}
	if _, err := os.Stat(s.Path("started")); err == nil {
		t.Error("a program was started")
	}
}

func TestCheckPrintsTheStartOrderAndNextRuns(t *testing.T) {
	s := newSite(t, program("web", "no-such-server", `depends_on = "migrate"`, "replicas = 2")+
		program("migrate", "touch started", "oneshot = true")+
		program("report", "true", `schedule = "30 4 * * *"`, `timezone = "UTC"`))
	r := s.Tend("check")

	equal(t, "the exit code", r.Code, 0)
	says(t, r.Stdout, "is valid", "migrate", "runs once", "web", "2 replicas; after migrate")
	equal(t, "the number of next runs", strings.Count(r.Stdout, "04:30 UTC"), 3)
	says(t, r.Stderr, `warning: program "web"`, "no-such-server: command not found")
}

func TestFragmentMayDependOnWhatItLacks(t *testing.T) {
	s := newSite(t, "")
	s.Write("web.toml", program("web", "true", `depends_on = "db"`))
	equal(t, "the exit code", s.Tend("check", "web.toml").Code, 2)
	says(t, s.Do("check", "--fragment", "web.toml"), "web")
	says(t, s.Do("check", "--fragment", "-c", "web.toml"), "web")
}

func TestFlagBeatsVariableBeatsFolder(t *testing.T) {
	s := newSite(t, program("of-folder", "true"))
	s.Write("variable.toml", program("of-variable", "true"))
	s.Write("flag.toml", program("of-flag", "true"))

	says(t, s.Do("check"), "of-folder")
	s.Env = append(s.Env, "TEND_CONFIG=variable.toml")
	says(t, s.Do("check"), "of-variable")
	says(t, s.Do("check", "-c", "flag.toml"), "of-flag")
	says(t, s.Do("-c", "flag.toml", "check"), "of-flag")
}

func TestMisuseExits2AndNamesTheNextStep(t *testing.T) {
	s := newSite(t, "")
	for command, want := range map[string]string{
		"":                             "Usage:",
		"--":                           "Usage:",
		"stauts":                       `did you mean "status"?`,
		"nginx":                        "tend -- nginx",
		"--nonsense":                   `see "tend --help"`,
		"run tend.toml":                "a config goes after -c",
		"run -c absent.toml":           "absent.toml",
		"check one.toml two.toml":      `unexpected argument "two.toml"`,
		"-c tend.toml -- true":         "tend run -c tend.toml -- CMD",
		"-c /bin/echo hello":           "tend -- ",
		"-e 256 -- true":               "from 0 to 255",
		"-p NOSUCH -- true":            "NOSUCH",
		"--rewrite TERM -- true":       "write FROM:TO",
		"--rewrite KILL:TERM -- true":  "can't be passed on",
		"--stop-timeout soon -- true":  "soon",
		"--rewrite TERM:WHAT -- false": "WHAT",
	} {
		r := s.Tend(strings.Fields(command)...)
		equal(t, "the exit code of tend "+command, r.Code, 2)
		says(t, r.Stderr, want)
	}
}

func TestHelpAndVersion(t *testing.T) {
	s := newSite(t, "")
	says(t, s.Do("--help"), "tend run", "status", "--rewrite")
	says(t, s.Do("run", "-h"), "a second INT")
	says(t, s.Do("--version"), "tend version ")
	equal(t, "-V", s.Do("-V"), s.Do("--version"))
}

func TestConfigsInTheManualAreValid(t *testing.T) {
	s := newSite(t, "")
	for _, name := range []string{"stopping.md", "duplicates.md"} {
		page, err := os.ReadFile(repository + "docs/" + name)
		s.Must(err)
		blocks := regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllSubmatch(page, -1)
		if len(blocks) == 0 {
			t.Errorf("%s has no config", name)
		}
		for _, block := range blocks {
			s.Write("tend.toml", string(block[1]))
			s.Do("check")
		}
	}
}
