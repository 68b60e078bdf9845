package lock

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"tend/proctable"
)

var errNotPrivate = errors.New("not the user's alone")

// openBucket opens one of the 256 bucket files, in the first of uid's places
// that is fit for it.
//
// The file's name has the boot and the PID namespace, so namespaces that share
// a folder never meet. It leaves out the rest of the epoch, which root and a
// user may see differently. A namespace that inherits a dead one's number thus
// inherits its files, and finds every record dead by its start time.
func openBucket(uid uint32, bucket byte) (int, error) {
	namespace, _, known := strings.Cut(proctable.Epoch(), "@")
	if !known {
		if err := proctable.Available(); errors.Is(err, proctable.ErrUnavailable) {
			return -1, fmt.Errorf("%w: %w", ErrNowhere, err)
		}
		return -1, errors.New("cannot read /proc to name a lock; are descriptors running out?")
	}
	name := namespace + "." + strconv.Itoa(int(bucket))
	var reasons []string
	for dir := range places(uid) {
		fd, err := openIn(dir, name, uid)
		if err == nil {
			return fd, nil
		}
		// Moving on for a passing reason would part from the other claimants.
		if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) {
			return -1, fmt.Errorf("open a lock in %s: %w", dir, err)
		}
		reasons = append(reasons, dir+": "+err.Error())
	}
	return -1, fmt.Errorf("%w (%s)", ErrNowhere, strings.Join(reasons, "; "))
}

// places yields the folders for uid's locks, best first. They depend on
// nothing else, so that cron and a login shell agree.
func places(uid uint32) func(yield func(string) bool) {
	return func(yield func(string) bool) {
		id := strconv.FormatUint(uint64(uid), 10)
		if uid == 0 && !yield(rootPlace) || !yield("/dev/shm/tend-"+id) || !yield("/tmp/tend-"+id) {
			return
		}
		if home := homeOf(id); filepath.IsAbs(home) {
			yield(filepath.Join(home, ".tend-locks"))
		}
	}
}

const rootPlace = "/run/tend/locks"

// homeOf avoids os/user, which falls back on $HOME for the current user.
func homeOf(uid string) string {
	passwd, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(passwd)) {
		if fields := strings.Split(line, ":"); len(fields) == 7 && fields[2] == uid {
			return fields[5]
		}
	}
	return ""
}

// openIn opens a bucket file, making it and its folder if need be.
func openIn(dir, name string, uid uint32) (fd int, err error) {
	if fd, err = openExisting(dir, name, uid); !errors.Is(err, unix.ENOENT) {
		return fd, err
	}
	if err := asUser(uid, func() error { return create(dir, name, uid) }); err != nil {
		return -1, err
	}
	return openExisting(dir, name, uid)
}

func openExisting(dir, name string, uid uint32) (int, error) {
	folder, err := openFolder(dir, uid)
	if err != nil {
		return -1, err
	}
	defer unix.Close(folder)
	// Whoever can read a file can lock it.
	return openOwned(folder, name, unix.O_RDWR, uid, func(st unix.Stat_t) bool {
		return st.Mode&unix.S_IFMT == unix.S_IFREG && st.Mode&0o077 == 0 && st.Nlink == 1
	})
}

func openFolder(dir string, uid uint32) (int, error) {
	return openOwned(unix.AT_FDCWD, dir, unix.O_DIRECTORY, uid, func(st unix.Stat_t) bool {
		return st.Mode&0o022 == 0
	})
}

// openOwned opens what uid owns and fit accepts. It follows no link and waits
// for no FIFO or lease, since root opens what a user may have planted.
func openOwned(at int, name string, flags int, uid uint32, fit func(unix.Stat_t) bool) (int, error) {
	fd, err := unix.Openat(at, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Uid != uid || !fit(st) {
		unix.Close(fd)
		return -1, cmp.Or(err, errNotPrivate)
	}
	return fd, nil
}

func create(dir, name string, uid uint32) error {
	if dir == rootPlace {
		_ = unix.Mkdir(filepath.Dir(dir), 0o700) // If this matters, the next one fails.
	}
	if err := unix.Mkdir(dir, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	fd, err := openFolder(dir, uid)
	if err != nil {
		return err
	}
	folder := os.NewFile(uintptr(fd), dir)
	defer folder.Close()
	touch := func(name string) error { return unix.Mknodat(fd, name, unix.S_IFREG|0o600, 0) }
	// Whoever first marks the folder with this boot clears out the earlier ones.
	if boot, _, _ := strings.Cut(name, "_"); boot != "" && touch(boot+"_") == nil {
		sweep(folder, boot)
	}
	if err := touch(name); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

// sweep removes the files of other boots from a folder that outlives them. One
// written since this boot stays: it is that of a host that shares the folder.
func sweep(folder *os.File, boot string) {
	var system unix.Sysinfo_t
	if unix.Sysinfo(&system) != nil {
		return
	}
	booted := time.Now().Add(-time.Duration(system.Uptime) * time.Second)
	fd := int(folder.Fd())
	names, _ := folder.Readdirnames(-1)
	for _, name := range names {
		var st unix.Stat_t
		other, _, ok := strings.Cut(name, "_")
		if ok && other != boot && len(other) == len(boot) &&
			unix.Fstatat(fd, name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil && time.Unix(st.Mtim.Unix()).Before(booted) {
			_ = unix.Unlinkat(fd, name, 0) // It only saves space.
		}
	}
}

// asUser runs f with uid's rights to files. What root makes that way is the
// user's from the first instant, where a chown would leave a moment in which
// the user's own claims refuse the place.
func asUser(uid uint32, f func() error) error {
	self := os.Geteuid()
	if uint32(self) == uid {
		return f()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// setfsuid reports no error, only the previous value.
	_ = unix.Setfsuid(int(uid))
	defer func() { _ = unix.Setfsuid(self) }()
	if now, _ := unix.SetfsuidRetUid(-1); uint32(now) != uid {
		return unix.EPERM
	}
	return f()
}
