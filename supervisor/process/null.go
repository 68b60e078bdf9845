package process

import (
	"sync"

	"golang.org/x/sys/unix"
)

// NoInput returns a descriptor that is always at its end: /dev/null or, in a
// root that has no /dev, a pipe with no writer. It is never closed.
var NoInput = sync.OnceValue(func() int {
	fd, err := unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err == nil {
		return fd
	}
	ends := [2]int{-1, -1}
	_ = unix.Pipe2(ends[:], unix.O_CLOEXEC)
	_ = unix.Close(ends[1])
	return ends[0]
})
