package supervisor

import (
	"runtime"
	"sync"
)

const (
	// mostProcessors bounds how many threads can be wanted for running Go code.
	mostProcessors = 4
	// blockedThreads is how many more are commonly inside a system call.
	blockedThreads = 5
)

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
