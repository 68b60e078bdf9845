package proctable

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// tick is the unit of times in /proc, on every architecture that Go supports.
const tick = 10 * time.Millisecond

// A Process is what the kernel said of a process at one moment.
type Process struct {
	ID
	Parent  int           // 0 if the parent is outside the PID namespace
	Group   int           // the process group
	Session int           // the pid of the session's leader
	Name    string        // the kernel's name for it, cut at 15 bytes
	State   byte          // of the main thread, as ps shows it: R, S, D, T, Z...
	Threads int           // including a main thread that has ended
	Forked  bool          // it has executed no program since it was forked
	CPU     time.Duration // its own, plus that of the children it has reaped
	RSS     int64         // resident memory, in bytes
}

// Get describes one process, zombies included. If there is none, the error
// is [ErrGone].
func Get(pid int) (Process, error) {
	return read(pid, "stat", parseStat)
}

// Zombie reports whether the process has ended and waits to be reaped.
// One whose main thread has ended while others run is no zombie.
func (p Process) Zombie() bool {
	return (p.State == 'Z' || p.State == 'X') && p.Threads <= 1
}

// Started returns when the process was forked, to within 10 ms.
func (p Process) Started() time.Time {
	age := sinceBoot() - time.Duration(p.Start)*tick
	return time.Now().Add(-age).Round(0)
}

func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Every kernel that Go runs on has it.
	return time.Duration(now.Nano())
}

// PIDs lists all processes, in ascending order.
func PIDs() ([]int, error) {
	return numbers("/proc")
}

// Snapshot describes all processes, in ascending order of pid.
func Snapshot() ([]Process, error) {
	pids, err := PIDs()
	if err != nil {
		return nil, err
	}
	all := make([]Process, 0, len(pids))
	for _, pid := range pids {
		if p, err := Get(pid); err == nil {
			all = append(all, p)
		} else if !unseen(err) {
			return nil, err
		}
	}
	return all, nil
}

// The columns of a stat file, numbered as in proc_pid_stat(5).
const (
	statState       = 3
	statParent      = 4
	statGroup       = 5
	statSession     = 6
	statFlags       = 9
	statUser        = 14
	statSystem      = 15
	statChildUser   = 16
	statChildSystem = 17
	statThreads     = 20
	statStart       = 22
	statRSS         = 24
)

// forkNoExec is the kernel's PF_FORKNOEXEC.
const forkNoExec = 0x40

func parseStat(stat []byte) (Process, error) {
	// The name may hold anything, parentheses too, but nothing after it does.
	pid, rest, _ := bytes.Cut(stat, []byte(" ("))
	name, rest, found := bytes.CutLast(rest, []byte(") "))
	if !found {
		return Process{}, errMalformed
	}

	var columns [statRSS + 1][]byte
	for i := statState; i < len(columns); i++ {
		columns[i], rest, _ = bytes.Cut(rest, []byte(" "))
	}
	valid := len(columns[statState]) == 1
	number := func(word []byte) int64 {
		n, err := strconv.ParseInt(string(word), 10, 64)
		valid = valid && err == nil
		return n
	}
	p := Process{
		PID:     int(number(pid)),
		Start:   uint64(number(columns[statStart])),
		Parent:  int(number(columns[statParent])),
		Group:   int(number(columns[statGroup])),
		Session: int(number(columns[statSession])),
		Name:    string(name),
		Threads: int(number(columns[statThreads])),
		Forked:  number(columns[statFlags])&forkNoExec != 0,
		RSS:     number(columns[statRSS]) * int64(os.Getpagesize()),
	}
	for _, column := range [...]int{statUser, statSystem, statChildUser, statChildSystem} {
		p.CPU += time.Duration(number(columns[column])) * tick
	}
	if !valid {
		return Process{}, errMalformed
	}
	p.State = columns[statState][0]
	return p, nil
}
