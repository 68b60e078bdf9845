package supervisor

import (
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"tend/supervisor/config"
)

const (
	// garbagePercent is lower than Go's 100, which lets even the smallest heap
	// grow to 4 MB. An idle tend keeps that for minutes.
	garbagePercent = 40
	// mostProcessors bounds how many threads can be wanted for running Go code.
	mostProcessors = 4
	// blockedThreads is how many more are commonly inside a system call.
	blockedThreads = 5
)

// tuneRuntime fits the Go runtime to a process that is small and long-lived.
func tuneRuntime() {
	if os.Getenv("GOGC") == "" {
		// Not at once, so that a small config starts before the first collection.
		time.AfterFunc(10*time.Millisecond, func() { debug.SetGCPercent(garbagePercent) })
	}
	reserveThreads()
}

// reserveThreads has the runtime make now the threads that it may want later.
// It keeps idle ones, but dies if it is refused a new one, as it would be once
// the programs have used up a limit on processes.
func reserveThreads() {
	if runtime.GOMAXPROCS(0) > mostProcessors {
		runtime.GOMAXPROCS(mostProcessors)
	}
	var pinned sync.WaitGroup
	n := runtime.GOMAXPROCS(0) + blockedThreads
	pinned.Add(n)
	for range n {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			pinned.Done()
			pinned.Wait()
		}()
	}
}

// reserveDescriptors has the kernel grow the table of descriptors once, in the
// background. Each time that it doubles by itself, whoever asked for the next
// descriptor waits for milliseconds.
func reserveDescriptors(cfg *config.Config) {
	const own, each = 32, 2
	n := own
	for _, p := range cfg.Programs {
		n += each * len(p.Replicas)
	}
	go func() {
		if fd, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, n); err == nil {
			_ = unix.Close(fd)
		}
	}()
}
