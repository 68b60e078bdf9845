// Package tendtest drives the real tend binary from tests.
package tendtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"tend/supervisor/testenv"
)

// Main is the TestMain of every package that uses this one. It runs the tests
// in a PID namespace of their own.
func Main(m *testing.M) { os.Exit(testenv.Isolate(m)) }

// binaries is on the namespace's own tmpfs, so nothing is left to clean up.
const binaries = "/dev/shm/bin"

var (
	static = sync.OnceValues(func() (string, error) { return build("static", "CGO_ENABLED=0") })
	racy   = sync.OnceValues(func() (string, error) { return build("race", "CGO_ENABLED=1", "-race") })
)

func build(kind, env string, flags ...string) (string, error) {
	path := filepath.Join(binaries, kind, "tend")
	cmd := exec.Command("go", slices.Concat([]string{"build", "-o", path}, flags, []string{"tend/cmd/tend"})...)
	cmd.Env = append(os.Environ(), env)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building tend: %w\n%s", err, out)
	}
	return path, nil
}

// Binary returns the path of tend, with the race detector if the test has it.
// Any user may run it.
func Binary(t testing.TB) string {
	t.Helper()
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return must(t, racy)
	}
	return Static(t)
}

// Static returns the path of a tend that needs no libraries.
func Static(t testing.TB) string {
	t.Helper()
	return must(t, static)
}

func must(t testing.TB, built func() (string, error)) string {
	t.Helper()
	path, err := built()
	if err != nil {
		t.Fatal(err)
	}
	return path
}
