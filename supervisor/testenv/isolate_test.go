package testenv

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

func TestMain(m *testing.M) { os.Exit(Isolate(m)) }

func TestProcBelongsToANewNamespace(t *testing.T) {
	self, err := os.Readlink("/proc/self")
	if err != nil || self != strconv.Itoa(os.Getpid()) || os.Getppid() != 1 {
		t.Errorf("pid %d, child of %d, is %q in /proc (%v)", os.Getpid(), os.Getppid(), self, err)
	}
}

func TestSharedMemoryStartsEmpty(t *testing.T) {
	if entries, err := os.ReadDir("/dev/shm"); err != nil || len(entries) > 0 {
		t.Errorf("/dev/shm holds %v (%v)", entries, err)
	}
}

func TestOrphansAreReaped(t *testing.T) {
	pid, err := exec.Command("sh", "-c", "true & echo $!").Output()
	if err != nil {
		t.Fatal(err)
	}
	Await(t, "the orphan to vanish", func() bool {
		_, err := os.Stat("/proc/" + strings.TrimSpace(string(pid)))
		return err != nil
	})
}
