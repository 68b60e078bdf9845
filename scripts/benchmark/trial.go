package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A lab is what all trials share.
type lab struct {
	tend, bare        string // binaries
	payload, stranger string // one program as two files: the second is for processes that no contender runs
	root              string
	limit             time.Duration // for one trial
}

// open makes a folder in parent and builds the payload there. The caller removes root.
func (l *lab) open(parent string) (err error) {
	// Whatever outlives its parent becomes ours, to wait for and to sweep.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("becoming a subreaper: %w", err)
	}
	if parent, err = filepath.Abs(parent); err != nil {
		return err
	}
	if strings.ContainsAny(parent, " \t\n'\"%") {
		return fmt.Errorf("the peers' configs can't hold the path %q: give a plainer -dir", parent)
	}
	if l.root, err = os.MkdirTemp(parent, "tend-bench-"); err != nil {
		return err
	}
	l.payload, l.stranger = filepath.Join(l.root, "payload"), filepath.Join(l.root, "stranger")
	fifo := filepath.Join(l.root, "trial", "reports")
	return errors.Join(buildPayload(l.payload, fifo), buildPayload(l.stranger, fifo))
}

// A trial is one contender's go at one case, at one size.
type trial struct {
	*lab
	*inbox
	ctx     context.Context
	abort   context.CancelCauseFunc
	who     contender
	size    int
	figures []float64
}

// try runs a trial in a fresh folder, within the time limit, and leaves no process or file behind.
func (l *lab) try(ctx context.Context, measure func(*trial) error, who contender, size int) ([]float64, error) {
	t := &trial{lab: l, who: who, size: size}
	ctx, cancel := context.WithTimeoutCause(ctx, l.limit, fmt.Errorf("gave up after %v (see -limit)", l.limit))
	defer cancel()
	t.ctx, t.abort = context.WithCancelCause(ctx)

	err := os.MkdirAll(t.path("logs"), 0o755)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(t.path())
	if t.inbox, err = openInbox(t.path("reports")); err != nil {
		return nil, err
	}
	defer t.fifo.Close()
	defer sweep()

	done := make(chan error)
	go func() { done <- measure(t) }()
	select {
	case err = <-done:
	case <-t.ctx.Done():
		err = t.interrupt(done)
	}
	if cause := context.Cause(t.ctx); cause != nil && !errors.Is(err, cause) {
		err = errors.Join(cause, err)
	}
	return t.figures, err
}

// interrupt ends a case, which waits only for reports, for processes or for the
// context. One sweep is not enough, as the case may be about to fork.
func (t *trial) interrupt(done <-chan error) error {
	_ = t.fifo.SetReadDeadline(time.Now())
	for {
		sweep()
		select {
		case err := <-done:
			return err
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (t *trial) path(names ...string) string {
	return filepath.Join(t.root, "trial", filepath.Join(names...))
}

// record adds figures, in the order of the case's rows.
func (t *trial) record(figures ...float64) { t.figures = append(t.figures, figures...) }

// command prepares argv to run in the trial's folder. Every contender gets the same small environment.
func (t *trial) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = t.path()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.path(), "TEND_STATE_DIR=" + t.path("state"), "TERM=xterm-256color"}
	for _, name := range []string{"GODEBUG", "GOGC", "GOMAXPROCS"} { // for experiments
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	cmd.SysProcAttr = &unix.SysProcAttr{Setsid: true}
	return cmd
}

// A job is a command that has been started, with its output going to files.
type job struct {
	name           string
	pid            int
	began          time.Duration
	stdout, stderr string
}

// start runs argv in the background. Its output goes to the file stdout and to one beside it.
func (t *trial) start(stdout string, argv ...string) (job, error) {
	j := job{name: filepath.Base(argv[0]), stdout: t.path(stdout), stderr: t.path(stdout + ".err")}
	if t.ctx.Err() != nil {
		return j, context.Cause(t.ctx)
	}
	// New files, since ext4 flushes one that was truncated when it is closed.
	_, _ = os.Remove(j.stdout), os.Remove(j.stderr)
	out, err := os.Create(j.stdout)
	if err != nil {
		return j, err
	}
	defer out.Close()
	errs, err := os.Create(j.stderr)
	if err != nil {
		return j, err
	}
	defer errs.Close()
	cmd := t.command(argv...)
	cmd.Stdout, cmd.Stderr = out, errs
	j.began = now()
	if err := cmd.Start(); err != nil {
		return j, err
	}
	j.pid = cmd.Process.Pid
	return j, cmd.Process.Release()
}

// wait returns how long the job ran. It must exit with 0 or one of the other codes.
func (j job) wait(codes ...int) (time.Duration, error) {
	var status unix.WaitStatus
	_, err := unix.Wait4(j.pid, &status, 0, nil)
	took := now() - j.began
	switch code := status.ExitStatus(); {
	case err != nil || status.Signaled():
		return 0, j.failure("did not finish")
	case code != 0 && !slices.Contains(codes, code):
		return 0, j.failure(fmt.Sprint("exited with ", code))
	}
	return took, nil
}

// failure makes an error that ends with the job's last words.
func (j job) failure(what string) error {
	words := bytes.TrimSpace(tail(j.stderr, 300))
	return fmt.Errorf("%s %s; its stderr ends with %q", j.name, what, words)
}

// run times argv, which must print at least so many lines.
func (t *trial) run(lines int, argv []string, codes ...int) (time.Duration, error) {
	j, err := t.start("command", argv...)
	if err != nil {
		return 0, err
	}
	took, err := j.wait(codes...)
	if err != nil {
		return 0, err
	}
	out, err := os.ReadFile(j.stdout)
	if n := bytes.Count(out, []byte("\n")); err == nil && n < lines {
		err = j.failure(fmt.Sprintf("printed %d lines instead of %d", n, lines))
	}
	return took, err
}

// sample calls once up to n times, but for little more than a second, and records the median.
func (t *trial) sample(n int, once func(i int) (time.Duration, error)) error {
	var times []float64
	for end := now() + time.Second; len(times) < n && now() < end; {
		took, err := once(len(times))
		if err != nil {
			return err
		}
		times = append(times, milliseconds(took))
	}
	t.record(median(times))
	return nil
}

// timeCommand records the median time of argv, which must print at least so many lines.
func (t *trial) timeCommand(lines int, argv ...string) error {
	return t.sample(101, func(int) (time.Duration, error) { return t.run(lines, argv) })
}

// crowd starts n processes that belong to no contender.
func (t *trial) crowd(n int) error {
	for _, p := range sleepers(n) {
		cmd := t.command(t.stranger, p.arg)
		if err := errors.Join(context.Cause(t.ctx), cmd.Start()); err != nil {
			return err
		}
		_ = cmd.Process.Release() // sweep reaps it
	}
	_, err := t.await(started, 0, n)
	return err
}

// tail returns a file's last bytes, or none if it can't be read.
func tail(name string, size int64) []byte {
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil
	}
	text := make([]byte, size)
	n, _ := file.ReadAt(text, max(0, info.Size()-size))
	return text[:n]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
