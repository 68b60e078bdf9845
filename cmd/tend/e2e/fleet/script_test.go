package fleet

import (
	"errors"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

// TestScripts runs the sessions in testdata/fleet. Beside testscript's own
// commands they have these:
//
//	tend ARG…            runs tend, which must succeed
//	exits CODE ARG…      runs tend, which must exit with CODE
//	await REGEXP ARG…    runs tend until its stdout matches
//	capture VAR REGEXP   sets VAR to the first group of a match in the last stdout
func TestScripts(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "curl", "bash")
	binary := tendtest.Binary(t)
	testscript.Run(t, testscript.Params{
		Dir: "../../../../testdata/fleet",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(binary)+":"+env.Getenv("PATH"))
			env.Setenv("TEND_STATE_DIR", filepath.Join(env.WorkDir, "state"))
			env.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"tend":    func(ts *testscript.TestScript, _ bool, args []string) { ts.Check(ts.Exec("tend", args...)) },
			"exits":   exits,
			"await":   await,
			"capture": capture,
		},
	})
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec("tend", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit code %s", err, args[0])
	}
}

func await(ts *testscript.TestScript, _ bool, args []string) {
	want := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		_ = ts.Exec("tend", args[1:]...)
		if want.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("tend %s never printed %s", strings.Join(args[1:], " "), args[0])
}

func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no %s in stdout", args[1])
	}
	ts.Setenv(args[0], match[1])
}
