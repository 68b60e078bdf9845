// Package sockets holds the sockets of the listen key open across restarts.
package sockets

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"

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

func inode(fd int) uint64 {
	var info unix.Stat_t
	_ = unix.Fstat(fd, &info)
	return info.Ino
}
