package proctable

import (
	"bufio"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"tend/supervisor/testenv"
)

const nobody = 65534

func TestMain(m *testing.M) { os.Exit(testenv.Isolate(m)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start runs cmd until the test ends, in a group of its own and by default with
// a standard input on which nothing arrives.
func start(t testing.TB, cmd *exec.Cmd) Process {
	t.Helper()
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setpgid = true
	if cmd.Stdin == nil {
		must(cmd.StdinPipe())
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p := must(Get(cmd.Process.Pid))
	t.Cleanup(func() {
		tree := must(Tree(p.PID))
		_ = unix.Kill(-p.PID, unix.SIGKILL)
		_ = cmd.Wait()
		for _, member := range tree {
			testenv.Await(t, "the tree to end", func() bool { return !member.Alive() })
		}
	})
	return p
}

// startReady is start for a command that prints a line when it is set up.
func startReady(t testing.TB, cmd *exec.Cmd) Process {
	t.Helper()
	out := must(cmd.StdoutPipe())
	cmd.Stderr = os.Stderr
	p := start(t, cmd)
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatalf("%v never became ready: %v", cmd, err)
	}
	return p
}

func shell(script string) *exec.Cmd { return exec.Command("sh", "-c", script) }

func as(uid uint32, cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return cmd
}

func pidsOf(processes []Process) (pids []int) {
	for _, p := range processes {
		pids = append(pids, p.PID)
	}
	return pids
}

// starve leaves no descriptor to be opened until the returned function is called.
func starve(t *testing.T) (relieve func()) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	relieve = func() { _ = unix.Setrlimit(unix.RLIMIT_NOFILE, &limit) }
	t.Cleanup(relieve)
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	return relieve
}

// withoutPrivilege runs f as nobody, on a thread that is then thrown away.
func withoutPrivilege(t *testing.T, f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, nobody, nobody, nobody); errno != 0 {
			t.Error(errno)
			return
		}
		f()
	}()
	<-done
}

// The main thread is never thrown away, so withoutPrivilege must not get it.
func init() { runtime.LockOSThread() }

// rerun runs the current test again in a process of its own, behind the
// wrapper's words. It reports whether this is that process.
func rerun(t *testing.T, wrapper ...string) bool {
	if os.Getenv("RERUN") != "" {
		return true
	}
	cmd := exec.Command(wrapper[0], append(wrapper[1:], os.Args[0], "-test.run=^"+t.Name()+"$")...)
	cmd.Env = append(os.Environ(), "RERUN=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}
