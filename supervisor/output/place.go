package output

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	fileMode   = 0o640
	folderMode = 0o750
	maxLinks   = 40 // as in the kernel
	pathOnly   = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC
)

// place is a name in a folder that is held open, so that nobody can swap the
// folder between two operations.
type place struct {
	dir   int
	name  string
	path  string // with no links in it
	magic bool   // name is a link in /proc, which only the kernel can follow
}

// locate walks an absolute path one name at a time, making missing folders. For
// root it follows only root's links.
func locate(path string) (place, error) {
	at := place{dir: unix.AT_FDCWD}
	if err := at.walk(path); err != nil {
		at.close()
		return place{}, err
	}
	return at, nil
}

func (at *place) walk(rest string) error {
	for links := 0; links <= maxLinks; {
		var more bool
		if at.name, rest, more = strings.Cut(rest, "/"); at.name == "" {
			at.name, at.path = "/", ""
		}
		rest = strings.TrimLeft(rest, "/")
		target, err := at.linkTarget()
		switch {
		case err != nil:
			return err
		case target != "" && more:
			rest, links = strings.TrimRight(target, "/")+"/"+rest, links+1
		case target != "":
			rest, links = target, links+1
		case more:
			if err := at.enter(); err != nil {
				return err
			}
		default:
			at.path = filepath.Join(at.path, at.name)
			return nil
		}
	}
	return unix.ELOOP
}

// linkTarget returns where the name leads, if it is a link for walk to follow.
func (at *place) linkTarget() (string, error) {
	at.magic = false
	fd, err := unix.Openat(at.dir, at.name, pathOnly, 0)
	if errors.Is(err, unix.ENOENT) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFLNK {
		return "", err
	}
	if os.Geteuid() == 0 && (st.Uid != 0 || st.Nlink > 1 && at.othersCanWrite()) {
		return "", fmt.Errorf("%s is a link that root did not make: remove it, or name its target in log.file", filepath.Join(at.path, at.name))
	}
	var fs unix.Statfs_t
	if at.magic = unix.Fstatfs(fd, &fs) == nil && fs.Type == unix.PROC_SUPER_MAGIC; at.magic {
		return "", nil
	}
	buf := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd, "", buf)
	return string(buf[:max(n, 0)]), err
}

func (at *place) enter() error {
	flags := at.noFollow() | unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	fd, err := unix.Openat(at.dir, at.name, flags, 0)
	if errors.Is(err, unix.ENOENT) {
		if err = unix.Mkdirat(at.dir, at.name, folderMode); err == nil || errors.Is(err, unix.EEXIST) {
			fd, err = unix.Openat(at.dir, at.name, flags, 0)
		}
	}
	if err != nil {
		return err
	}
	at.close()
	at.dir, at.path = fd, filepath.Join(at.path, at.name)
	return nil
}

func (at place) noFollow() int {
	if at.magic {
		return 0
	}
	return unix.O_NOFOLLOW
}

// open opens a file in the folder. It never waits for a FIFO's other end, and
// for root it refuses a hard link that another user could have made.
func (at place) open(name string, flags int) (int, unix.Stat_t, error) {
	var st unix.Stat_t
	fd, err := unix.Openat(at.dir, name, flags|at.noFollow()|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, fileMode)
	if err != nil {
		return -1, st, err
	}
	if err = unix.Fstat(fd, &st); err == nil && os.Geteuid() == 0 && !at.magic && at.othersCanWrite() {
		// Ask by name, or a link removed just after the open would pass.
		if named, statErr := at.stat(name); statErr != nil || idOf(&named) != idOf(&st) {
			err = unix.ENOENT
		} else if named.Nlink > 1 {
			err = fmt.Errorf("%s is a hard link in a folder that other users can write to: remove it", name)
		}
	}
	if err != nil {
		unix.Close(fd)
		return -1, st, err
	}
	return fd, st, nil
}

func (at place) othersCanWrite() bool {
	st, err := at.stat(".")
	return err != nil || st.Uid != 0 || st.Mode&0o022 != 0
}

func (at place) stat(name string) (st unix.Stat_t, err error) {
	err = unix.Fstatat(at.dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	return st, err
}

func (at place) exists(name string) bool {
	_, err := at.stat(name)
	return err == nil
}

func (at place) close() {
	if at.dir >= 0 {
		unix.Close(at.dir)
	}
}
