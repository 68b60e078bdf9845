package sockets

import (
	"net"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"tend/proctable"
	"tend/supervisor/config"
	"tend/supervisor/lifecycle"
)

// Recover has a slot hold again the sockets that an earlier tend held. It finds
// each among inherited or, failing that, borrows it from one of the slot's
// processes. One it can't get is bound anew at the next start.
func (t *Table) Recover(slot lifecycle.ID, addresses []config.Address, inodes map[string]uint64, inherited, pids []int) {
	for _, a := range addresses {
		if _, have := t.join(slot, a, -1); have {
			continue
		}
		// The inode is exact, but the state that lists it may lag or be lost.
		fd := find(inherited, pids, func(fd int) bool { return inode(fd) == inodes[key(a)] })
		if fd < 0 {
			fd = find(inherited, pids, func(fd int) bool { return listensOn(fd, a) })
		}
		t.join(slot, a, fd)
	}
}

// find returns a new descriptor for the first socket that is wanted, or -1.
func find(inherited, pids []int, wanted func(fd int) bool) int {
	fd := -1
	if i := slices.IndexFunc(inherited, wanted); i >= 0 {
		fd, _ = unix.FcntlInt(uintptr(inherited[i]), unix.F_DUPFD_CLOEXEC, 0)
	}
	for i := 0; fd < 0 && i < len(pids); i++ {
		fd = borrow(pids[i], wanted)
	}
	return fd
}

func borrow(pid int, wanted func(fd int) bool) int {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1
	}
	defer unix.Close(pidfd)
	for _, theirs := range proctable.Sockets(pid) {
		if fd, err := unix.PidfdGetfd(pidfd, theirs, 0); err == nil {
			if wanted(fd) {
				return fd
			}
			_ = unix.Close(fd)
		}
	}
	return -1
}

// listensOn reports whether fd is what bind would make of a. A connection that
// was accepted from it has the same address, and is not.
func listensOn(fd int, a config.Address) bool {
	option, want := unix.SO_ACCEPTCONN, 1
	if a.Network == "udp" {
		option, want = unix.SO_TYPE, unix.SOCK_DGRAM
	}
	if got, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, option); got != want {
		return false
	}
	switch name, _ := unix.Getsockname(fd); name := name.(type) {
	case *unix.SockaddrUnix:
		return a == config.Address{Network: "unix", Addr: name.Name}
	case *unix.SockaddrInet4:
		return a.Network != "unix" && isAt(a.Addr, name.Addr[:], name.Port)
	case *unix.SockaddrInet6:
		return a.Network != "unix" && isAt(a.Addr, name.Addr[:], name.Port)
	}
	return false
}

// isAt takes a host's name to stand for any IP, as a look-up could hang.
func isAt(address string, ip net.IP, port int) bool {
	host, wantPort, _ := net.SplitHostPort(address)
	switch want := net.ParseIP(host); {
	case wantPort != strconv.Itoa(port):
		return false
	case host == "" || want.IsUnspecified():
		return ip.IsUnspecified()
	default:
		return want == nil || want.Equal(ip)
	}
}
