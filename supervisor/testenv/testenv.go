// Package testenv gives tests a process table of their own, and says what a
// test needs from the machine. Only tests import it.
package testenv

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// patience is long because it only matters to a test that is failing anyway.
const patience = time.Minute

// NeedRoot skips the test, or fails it under $CI, unless it runs as a root
// that can become other users.
func NeedRoot(t testing.TB) {
	t.Helper()
	ids, _ := os.ReadFile("/proc/self/uid_map")
	onlyOneUser := strings.HasSuffix(string(ids), " 1\n") && strings.Count(string(ids), "\n") == 1
	if os.Geteuid() != 0 || onlyOneUser {
		lack(t, "root")
	}
}

// Need skips the test, or fails it under $CI, unless all the programs are on PATH.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			lack(t, program+", which is not installed")
		}
	}
}

// StaticBusybox is Need for a busybox that runs with no libraries. It returns the path.
func StaticBusybox(t testing.TB) string {
	t.Helper()
	Need(t, "busybox")
	path, _ := exec.LookPath("busybox")
	binary, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer binary.Close()
	if binary.Section(".interp") != nil {
		lack(t, "busybox-static, which is not installed")
	}
	return path
}

// KernelTellsExits reports whether Linux is 6.15 or later, and so tells others
// than its parent how a process ended.
func KernelTellsExits() bool {
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	var major, minor int
	_, _ = fmt.Sscanf(string(release), "%d.%d", &major, &minor)
	return major > 6 || major == 6 && minor >= 15
}

// Await polls cond until it holds, and fails the test after a minute.
// What completes the sentence "gave up waiting for ...".
func Await(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 100 * time.Microsecond; !cond(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s after %v", what, patience)
		}
		time.Sleep(pause)
	}
}

func lack(t testing.TB, what string) {
	t.Helper()
	if inCI() {
		t.Fatalf("this test needs %s, and $CI forbids skipping it", what)
	}
	t.Skipf("this test needs %s", what)
}

func inCI() bool { return os.Getenv("CI") != "" }
