package output

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// console is tend's stdout or stderr.
type console struct {
	name string
	file *os.File // kept from the garbage collector, which would close it

	mu sync.Mutex // the workers of log files write here too
	outlet
	alarm alarm
}

// newConsole takes a nil or closed file as one that can't be written.
func newConsole(h *Hub, name string, file *os.File) *console {
	c := &console{name: name, file: file, hub: h, fd: -1}
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { c.fd = int(fd) }) // Fd could change its blocking mode
	}
	var st unix.Stat_t
	if unix.Fstat(c.fd, &st) == nil {
		c.id, c.regular = idOf(&st), isRegular(&st)
	}
	return c
}

// deliver drops and counts what it can't write: there is nowhere else to go.
func (c *console) deliver(p *parcel, b *buffers) {
	if len(p.data) == 0 {
		return
	}
	if c.hub.color && p.style == plain {
		p.style = colored
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.send(p, b, nil); err != nil {
		c.hub.dropped.Add(int64(len(p.data)))
		c.alarm.raise(&c.hub.reporter, fmt.Sprintf("can't write to %s: %v", c.name, err), "its output is dropped")
	} else {
		c.alarm.clear(&c.hub.reporter, c.name)
	}
}
