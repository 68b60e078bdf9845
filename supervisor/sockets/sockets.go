// Package sockets holds the sockets of the listen key open across restarts.
package sockets

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"tend/proctable"
	"tend/supervisor/config"
	"tend/supervisor/lifecycle"
)

// A Table keeps each socket for as long as any slot holds it. The zero value
// is ready to use.
type Table struct {
	mu      sync.Mutex
	sockets map[config.Address]*socket
	held    map[lifecycle.ID][]config.Address
}

type socket struct {
	fd      int
	inode   uint64
	holders int
}

// Hold makes addresses the ones that a slot holds, binding those that are new,
// and returns their descriptors. Only one goroutine may call it.
func (t *Table) Hold(slot lifecycle.ID, addresses []config.Address) (fds []int, err error) {
	t.letGo(slot, addresses)
	for _, a := range addresses {
		fd, ok := t.join(slot, a, -1)
		if !ok {
			// Not under the lock: it may have to look a name up.
			if fd, err = bind(a); err != nil {
				return nil, err
			}
			t.join(slot, a, fd)
		}
		fds = append(fds, fd)
	}
	return fds, nil
}

// Release closes the sockets that only this slot held, so that clients are
// refused and not left hanging.
func (t *Table) Release(slot lifecycle.ID) { t.letGo(slot, nil) }

// join adds slot to the holders of a. If the table has no such socket it takes
// fd, unless that is -1.
func (t *Table) join(slot lifecycle.ID, a config.Address, fd int) (int, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.sockets[a]
	switch {
	case s == nil && fd < 0:
		return -1, false
	case t.sockets == nil:
		t.sockets, t.held = map[config.Address]*socket{}, map[lifecycle.ID][]config.Address{}
		fallthrough
	case s == nil:
		s = &socket{fd: fd, inode: inode(fd)}
		t.sockets[a] = s
	}
	if !slices.Contains(t.held[slot], a) {
		t.held[slot] = append(t.held[slot], a)
		s.holders++
	}
	return s.fd, true
}

func (t *Table) letGo(slot lifecycle.ID, keep []config.Address) {
	t.mu.Lock()
	defer t.mu.Unlock()
	held := slices.DeleteFunc(t.held[slot], func(a config.Address) bool {
		if slices.Contains(keep, a) {
			return false
		}
		s := t.sockets[a]
		if s.holders--; s.holders == 0 {
			delete(t.sockets, a)
			_ = unix.Close(s.fd)
			if a.Network == "unix" && a.Addr[0] != '@' {
				_ = unix.Unlink(a.Addr)
			}
		}
		return true
	})
	if len(held) == 0 {
		delete(t.held, slot)
	} else {
		t.held[slot] = held
	}
}

// Open lists the sockets: their descriptors, and their inodes by address.
func (t *Table) Open() (fds []int, inodes map[string]uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	inodes = make(map[string]uint64, len(t.sockets))
	for a, s := range t.sockets {
		fds, inodes[key(a)] = append(fds, s.fd), s.inode
	}
	return fds, inodes
}

func key(a config.Address) string { return a.Network + " " + a.Addr }

// Recover has a slot hold again the sockets that an earlier tend listed as
// inodes. It finds each among inherited or, failing that, borrows it from one
// of the slot's processes. One it can't get is bound anew at the next start.
func (t *Table) Recover(slot lifecycle.ID, addresses []config.Address, inodes map[string]uint64, inherited, pids []int) {
	for _, a := range addresses {
		want, known := inodes[key(a)]
		if _, have := t.join(slot, a, -1); have || !known {
			continue
		}
		fd := -1
		if i := slices.IndexFunc(inherited, func(fd int) bool { return inode(fd) == want }); i >= 0 {
			fd, _ = unix.FcntlInt(uintptr(inherited[i]), unix.F_DUPFD_CLOEXEC, 0)
		}
		for i := 0; fd < 0 && i < len(pids); i++ {
			fd = borrow(pids[i], want)
		}
		t.join(slot, a, fd)
	}
}

func borrow(pid int, want uint64) int {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1
	}
	defer unix.Close(pidfd)
	for _, theirs := range proctable.Sockets(pid) {
		if fd, err := unix.PidfdGetfd(pidfd, theirs, 0); err == nil {
			if inode(fd) == want {
				return fd
			}
			_ = unix.Close(fd)
		}
	}
	return -1
}

func inode(fd int) uint64 {
	var info unix.Stat_t
	_ = unix.Fstat(fd, &info)
	return info.Ino
}

// bind returns a blocking socket, as systemd would pass.
func bind(a config.Address) (fd int, err error) {
	conn, err := listen(a)
	if err != nil {
		return -1, err
	}
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return -1, err
	}
	_ = raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) })
	if err != nil {
		return -1, err
	}
	return fd, unix.SetNonblock(fd, false)
}

type conn interface {
	syscall.Conn
	Close() error
}

func listen(a config.Address) (conn, error) {
	var options net.ListenConfig
	options.SetMultipathTCP(false) // not every server expects it
	switch a.Network {
	case "unix":
		return listenUnix(a.Addr)
	case "udp":
		c, err := options.ListenPacket(context.Background(), a.Network, a.Addr)
		udp, _ := c.(conn)
		return udp, err
	}
	l, err := options.Listen(context.Background(), a.Network, a.Addr)
	tcp, _ := l.(conn)
	return tcp, err
}

// listenUnix replaces a socket that nobody answers on. As with a port, anyone
// who can reach it may connect: its folder's mode is what restricts that.
func listenUnix(path string) (conn, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if c, err := net.Dial("unix", path); err == nil {
			c.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path)
		}
	}
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false)
	// By descriptor, so that a link swapped in meanwhile is not followed.
	if file, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0); err == nil {
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Mode().Type() == fs.ModeSocket {
			_ = os.Chmod(fmt.Sprint("/proc/self/fd/", file.Fd()), 0o666)
		}
	}
	return l, nil
}
