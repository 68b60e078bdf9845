package watch

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// openForWriting returns one of the files that is open for writing, or "".
//
// A lease gives the kernel's own answer. Where there is none to be had, the
// evidence is a write with no close after it, or a descriptor in /proc.
func (f files) openForWriting(unclosed map[string]fileID) string {
	unsure := map[string]bool{}
	for _, path := range slices.Sorted(maps.Keys(f)) {
		if !f[path].is(unix.S_IFREG) {
			continue
		}
		switch err := tryLease(path); {
		case err == nil:
		case errors.Is(err, unix.EAGAIN) || unclosed[path] == f[path].id:
			return path
		case unix.Access(path, unix.W_OK) == nil: // /proc shows only our own user's descriptors
			unsure[path] = true
		}
	}
	return writtenInProc(unsure)
}

// tryLease takes a read lease and gives it back. That fails with EAGAIN if and
// only if the file is open for writing.
func tryLease(path string) error {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return errors.ErrUnsupported
	}
	defer unix.Close(fd)
	if onNetwork(fd) {
		return errors.ErrUnsupported
	}
	// A writer that comes while the lease is held raises a signal. Make it the
	// one that the Go runtime sends itself all the time, rather than SIGIO.
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGURG)); err != nil {
		return err
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return err
	}
	// Closing is not enough: a child between fork and exec shares the lease.
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	return err
}

// onNetwork reports whether fd is on NFS or SMB, where EAGAIN may only mean
// that the server has not delegated the file.
func onNetwork(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) == nil &&
		slices.Contains([]uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}, uint32(fs.Type))
}

// mayLease reports whether this process may take leases on owner's files.
func mayLease(owner uint32) bool {
	if int(owner) == os.Geteuid() {
		return true
	}
	var caps [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &caps[0])
	return err == nil && caps[0].Effective&(1<<unix.CAP_LEASE) != 0
}

// writtenInProc returns one of paths that a visible process has open for
// writing, or "".
func writtenInProc(paths map[string]bool) string {
	if len(paths) == 0 {
		return ""
	}
	links, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is well formed
	for _, link := range links {
		if path, _ := os.Readlink(link); paths[path] {
			// The link's own mode tells how the file was opened.
			if st, _ := stampOf(link); st.mode&unix.S_IWUSR != 0 {
				return path
			}
		}
	}
	return ""
}
