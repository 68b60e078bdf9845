package survival

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tend/supervisor/state"
	"tend/supervisor/testenv"
	"tend/supervisor/testenv/tendtest"
)

// unshare prepares a "tend run" in new namespaces, after a line of shell.
func unshare(t *testing.T, s *tendtest.Site, flags, setup string) *exec.Cmd {
	t.Helper()
	testenv.Need(t, "unshare")
	script := setup + "\nexec " + tendtest.Static(t) + " run"
	return s.Command("unshare", append(strings.Fields(flags), "--map-root-user", "sh", "-ec", script)...)
}

// A disk is a small tmpfs.
type disk struct {
	*tendtest.Site
	dir string
}

func newDisk(t *testing.T, s *tendtest.Site, name string) disk {
	t.Helper()
	testenv.NeedRoot(t)
	d := disk{s, s.Path(name)}
	s.Must(os.Mkdir(d.dir, 0o755))
	s.Must(unix.Mount("tmpfs", d.dir, "tmpfs", 0, "size=256k,mode=755"))
	t.Cleanup(func() { _ = unix.Unmount(d.dir, unix.MNT_DETACH) })
	return d
}

func (d disk) fill() {
	if os.WriteFile(d.dir+"/filler", make([]byte, 512<<10), 0o600) == nil {
		d.Must(fmt.Errorf("%s is not full", d.dir))
	}
}

func (d disk) empty() { d.Must(os.Remove(d.dir + "/filler")) }

func (d disk) protect() { d.Must(unix.Mount("", d.dir, "", unix.MS_REMOUNT|unix.MS_RDONLY, "")) }

func (d disk) unprotect() { d.Must(unix.Mount("", d.dir, "", unix.MS_REMOUNT, "")) }

var diskTroubles = []struct {
	name        string
	begin, mend func(disk)
	message     string
}{
	{"full", disk.fill, disk.empty, "no space left on device"},
	{"read-only", disk.protect, disk.unprotect, "read-only file system"},
}

func TestALogDiskInTroubleLosesNoLine(t *testing.T) {
	t.Parallel()
	for _, trouble := range diskTroubles {
		t.Run(trouble.name, func(t *testing.T) {
			t.Parallel()
			s := tendtest.NewSite(t, counter)
			d := newDisk(t, s, "logs")
			trouble.begin(d)
			tend := s.Run()
			pid := running(t, s, "counter")
			tend.AwaitOutput(trouble.message)
			wantText(t, s.Tend("status", "counter").Stdout, trouble.message)

			trouble.mend(d)
			s.AwaitFile("logs/counter", countOn(t, s))
			wantKept(t, s, "counter", pid)
			testenv.Await(t, "status to clear", func() bool { return !strings.Contains(s.Tend("status", "counter").Stdout, trouble.message) })
			tend.Stop()
			wantNoGap(t, tend.Stdout()+s.Read("logs/counter"))
		})
	}
}

func TestAStateDiskInTroubleKeepsNoProgramDown(t *testing.T) {
	t.Parallel()
	for _, trouble := range diskTroubles {
		t.Run(trouble.name, func(t *testing.T) {
			t.Parallel()
			s := tendtest.NewSite(t, web+"[[program]]\nname = \"job\"\ncommand = \"echo ran\"\nevery = \"1h\"")
			d := newDisk(t, s, "state")
			s.Run().Stop()
			trouble.begin(d)
			tend := s.Run()
			tend.AwaitOutput(trouble.message)
			tend.AwaitOutput("job | ran")
			pid := s.AwaitState("web", "running").PID
			end(t, pid)
			pid = s.AwaitReplacement("web", pid)
			testenv.Await(t, "status to say so", func() bool {
				return strings.Contains(fmt.Sprint(s.Status().Warnings), "can't write the state")
			})
			wantText(t, s.Tend("upgrade").Stderr, trouble.message)

			tend.Kill()
			tend = s.Run()
			wantKept(t, s, "web", pid)
			tend.AwaitOutput("can't write the state")

			trouble.mend(d)
			tend.AwaitOutput("the state is being written again")
			awaitStored(t, s, "web", func(r state.Slot) bool { return r.PID == pid })
			if warnings := fmt.Sprint(s.Status().Warnings); strings.Contains(warnings, "can't write the state") {
				t.Errorf("status still says %s", warnings)
			}
			tend.Stop()
		})
	}
}

func TestADeletedLogFolderIsMadeAgain(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, counter)
	s.Run()
	pid := running(t, s, "counter")
	s.AwaitFile("logs/counter", "1\n")
	// tend may make the file again before the folder can be removed.
	testenv.Await(t, "the folder to go", func() bool { return os.RemoveAll(s.Path("logs")) == nil })
	s.AwaitFile("logs/counter", countOn(t, s))
	wantKept(t, s, "counter", pid)
}

// starve lowers a soft limit of a running tend, until feed is called.
func starve(s *tendtest.Site, tend *tendtest.Process, resource int, soft uint64) (feed func()) {
	var old unix.Rlimit
	s.Must(unix.Prlimit(tend.PID, resource, nil, &old))
	s.Must(unix.Prlimit(tend.PID, resource, &unix.Rlimit{Cur: soft, Max: old.Max}, nil))
	return func() { s.Must(unix.Prlimit(tend.PID, resource, &old, nil)) }
}

func TestRunningOutOfDescriptorsIsExplainedAndPasses(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, "[defaults]\nbackoff.max = \"100ms\"\nmax_restarts = 1\n"+web+counter)
	tend := s.Run()
	pid, bystander := running(t, s, "web"), running(t, s, "counter")
	feed := starve(s, tend, unix.RLIMIT_NOFILE, 3)
	end(t, pid)
	tend.AwaitOutput("too many open files")
	tend.AwaitOutput("ulimit -n")
	waiting := s.Start(s.Command("tend", "status"))

	feed()
	waiting.Wait()
	wantText(t, waiting.Stdout(), "web")
	s.AwaitReplacement("web", pid)
	wantKept(t, s, "counter", bystander)
	s.AwaitFile("logs/counter", countOn(t, s))
	wantNoGap(t, s.Read("logs/counter"))
}

func TestAFailingForkIsExplainedAndPasses(t *testing.T) {
	t.Parallel()
	testenv.NeedRoot(t)
	testenv.Need(t, "prlimit")
	s := tendtest.NewSite(t, web+"backoff.max = \"100ms\"\nmax_restarts = 1")
	// Root is exempt from the limit on processes, which counts threads too.
	const uid = 54322
	tend := s.Start(s.CommandAs(uid, "tend", "run"))
	limit := func(soft string) {
		s.Must(s.CommandAs(uid, "prlimit", fmt.Sprint("--pid=", tend.PID), "--nproc="+soft+":").Run())
	}
	pid := running(t, s, "web")
	var old unix.Rlimit
	s.Must(unix.Getrlimit(unix.RLIMIT_NPROC, &old))
	limit("1")
	end(t, pid)
	tend.AwaitOutput("too many processes")
	for range 10 {
		wantText(t, s.Tend("status", "web").Stdout, "too many processes")
	}

	limit(fmt.Sprint(old.Cur))
	s.AwaitReplacement("web", pid)
}

func TestWithNoInotifyEditsAreStillSeen(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, web)
	// This limit is the new user namespace's own.
	tend := s.Start(unshare(t, s, "--user", "echo 0 > /proc/sys/user/max_inotify_instances"))
	tend.AwaitOutput("looking once a second")
	tend.AwaitOutput("max_user_instances")
	pid := running(t, s, "web")
	s.Write("tend.toml", web+"env.EDITED = 1")
	s.AwaitReplacement("web", pid)
}

func TestWithNoProcProgramsAreStillSupervised(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, `
[[program]]
name = "web"
command = ["sh", "-c", "sleep 1000 & echo up; exec sleep 1001"]
umask = "077"
`)
	tend := s.Start(unshare(t, s, "--mount", "mount -t tmpfs none /proc"))
	tend.AwaitOutput("/proc is not mounted")
	tend.AwaitOutput("web | up")
	pid := s.AwaitState("web", "running").PID
	end(t, pid)
	pid = s.AwaitReplacement("web", pid)
	wantText(t, s.Tend("upgrade").Stderr, "could not find the programs")
	wantKept(t, s, "web", pid)
	if code := tend.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	wantSleeps(t, s, 0)
}

func TestATERMAtAnyMomentOfStartUpLeavesNothing(t *testing.T) {
	t.Parallel()
	s := tendtest.NewSite(t, web+"replicas = 5\n[[program]]\nname = \"masked\"\ncommand = \"sleep 1001\"\numask = \"077\"")
	// The TERM comes later each time, until it has often found everything started.
	for delay, late := time.Duration(0), 0; late < 5; delay += 100*time.Microsecond + delay/20 {
		tend := s.Start(s.Command("tend", "run"))
		time.Sleep(delay)
		// Until it has a handler, tend dies of the signal, with nothing started.
		code := tend.Stop()
		if code != 0 && (code != 128+int(syscall.SIGTERM) || tend.Output() != "") {
			t.Fatalf("after %v: exit code %d", delay, code)
		}
		if left := s.Processes(); len(left) > 0 {
			t.Fatalf("after %v: left %v", delay, left)
		}
		if strings.Count(tend.Output(), "started, pid") == 6 {
			late++
		}
	}
}
