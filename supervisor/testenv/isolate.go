package testenv

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// The test binary runs three times, each a child of the one before: as go test
// started it, as PID 1, and for the tests. Whatever the tests start, fuzz
// workers included, inherits the last stage and stays in their namespace.
const (
	stageVariable = "TESTENV_STAGE"
	stageInit     = "init"
	stageTests    = "tests"
)

// Isolate runs the tests in new PID and mount namespaces, under a PID 1 that
// reaps orphans, with a fresh /proc and an empty /dev/shm and /run/tend. They
// see and can signal only their own processes, and all of those end with them.
//
//	func TestMain(m *testing.M) { os.Exit(testenv.Isolate(m)) }
//
// The tests keep the caller's uid. Where the namespaces can't be had, no test
// runs: that is a skip, or under $CI a failure.
func Isolate(m *testing.M) int {
	// The parent-death signal and ambient capabilities belong to a thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	switch os.Getenv(stageVariable) {
	case stageTests:
		return m.Run()
	case stageInit:
		if err := furnish(); err != nil {
			return skipAll(err)
		}
		// Unlike os.Exit, this spares the race detector's one-second farewell.
		syscall.Exit(runStage(stageTests, nil))
	}
	return runStage(stageInit, namespaces())
}

func namespaces() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS,
		Pdeathsig:  unix.SIGKILL,
	}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	}
	return attr
}

// furnish makes the namespace's mounts, then gives up the borrowed right to.
func furnish() error {
	if os.Getpid() != 1 {
		return fmt.Errorf("$%s is set outside a new namespace", stageVariable)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	// Only root can make this mount point, and only root's tend uses it.
	_ = os.Mkdir("/run/tend", 0o755)
	for _, m := range []struct {
		kind, dir, options string
		flags              uintptr
	}{
		{"proc", "/proc", "", unix.MS_NOEXEC},
		{"tmpfs", "/dev/shm", "mode=1777", 0},
		{"tmpfs", "/run/tend", "mode=755", 0},
	} {
		err := unix.Mount(m.kind, m.dir, m.kind, m.flags|unix.MS_NOSUID|unix.MS_NODEV, m.options)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("mount %s: %w", m.dir, err)
		}
	}
	return unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
}

// runStage runs the test binary again, passes on the signals that end a test
// run, and returns its exit code.
func runStage(stage string, attr *syscall.SysProcAttr) int {
	self, err := os.Executable()
	if err != nil {
		return skipAll(err)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)
	os.Setenv(stageVariable, stage)
	child, err := os.StartProcess(self, os.Args, &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   attr,
	})
	if err != nil {
		return skipAll(err)
	}
	go func() {
		for sig := range signals {
			_ = child.Signal(sig) // It may have ended.
		}
	}()
	return reapUntil(child.Pid)
}

func reapUntil(child int) int {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case err != nil && !errors.Is(err, unix.EINTR):
			panic(err)
		case pid == child && status.Signaled():
			return 128 + int(status.Signal())
		case pid == child:
			return status.ExitStatus()
		}
	}
}

func skipAll(reason error) int {
	if inCI() {
		fmt.Printf("FAIL: these tests need a PID namespace, and $CI forbids skipping them: %v\n", reason)
		return 1
	}
	fmt.Printf("SKIP: these tests need a PID namespace: %v\n", reason)
	return 0
}
