package output

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"tend/supervisor/config"
	"tend/supervisor/testenv"
)

const victimDir = "OUTPUT_TEST_VICTIM_DIR"

func serveUntilKilled(dir string) {
	hub, err := NewHub(Options{Stdout: os.Stdout, Stderr: os.Stderr, PipeDir: filepath.Join(dir, "pipes")})
	if err == nil {
		err = hub.Channel("a", "a", config.Log{File: filepath.Join(dir, "a.log")}).Resume()
	}
	if err != nil {
		panic(err)
	}
	_, _ = os.Stdin.Read(make([]byte, 1))
	os.Exit(1)
}

func TestKillLeavesNoGap(t *testing.T) {
	r := newRig(t)
	log := config.Log{File: r.path("a.log")}
	_, ends := r.start("a", log)
	r.Close()

	stop, total := make(chan struct{}), make(chan int)
	go func() {
		var text string
		for n := 0; ; n += 100 {
			select {
			case <-stop:
				r.print(ends.Stdout, text)
				total <- n
				return
			default: // each write ends within a line
				text += numbered(n, n+100)
				r.print(ends.Stdout, text[:len(text)-2])
				text = text[len(text)-2:]
			}
		}
	}()
	size := func() int64 {
		var st unix.Stat_t
		_ = unix.Stat(log.File, &st)
		return st.Size
	}
	for range 8 {
		victim, before := exec.Command(os.Args[0]), size()
		victim.Env, victim.Stderr = append(os.Environ(), victimDir+"="+r.dir), os.Stderr
		_, err := victim.StdinPipe()
		r.must(err)
		r.must(victim.Start())
		testenv.Await(t, "the log to grow", func() bool { return size() > before+1000 })
		r.must(victim.Process.Kill())
		_ = victim.Wait()
	}
	heir := newRig(t, func(o *Options) { o.PipeDir = r.path("pipes") })
	r.must(heir.Channel("a", "a", log).Resume())
	close(stop)
	want := <-total
	heir.Close()

	data, err := os.ReadFile(log.File)
	r.must(err)
	next := 0
	for line := range strings.Lines(string(data)) {
		if _, text, _ := strings.Cut(line, " | "); text == numbered(next, next+1) {
			next++
		}
	}
	if next != want {
		t.Errorf("line %d of %d is missing", next, want)
	}
}

func TestSuspendHandsOverExactly(t *testing.T) {
	r := newRig(t)
	_, ends := r.start("a", config.Log{})
	r.print(ends.Stdout, "one\n")
	r.await("stdout", "a | one\n")
	_, resume := r.Suspend()
	r.print(ends.Stdout, "two\n")
	resume()
	r.await("stdout", "a | one\na | two\n")

	r.print(ends.Stdout, "thr")
	if fds, _ := r.Suspend(); len(fds) != 2 {
		t.Errorf("got descriptors %v", fds)
	}
	r.print(ends.Stdout, "ee\n")
	r.print(ends.Stderr, "oops\n")
	heir := newRig(t, func(o *Options) { o.PipeDir = r.path("pipes") })
	r.must(heir.Channel("a", "a", config.Log{}).Resume())
	heir.await("stdout", "a | three\n")
	heir.await("stderr", "a | oops\n")
	r.want("stdout", "a | one\na | two\n")
	if heir.Channel("b", "b", config.Log{}).Resume() == nil {
		t.Error("resumed a program that has no FIFO")
	}
}

func TestRemoveAndPrune(t *testing.T) {
	r := newRig(t)
	log := config.Log{File: r.path("log")}
	for i := range 50 {
		c := r.Channel("a", "a", log)
		ends := r.open(c)
		r.print(ends.Stdout, fmt.Sprint(i))
		ends.Close()
		c.Remove()
	}
	r.start("a", log)
	r.Channel("unresumed", "b", log)
	for _, name := range []string{"unresumed.out", "stale.out", "stale.err"} {
		r.must(unix.Mkfifo(r.path("pipes/"+name), 0o600))
	}
	r.Prune()
	r.Close()
	left, _ := filepath.Glob(r.path("pipes/*"))
	if got := strings.ReplaceAll(strings.Join(left, " "), r.path("pipes")+"/", ""); got != "a.out unresumed.out" {
		t.Errorf("the FIFOs left are %s", got)
	}
	if n := strings.Count(r.read("log"), "\n"); n != 50 {
		t.Errorf("got %d lines, want 50", n)
	}
}

func TestPipeFolderFailsAndRecovers(t *testing.T) {
	r := newRig(t)
	r.create("pipes")
	c := r.Channel("a", "a", config.Log{})
	r.run(c, "anonymous\n")
	for _, text := range []string{"mended\n", "deleted\n"} {
		r.must(os.RemoveAll(r.path("pipes")))
		r.run(c, text)
		if n := countEntries(r.path("pipes")); n != 2 {
			t.Errorf("%d FIFOs, want 2", n)
		}
	}
	r.await("stdout", "a | anonymous\na | mended\na | deleted\n")
	if r.reported("can't make a FIFO") != 1 || r.reported("works again") != 1 {
		t.Errorf("reported %q", r.reports)
	}
}

func TestWithoutProcOrDev(t *testing.T) {
	testenv.NeedRoot(t)
	for _, dir := range []string{"/proc", "/dev"} {
		if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=4k"); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	}
	r := newRig(t, anonymous)
	c := r.Channel("a", "a", config.Log{Format: config.Raw})
	text := numbered(0, 5000) + strings.Repeat("x", 2*maxLine)
	r.run(c, text)
	r.run(c, text)
	r.Close()
	if data, _ := os.ReadFile(r.path("stdout")); string(data) != text+text {
		t.Errorf("got %d bytes, want %d", len(data), 2*len(text))
	}
}

func TestOwnerCanReopenItsStdout(t *testing.T) {
	testenv.NeedRoot(t)
	for _, r := range []*rig{newRig(t), newRig(t, anonymous)} {
		ends, err := r.Channel("a", "a", config.Log{}).Open(&config.User{UID: 1234, GID: 1234})
		r.must(err)
		pid, err := syscall.ForkExec("/bin/sh", []string{"sh", "-c", "echo hello >/dev/stdout"}, &syscall.ProcAttr{
			Files: []uintptr{0, uintptr(ends.Stdout), uintptr(ends.Stderr)},
			Sys:   &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 1234, Gid: 1234}},
		})
		r.must(err)
		ends.Close()
		_, err = unix.Wait4(pid, nil, 0, nil)
		r.must(err)
		r.Close()
		r.want("stdout", "a | hello\n")
	}
}
