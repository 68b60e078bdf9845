// Package guard ends a program whose cluster lock runs out while tend is dead
// or frozen, before another host may start a second copy.
//
// The guard is a process of its own, so that it outlives tend. Tend writes it
// each new deadline; it acts if one draws near with no other after it.
package guard

import (
	"bufio"
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"tend/proctable"
	"tend/supervisor/cascade"
	"tend/supervisor/cluster"
	"tend/supervisor/exit"
	"tend/supervisor/process"
)

const name = "tend-guard"

// TokenVariable holds the fencing token in a guarded program's environment.
const TokenVariable = "TEND_LOCK_TOKEN"

// A Guard is tend's end of a guard process. One that is killed is replaced.
type Guard struct {
	keeper *process.Keeper
	cmd    process.Command

	mu        sync.Mutex
	process   proctable.ID
	pipe      int           // noPipe for one that an earlier tend started
	deadline  time.Duration // on the monotonic clock
	dismissed bool
}

const noPipe = -1

// Watch follows lease with a guard, tagged own, over the tree that is or will
// be tagged ward. It calls lost as Lease.Watch does.
func Watch(keeper *process.Keeper, lease *cluster.Lease, own, ward process.Tag, stop syscall.Signal, lost func(deadline time.Time, reason string)) (*Guard, error) {
	g := &Guard{keeper: keeper, pipe: noPipe, cmd: process.Command{
		Path: process.Self(),
		Args: []string{name, strconv.FormatUint(uint64(ward), 10), strconv.Itoa(int(stop))},
		Tag:  own,
	}}
	lease.Watch(g.extend, lost)
	if err := g.start(); err != nil {
		g.Dismiss()
		return nil, fmt.Errorf("starting the cluster lock's guard: %w", err)
	}
	return g, nil
}

// Inherit returns the guard that an earlier tend started. It can only be dismissed.
func Inherit(keeper *process.Keeper, id proctable.ID) *Guard {
	keeper.Adopt(id, process.NoTag, false, process.Observer{})
	return &Guard{process: id, pipe: noPipe}
}

func (g *Guard) start() error {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return err
	}
	defer unix.Close(ends[0])
	g.update(func() {
		g.closePipe()
		g.pipe = ends[1]
	})

	cmd := g.cmd
	cmd.Files = []int{ends[0], process.NoInput(), process.NoInput()}
	_, err := g.keeper.Spawn(cmd, process.Observer{
		Started: func(tree *process.Tree) { g.update(func() { g.process = tree.Main() }) },
		Exited: func(status exit.Status, _ int) {
			if status.Code != 0 { // with 0 it has done its work
				g.replace()
			}
		},
	})
	return err
}

// replace pauses first, in case whatever ended the guard ends the next one too.
func (g *Guard) replace() {
	time.AfterFunc(cluster.PollInterval, func() {
		g.mu.Lock()
		wanted := !g.dismissed
		g.mu.Unlock()
		if wanted && g.start() != nil {
			g.replace()
		}
	})
}

// extend moves the time by which the ward must be dead.
func (g *Guard) extend(deadline time.Time) {
	g.update(func() { g.deadline = monotonic() + time.Until(deadline) })
}

// Dismiss ends the guard and leaves its ward alone. It does nothing on a nil Guard.
func (g *Guard) Dismiss() {
	if g != nil {
		g.update(func() { g.dismissed = true })
	}
}

// update edits g, and brings the guard process into line. It never blocks.
func (g *Guard) update(edit func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	edit()
	if g.dismissed {
		if g.process.PID != 0 {
			_ = g.process.Signal(syscall.SIGKILL) // directly, as tend may be about to exit
		}
		g.closePipe()
	} else if g.pipe != noPipe {
		_, _ = unix.Write(g.pipe, fmt.Appendln(nil, int64(g.deadline)))
	}
}

func (g *Guard) closePipe() {
	if g.pipe != noPipe {
		unix.Close(g.pipe)
		g.pipe = noPipe
	}
}

// monotonic reads the clock behind Go's, which two processes can compare.
func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return time.Duration(now.Nano())
}

// Main must be called early in main. It returns only if this process was not
// started as a guard.
func Main() {
	if len(os.Args) != 3 || os.Args[0] != name {
		return
	}
	ward, _ := strconv.ParseUint(os.Args[1], 10, 64)
	stop, _ := strconv.Atoi(os.Args[2])
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0)

	deadline, abandoned := awaitLapse()
	keeper := process.NewKeeper(func(proctable.Process) {})
	tree := keeper.Adopt(proctable.ID{}, process.Tag(ward), false, process.Observer{Emptied: func() { os.Exit(0) }})
	if abandoned {
		tree.Stop(cascade.Plan{Signal: syscall.Signal(stop)})
		tree.KillIn(deadline - monotonic())
	} else {
		tree.Kill()
	}
	keeper.Start()
	select {}
}

// awaitLapse returns when it is time to act. While tend lives, the stop signal
// is its to send, so that is at the deadline itself; once it is gone, in time
// for a graceful stop.
func awaitLapse() (deadline time.Duration, abandoned bool) {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		n, _ := strconv.ParseInt(lines.Text(), 10, 64)
		deadline = time.Duration(n)
		_ = os.Stdin.SetReadDeadline(time.Now().Add(deadline - monotonic()))
	}
	if lines.Err() != nil {
		return deadline, false
	}
	time.Sleep(deadline - cluster.StopTime - monotonic())
	return deadline, true
}
