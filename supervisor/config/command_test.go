package config

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
)

func commandOf(t *testing.T, text string) Command {
	t.Helper()
	return loadSpec(t, fmt.Sprintf("[[program]]\nname = 'a'\ncommand = %q\nenv.CODE = '*; $(id) \"x\"'", text)).Process.Command
}

func TestSimpleCommands(t *testing.T) {
	for text, want := range map[string]string{
		`run "$TWO" $TWO $NOPE "" '$TWO' \*`: "run|a b|a|b||$TWO|*",
		"\nexec run \\\n  -x; # note\n":      "run|-x",
		`run :${PORT:-8000} ${X:-"b c" d}`:   "run|:8000|b c|d",
		"run $CODE":                          `run|*;|$(id)|"x"`,
		"run $TEND_PROGRAM a~b":              "run|a|a~b",
		"B=$TWO A=$B exec run $B":            "A=a b|B=a b|run",
	} {
		c := commandOf(t, text)
		var got []string
		for _, entry := range c.Env {
			got = append(got, string(entry))
		}
		equal(t, text, strings.Join(append(got, c.Args...), "|"), want)
	}
}

func TestARedirectedCommandKeepsItsWords(t *testing.T) {
	for _, text := range []string{"a 'b c' >log", "exec a 'b c' >>log 2>&1"} {
		want := Command{Text: text, Args: []string{"/bin/sh", "-c", text}, Shell: true, Redirected: []string{"a", "b c"}}
		equal(t, text, commandOf(t, text), want)
	}
}

func TestCommandsForTheShell(t *testing.T) {
	for _, text := range []string{
		"a | b", "a; b", "a && b", "a &", "! a", "a <in", "(a)", "a $(b)", "a `b`", "a $((1+1))", "A=b", "cd /", "exec", "exec -a x y",
		"a *.py", "a [bc]", "a ~/b", "A=b:~/c d", "a {b,c}", "a $$", "a $1", "a ${#B}", "a ${B%c}", "a ${B:?}", "a <(b)", "a $PPID",
		"exec a $TEND_PID", `a "${TEND_EXIT:-0}"`, "A=$TEND_LOCK_TOKEN b", "a ${B:-$LISTEN_FDS}", "a $NOTIFY_SOCKET", strings.Repeat("(", 1<<20),
	} {
		equal(t, text, commandOf(t, text), Command{Text: text, Args: []string{"/bin/sh", "-c", text}, Shell: true})
	}
}

// The shell is the judge of what a string means.
func TestWordsAgreeWithTheShell(t *testing.T) {
	pieces := []string{
		"a", "é", " ", "=", `\ `, `\\`, `\"`, `\$`, `''`, `' b\'`, `""`, `"c \d\$\\"`, "$TWO", `"$TWO"`, "${PAD}", "$EMPTY", `"$NOPE"`,
		"${NOPE:-x y}", `${NOPE:-"x y" z}`, `"${EMPTY:-x "y"}"`, `${EMPTY-x}`, `${TWO:+-t $TWO}`, `${NOPE+x}`, `${NOPE:-\ 'q r'}`, `${NOPE:-""}`,
	}
	env := append([]string{"PAD= p\tq "}, testEnv...)
	scope := newLoader(Options{Environ: env}).newScope("", 0)
	random := rand.New(rand.NewPCG(1, 2))
	var script, want []string
	for range 2000 {
		text := "show "
		for range 1 + random.IntN(5) {
			text += pieces[random.IntN(len(pieces))]
		}
		c, err := scope.stringCommand(value{data: text})
		if err != nil || c.Shell {
			t.Fatalf("%s: not run directly (%v)", text, err)
		}
		script, want = append(script, text), append(want, strings.Join(c.Args, "|"))
	}
	sh := exec.Command("/bin/sh")
	sh.Env = env
	sh.Stdin = strings.NewReader(`show() { printf show; for a; do printf '|%s' "$a"; done; echo; }` + "\n" + strings.Join(script, "\n"))
	out, err := sh.Output()
	if err != nil {
		t.Fatal(err)
	}
	got := strings.Split(string(out), "\n")
	for i := range script {
		equal(t, script[i], want[i], got[i])
	}
}
