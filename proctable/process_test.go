package proctable

import (
	"context"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tend/supervisor/testenv"
)

func TestGetReadsAnAwkwardName(t *testing.T) {
	const name = "a) S 1 (b\nc"
	link := filepath.Join(t.TempDir(), name)
	if err := os.Symlink("/bin/sh", link); err != nil {
		t.Fatal(err)
	}
	before := time.Now()
	pid := startReady(t, exec.Command(link, "-c", "echo; read x")).PID
	p := must(Get(pid))
	if p.Name != name || p.Parent != os.Getpid() || p.Group != pid || p.Session != must(unix.Getsid(0)) || p.Threads != 1 {
		t.Errorf("got %+v", p)
	}
	if at := p.Started(); at.Before(before.Add(-time.Second)) || at.After(time.Now().Add(time.Second)) {
		t.Errorf("started at %v, forked just after %v", at, before)
	}
	if !slices.Contains(must(PIDs()), pid) || !slices.Contains(pidsOf(must(Snapshot())), pid) {
		t.Error("it is not listed")
	}
}

func TestParseStat(t *testing.T) {
	want := Process{
		ID: ID{7, 900}, Parent: 1, Group: 6, Session: 5, Name: "job", State: 'S', Threads: 2,
		CPU: 12340 * time.Millisecond, RSS: 3 * int64(os.Getpagesize()),
	}
	got, err := parseStat([]byte("7 (job) S 1 6 5 0 -1 0 0 0 0 0 1000 200 30 4 20 0 2 0 900 8192 3 0\n"))
	if got != want || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := parseStat([]byte("7 (job) S 1 6")); err == nil {
		t.Error("a short line was accepted")
	}
}

func TestSignalAndWait(t *testing.T) {
	p := start(t, exec.Command("cat"))
	predecessor := ID{p.PID, p.Start - 1}
	if predecessor.Alive() || !errors.Is(predecessor.Signal(unix.SIGKILL), os.ErrProcessDone) || predecessor.Wait(t.Context()) != nil {
		t.Error("an earlier process with this pid has not ended")
	}
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := p.Wait(brief); !errors.Is(err, context.DeadlineExceeded) || !p.Alive() {
		t.Fatalf("waiting for a live process: %v", err)
	}

	ended, held := make(chan error), len(pidfds())
	go func() { ended <- p.Wait(t.Context()) }()
	testenv.Await(t, "Wait to hold a pidfd", func() bool { return len(pidfds()) > held })
	if err := errors.Join(p.Signal(unix.SIGTERM), <-ended); err != nil {
		t.Fatal(err)
	}
	if p.Alive() || !must(Get(p.PID)).Zombie() || !errors.Is(p.Signal(0), os.ErrProcessDone) {
		t.Error("a zombie counts as alive")
	}
}

func pidfds() []string {
	return slices.DeleteFunc(must(filepath.Glob("/proc/self/fd/*")), func(fd string) bool {
		target, _ := os.Readlink(fd)
		return !strings.Contains(target, "pidfd")
	})
}

func TestNoSuchProcess(t *testing.T) {
	for _, pid := range []int{0, -1, math.MaxInt32} {
		_, get := Get(pid)
		_, limit := SoftLimit(pid, unix.RLIMIT_LOCKS)
		_, children := ThreadChildren(pid, pid)
		if !errors.Is(get, ErrGone) || !errors.Is(limit, ErrGone) || !errors.Is(children, ErrGone) {
			t.Errorf("pid %d: %v; %v; %v", pid, get, limit, children)
		}
		if id := (ID{PID: pid}); id.Alive() || !errors.Is(id.Signal(0), os.ErrProcessDone) || id.Wait(t.Context()) != nil {
			t.Errorf("pid %d has not ended", pid)
		}
	}
}

func TestThreadsOutliveTheirLeader(t *testing.T) {
	testenv.Need(t, "python3")
	p := startReady(t, exec.Command("python3", "-uc", `
import ctypes, sys, threading
threading.Thread(target=sys.stdin.read).start()
print()
ctypes.CDLL(None).pthread_exit(0)`))
	testenv.Await(t, "the main thread to end", func() bool { return must(Get(p.PID)).State == 'Z' })
	if !p.Alive() || p.Signal(0) != nil {
		t.Error("it counts as ended")
	}
}

func TestNoDescriptorsIsNotDeath(t *testing.T) {
	p := start(t, exec.Command("cat"))
	relieve := starve(t)
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, get := Get(p.PID)
	_, scan := Scan(nil)
	_, tree := Tree(p.PID)
	for _, err := range []error{get, scan, tree, p.Signal(0)} {
		if !errors.Is(err, unix.EMFILE) {
			t.Errorf("got %v", err)
		}
	}
	if !p.Alive() || p.Wait(brief) == nil {
		t.Error("it counts as ended")
	}
	ended := make(chan error)
	go func() { ended <- p.Wait(t.Context()) }()
	relieve()
	if err := errors.Join(p.Signal(unix.SIGKILL), <-ended); err != nil {
		t.Error(err)
	}
}

func TestParentNamespacesProcIsRefused(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Need(t, "unshare")
	if !rerun(t, "unshare", "-pf") {
		return
	}
	_, get := Get(1)
	_, scan := Scan(nil)
	_, tree := Tree(1)
	for _, err := range []error{Available(), get, scan, tree, ID{PID: 1}.Signal(0), ID{PID: 1}.Wait(t.Context())} {
		if !errors.Is(err, ErrUnavailable) {
			t.Errorf("got %v", err)
		}
	}
	if Epoch() != "" || SameNamespace(1) {
		t.Error("got an answer")
	}
}

func TestEpochIsTheNamespaces(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Need(t, "unshare")
	if outer := os.Getenv("EPOCH"); outer == "" {
		rerun(t, "env", "EPOCH="+Epoch(), "SAME=1")
		rerun(t, "env", "EPOCH="+Epoch(), "unshare", "-pf", "--mount-proc")
	} else if (Epoch() == outer) != (os.Getenv("SAME") != "") {
		t.Errorf("%s here, %s outside", Epoch(), outer)
	}
}

func TestTree(t *testing.T) {
	testenv.Need(t, "python3")
	root := startReady(t, exec.Command("python3", "-uc", `
import subprocess, threading
threading.Thread(target=subprocess.call, args=[["sh", "-c", "sleep 600 & echo; read x"]]).start()`))
	for _, files := range []bool{hasChildrenFiles(), false} {
		defer childrenFiles.Store(childrenFiles.Swap(&files))
		tree := must(Tree(root.PID))
		if len(tree) != 3 || tree[0].ID != root.ID || tree[1].Parent != root.PID || tree[2].Parent != tree[1].PID {
			t.Fatalf("children files %v: got %+v", files, tree)
		}
		pids := pidsOf(tree)
		if got := pidsOf(must(Tree(pids[2], math.MaxInt32, pids[0], pids[0]))); !slices.Equal(got, pids) {
			t.Errorf("overlapping roots: got %v, want %v", got, pids)
		}
		if got := must(ThreadChildren(pids[1], pids[1])); !slices.Equal(got, pids[2:]) {
			t.Errorf("children: got %v, want %v", got, pids[2:])
		}
	}
}

// Their list takes more than a page, and a scan many batches.
func TestManyChildren(t *testing.T) {
	const n = 1200
	root := crowd(t, n, "sleep 600")
	if got := len(must(Tree(root.PID))); got != n+1 {
		t.Errorf("the tree has %d processes", got)
	}
	sleep := Command{Path: must(exec.LookPath("sleep")), Args: []string{"sleep", "600"}, AnyDir: true, UID: uint32(os.Getuid())}
	testenv.Await(t, "all to be copies", func() bool { return len(must(Scan(nil)).Copies(sleep)) == n })
}

func TestDetails(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	args := []string{"sh", "-c", "ulimit -Sn 77; trap : USR1; echo; read x", "", long, ""}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = []string{"LONG=" + long, "AB=1", "A=b=c", "EMPTY="}
	socket := os.NewFile(uintptr(must(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))), "socket")
	defer socket.Close()
	cmd.ExtraFiles = []*os.File{nil, socket}
	pid := startReady(t, cmd).PID

	if !slices.Equal(must(Args(pid)), args) {
		t.Error("the arguments differ")
	}
	for name, want := range map[string]string{"A": "b=c", "EMPTY": "", "B": ""} {
		if got, ok := Getenv(pid, name); got != want || ok != (name != "B") {
			t.Errorf("$%s is %q, %v", name, got, ok)
		}
	}
	if !Catches(pid, unix.SIGUSR1) || Catches(pid, unix.SIGUSR2) || Catches(pid, 0) {
		t.Error("wrong handlers")
	}
	var stdin unix.Stat_t
	_ = unix.Stat(procPath(pid, "fd/0"), &stdin)
	if inode, ok := Pipe(pid, 0); !ok || inode != stdin.Ino {
		t.Errorf("stdin is pipe %d, %v", inode, ok)
	}
	if _, ok := Pipe(pid, 4); ok || !slices.Contains(Sockets(pid), 4) || slices.Contains(Sockets(pid), 0) {
		t.Errorf("sockets %v, of which 4 is a pipe: %v", Sockets(pid), ok)
	}
	if pss := must(PSS(pid)); pss < int64(len(long)) || pss > 100<<20 {
		t.Errorf("PSS is %d", pss)
	}
	if must(SoftLimit(pid, unix.RLIMIT_NOFILE)) != 77 || must(UID(pid)) != uint32(os.Getuid()) || !SameNamespace(pid) {
		t.Error("wrong limit, user or namespace")
	}
}

func TestDetailsOfAnotherUser(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Need(t, "perl")
	// Changing only the real uid makes it not dumpable, and leaves its folder root's.
	pid := startReady(t, exec.Command("perl", "-e", `$< = 4321; $| = 1; print "\n"; <STDIN>`)).PID
	for resource := range unix.RLIMIT_RTTIME + 1 {
		want := must(SoftLimit(pid, resource))
		withoutPrivilege(t, func() {
			if got, err := SoftLimit(pid, resource); got != want || err != nil {
				t.Errorf("limit %d is %d (%v), want %d", resource, got, err, want)
			}
		})
	}
	withoutPrivilege(t, func() {
		if uid, err := UID(pid); uid != 4321 || !SameNamespace(pid) {
			t.Errorf("uid %d (%v), same namespace %v", uid, err, SameNamespace(pid))
		}
	})
}
