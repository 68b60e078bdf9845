package foreground

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"tend/proctable"
	"tend/supervisor/cascade"
	"tend/supervisor/cluster"
	"tend/supervisor/config"
	"tend/supervisor/copies"
	"tend/supervisor/exit"
	"tend/supervisor/guard"
	"tend/supervisor/lock"
	"tend/supervisor/process"
)

// Solo runs a command unless a copy of it is running.
type Solo struct {
	Wait        bool          // for the copy to end, instead of skipping
	MaxRuntime  time.Duration // zero for none
	StopTimeout time.Duration // from the end of MaxRuntime to SIGKILL
	ClusterLock config.Secret
	LockName    string // of the cluster lock; empty to name it after the command
}

// SkippedError says why the command was not run.
type SkippedError struct{ Reason string }

func (e *SkippedError) Error() string { return "skipped: " + e.Reason }

type soloRun struct {
	Solo
	*standIn
	cmd      process.Command
	identity copies.Identity
	pool     *cluster.Pool
	lease    *cluster.Lease
	guard    *guard.Guard
	status   exit.Status
	stopping bool // tend has begun to stop the tree
}

// Run returns the command's exit code. The error is a *SkippedError or a
// *process.StartError.
func (opt Solo) Run(args []string) (int, error) {
	cmd, err := command(args)
	if err != nil {
		return 0, err
	}
	dir, _ := os.Getwd()
	path, _ := filepath.Abs(cmd.Path)
	r := &soloRun{Solo: opt, standIn: newStandIn(), cmd: cmd, identity: copies.OfSolo(path, args, dir)}
	// As under flock, the command shares the caller's group and terminal.
	r.cmd.Place = process.SameGroup
	r.setenv(copies.MarkVariable, r.identity.Mark)
	if r.ClusterLock != "" {
		r.pool = cluster.NewPool()
		defer r.pool.Close()
		defer r.unlock()
	}
	if err := r.start(); err != nil {
		return 0, err
	}

	if r.MaxRuntime > 0 {
		why := "the command ran longer than " + config.FormatDuration(r.MaxRuntime)
		defer time.AfterFunc(r.MaxRuntime, func() { r.tasks.Post(func() { r.stop(why, r.StopTimeout) }) }).Stop()
	}
	terminal := sync.OnceValue(OpenTerminal)
	r.wait(func(sig syscall.Signal) {
		fromKeyboard := sig == syscall.SIGINT || sig == syscall.SIGQUIT
		if !fromKeyboard || !terminal().Ours() {
			r.tree.Signal(sig)
		}
	})
	return r.status.Code, nil
}

func (r *soloRun) setenv(name, value string) {
	r.cmd.Env = slices.DeleteFunc(r.cmd.Env, func(v string) bool { return strings.HasPrefix(v, name+"=") })
	r.cmd.Env = append(r.cmd.Env, name+"="+value)
}

// start spawns the command as soon as it may.
func (r *soloRun) start() error {
	for {
		if err := r.lockCluster(); err != nil {
			return err
		}
		running, found, err := r.spawnUnlessCopy()
		switch {
		case errors.Is(err, lock.ErrBusy) && !r.Wait:
			return &SkippedError{err.Error()}
		case errors.Is(err, lock.ErrBusy):
		case err != nil:
			return process.AsStartError(err)
		case !found:
			return nil
		case !r.Wait:
			return &SkippedError{fmt.Sprintf("a copy is already running, pid %d", running.PID)}
		}
		r.unlock()
		_ = running.Wait(context.Background())
	}
}

func (r *soloRun) spawnUnlessCopy() (running proctable.ID, found bool, err error) {
	search := new(copies.Search)
	claim, err := search.Claim(r.identity.Key())
	if err != nil {
		return running, false, err
	}
	defer claim.Release()
	if running, found, err = claim.Copy(search, r.identity, nil); found || err != nil {
		return running, found, err
	}

	// Until now a signal has simply ended tend. One that is ignored, as under
	// nohup, stays so.
	for _, sig := range []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM} {
		if !signal.Ignored(sig) {
			signal.Notify(r.signals, sig)
		}
	}
	r.tree, err = r.keeper.Spawn(r.cmd, process.Observer{
		// What a run leaves in the background is the crontab's own business.
		Exited:  func(status exit.Status, _ int) { r.tasks.Post(func() { r.status, r.over = status, !r.stopping }) },
		Emptied: func() { r.tasks.Post(func() { r.over = true }) },
		Warned:  func(why string) { r.tasks.Post(func() { say("%s", why) }) },
	})
	if err == nil {
		claim.Record(r.identity, r.tree.Main())
	}
	return running, false, err
}

func (r *soloRun) stop(why string, within time.Duration) {
	if r.over {
		return
	}
	if !r.stopping {
		r.stopping = true
		say("%s; stopping it", why)
		r.tree.Stop(cascade.Plan{Signal: syscall.SIGTERM})
	}
	r.tree.KillIn(within)
}

// lockCluster takes the cluster lock, if there is one, and sets a guard on it.
func (r *soloRun) lockCluster() (err error) {
	if r.pool == nil {
		return nil
	}
	name := r.LockName
	if name == "" {
		name = lockName(r.cmd.Args)
	}
	lease, err := r.pool.Acquire(context.Background(), cluster.Request{URL: r.ClusterLock, Name: name, Once: !r.Wait}, explainWait)
	switch {
	case errors.Is(err, cluster.ErrHeld), errors.Is(err, cluster.ErrUnreachable):
		return &SkippedError{err.Error()}
	case err != nil:
		return err
	}
	r.lease = lease
	r.setenv(guard.TokenVariable, strconv.FormatInt(lease.Token, 10))
	r.cmd.Tag = process.NewTag(fmt.Sprint("solo ", os.Getpid(), time.Now()), name)
	r.guard, err = guard.Watch(r.keeper, lease, r.cmd.Tag.Next(), r.cmd.Tag, syscall.SIGTERM, func(deadline time.Time, reason string) {
		r.tasks.Post(func() {
			if r.lease == lease {
				r.stop("the cluster lock is lost: "+reason, time.Until(deadline))
			}
		})
	})
	return err
}

// explainWait is silent about waiting for a copy, which is what was asked for.
func explainWait(reason string, unreachable bool) {
	if unreachable {
		say("%s; still trying", reason)
	}
}

func (r *soloRun) unlock() {
	if r.lease != nil {
		r.guard.Dismiss()
		r.lease.Release()
		r.lease, r.guard = nil, nil
	}
}

// lockName is the same on hosts that keep the command in different folders,
// and keeps its arguments, which may be secret, out of the database.
func lockName(args []string) string {
	name := filepath.Base(args[0])
	if len(args) > 1 {
		sum := sha256.Sum256([]byte(strings.Join(args[1:], "\x00")))
		name += fmt.Sprintf(" %x", sum[:8])
	}
	return name
}
