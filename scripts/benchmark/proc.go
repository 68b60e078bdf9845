package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// descendants lists the processes below pid, each before its own children.
func descendants(pid int) []int {
	var pids []int
	for _, file := range procFiles(pid, "task/*/children") {
		text, _ := os.ReadFile(file) // a thread that has ended has none
		for word := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(word)
			pids = append(append(pids, child), descendants(child)...)
		}
	}
	return pids
}

func procFiles(pid int, pattern string) []string {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/%s", pid, pattern)) // the patterns are well formed
	return files
}

// reap waits until the processes have ended. Parents must come first: once one
// is gone, each child of its has either been reaped or become ours.
func reap(pids []int) {
	for _, pid := range pids {
		var err error = unix.EINTR
		for errors.Is(err, unix.EINTR) {
			_, err = unix.Wait4(pid, nil, 0, nil)
		}
	}
}

// sweep ends whatever the benchmark has started.
func sweep() {
	for pids := descendants(os.Getpid()); len(pids) > 0; pids = descendants(os.Getpid()) {
		for _, pid := range pids {
			_ = unix.Kill(pid, unix.SIGKILL) // it may have ended
		}
		reap(pids)
	}
}

// A crew is the processes that a supervisor consists of, without its programs.
type crew []int

// sum adds up the "Key: number" lines with that key, in the /proc files that match.
func (c crew) sum(pattern, key string) (total float64) {
	for _, pid := range c {
		for _, file := range procFiles(pid, pattern) {
			text, _ := os.ReadFile(file) // a thread may have ended
			for line := range strings.Lines(string(text)) {
				if words := strings.Fields(line); len(words) > 1 && words[0] == key+":" {
					n, _ := strconv.ParseFloat(words[1], 64)
					total += n
				}
			}
		}
	}
	return total
}

// pss returns its memory in MB, with shared pages divided among their users.
func (c crew) pss() float64 { return c.sum("smaps_rollup", "Pss") / 1024 }

// private returns the MB that no file backs, which each further copy costs too.
func (c crew) private() float64 { return c.sum("smaps_rollup", "Anonymous") / 1024 }

func (c crew) switches() float64 {
	return c.sum("task/*/status", "voluntary_ctxt_switches") + c.sum("task/*/status", "nonvoluntary_ctxt_switches")
}

func (c crew) descriptors() (n int) {
	for _, pid := range c {
		n += len(procFiles(pid, "fd/*"))
	}
	return n
}

func (c crew) cpu() (total time.Duration) {
	for _, pid := range c {
		var t unix.Timespec
		if unix.ClockGettime(int32(^pid<<3|2), &t) == nil { // the clock that clock_getcpuclockid(3) gives
			total += time.Duration(t.Nano())
		}
	}
	return total
}

// window is how long CPU and wake-ups are watched. It spans one of runsvdir's scans.
const window = 5 * time.Second

// watch returns its share of a core, in percent, and its wake-ups a second, over the window.
func (c crew) watch() (percent, wakeups float64) {
	cpu, switches, begin := c.cpu(), c.switches(), now()
	time.Sleep(window)
	seconds := (now() - begin).Seconds()
	return 100 * (c.cpu() - cpu).Seconds() / seconds, (c.switches() - switches) / seconds
}

// raiseLoopback brings up lo, which is down in a new network namespace.
func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
