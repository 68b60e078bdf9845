package config

import (
	"slices"
	"strings"
	"testing"
)

func TestVariables(t *testing.T) {
	for text, want := range map[string]string{
		"${TWO}/$TWO":                     "a b/$TWO",
		"${NOPE:-x}${EMPTY:-y}${EMPTY}":   "xy",
		"${NOPE:-${NOPE:-{a:-b}}}!":       "{a:-b}!",
		"${PATH:-${NOPE}}":                "/bin",
		"$${TWO} $$ $":                    "${TWO} $$ $",
		"${LITERAL}":                      "${TWO}",
		"${TEND_PROGRAM}:${TEND_REPLICA}": "web:0",
		"${HOME} ${USER} ${PWD}":          "/ 54321 /srv/app",
		"${NOTIFY_SOCKET:-none}":          "none",
	} {
		s := loadSpec(t, web+"user = '${UID}'\ndir = '/srv/${Z}'\n[program.env]\nA = '"+text+"'\nLITERAL = '$${TWO}'\nUID = 54321\nZ = 'app'")
		equal(t, text, s.Process.Env[0], Secret("A="+want))
	}
}

func TestEnvLayers(t *testing.T) {
	s := loadSpec(t, "[defaults]\nenv = { PATH = '${PATH}:defaults', D = '${STAGE}' }\n"+web+`
env_file = ["common", "${STAGE}", "${EXTRA:-}"]
env = { PATH = "${PATH}:own", STAGE = "live", WINS = "env", SEES = "${B:-unset}" }`,
		"common", "A=1\nB=1\nWINS=file\nPATH=${PATH}:file\nE=${SEES}",
		"live", "B=2${B}\nC=${A}${B}${STAGE}")
	equal(t, "env", s.Process.Env, []Secret{
		"A=1", "B=21", "C=121live", "D=live", "E=1", "PATH=/bin:file:defaults:own", "SEES=21", "STAGE=live", "WINS=env",
	})
}

func TestEnvFile(t *testing.T) {
	for text, want := range map[string]Secret{
		"A=pa$SWORD$$":                "A=pa$SWORD$$",
		"  export\tA = b c  # note":   "A=b c",
		"# note\n\nA=#b#c\n":          "A=#b#c",
		"A= # note":                   "A=",
		"export=1":                    "export=1",
		"A=1\nA=2":                    "A=2",
		"a.b-c=x=y":                   "a.b-c=x=y",
		`A=it's C:\new`:               `A=it's C:\new`,
		"A=${TWO}":                    "A=a b",
		`A='${TWO} \n # "' # note`:    `A=${TWO} \n # "`,
		`A="${TWO} \${TWO} $${TWO}"`:  "A=a b ${TWO} ${TWO}",
		`A=" \"\n\\\$\d # "`:          "A= \"\n\\$\\d # ",
		"A=\"one\n# two\nB=three\"\n": "A=one\n# two\nB=three",
	} {
		equal(t, text, loadSpec(t, web+"env_file = 'env'", "env", text).Process.Env, []Secret{want})
	}
	for text, want := range map[string]string{
		secret:                  "expected KEY=value",
		"A: " + secret:          "expected KEY=value",
		"=" + secret:            "expected KEY=value",
		"A='" + secret + "\nB=": "no closing quote",
		`A="` + secret + `\"`:   "no closing quote",
		`A="a"` + secret:        "after the closing quote",
		"A=${" + secret:         "literal ${",
	} {
		wantOne(t, text, problems(t, web+"env_file = 'env'", "env", "OK=1\n"+text), "env:2: ", want)
	}
}

func FuzzEnvFile(f *testing.F) {
	f.Add("export A=\"b\\n${C:-d}\" # e\nF='g\nh'\n")
	f.Fuzz(func(t *testing.T, text string) {
		last := 0
		for _, line := range parseEnvFile(text) {
			if line.number <= last || line.number > strings.Count(text, "\n")+1 || line.err == nil && line.name == "" {
				t.Fatalf("after line %d comes %+v", last, line)
			}
			last = line.number
			_, _ = newLoader(Options{}).expand(line.value, func(name string) (string, bool) { return name, len(name) > 1 })
		}
		// Any text can be quoted so that it arrives whole.
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`).Replace(text)
		lines := parseEnvFile(`A="` + quoted + `"`)
		if got, err := newLoader(Options{}).expand(lines[0].value, nil); got != text || err != nil || len(lines) != 1 {
			t.Fatalf("%q arrived as %q, %v", text, got, err)
		}
	})
}

func TestEnviron(t *testing.T) {
	base := []string{
		"A=first", "A=second", "B=base", "HOME=/root", "TEND_PROGRAM=outer", "LISTEN_ADDR=:80",
		"NOTIFY_SOCKET=x", "LISTEN_FDS=1", "LISTEN_PID=1", "WATCHDOG_USEC=1", "TEND_ENV_ID=x", "TEND_LOCK_TOKEN=1",
	}
	p := Process{
		Command: Command{Env: []Secret{"C=command"}},
		Dir:     "/srv",
		Env:     []Secret{"B=env", "C=env", "USER=env"},
		User:    &User{Name: "app", Home: "/home/app"},
	}
	equal(t, "environ", slices.Sorted(slices.Values(p.Environ(base, "web", 2))), []string{
		"A=first", "B=env", "C=command", "HOME=/home/app", "LISTEN_ADDR=:80", "LOGNAME=app", "PWD=/srv",
		"PYTHONUNBUFFERED=1", "TEND_PROGRAM=web", "TEND_REPLICA=2", "USER=env",
	})
	equal(t, "an empty one stays", p.Environ([]string{"PYTHONUNBUFFERED="}, "web", 0)[0], "PYTHONUNBUFFERED=")
}

func TestUserByName(t *testing.T) {
	byName, byID := loadSpec(t, web+"user = 'root'").Process.User, loadSpec(t, web+"user = 0").Process.User
	equal(t, "by uid", byID, byName)
	equal(t, "ids", []uint32{byName.UID, byName.GID, byName.Groups[0]}, []uint32{0, 0, 0})
	equal(t, "name", byID.Name, "root")
}
