package proctable

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A file is what a path leads to now. Comparing paths that way finds both
// other spellings of one file, and a process whose file was since replaced.
type file struct {
	device, inode uint64
	path          string // only if there is no such file
}

func fileAt(path string) file {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return file{path: filepath.Clean(path)}
	}
	return file{device: uint64(st.Dev), inode: st.Ino} //nolint:unconvert // Dev is narrower on MIPS.
}

func (f file) exists() bool { return f.path == "" }

// within joins dir and path as the kernel would: cleaning "link/.." away would
// change its meaning.
func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// resolved returns path without symlinks, or just cleaned if it leads nowhere.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return filepath.Clean(path)
}

// multiCallBinary returns the busybox or the like that path is a symbolic or
// hard link to, or "". Path is already resolved.
func multiCallBinary(path string) string {
	if isMultiCall(path) {
		return path
	}
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil || st.Nlink == 1 {
		return ""
	}
	for _, name := range multiCallNames {
		if sibling := within(filepath.Dir(path), name); fileAt(sibling) == fileAt(path) {
			return filepath.Clean(sibling)
		}
	}
	return ""
}

// readShebang returns a file's #! line, if it has one.
func readShebang(path string) shebang {
	// Merely opening a FIFO or a device has effects.
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG || st.Size == 0 {
		return nil
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	var head [256]byte // as much as the kernel reads
	n, _ := unix.Read(fd, head[:])
	return parseShebang(string(head[:max(n, 0)]))
}

// onceLedTo reports whether path may have led to dir before one of its
// symlinks was moved on to a sibling, as from releases/1 to releases/2.
func onceLedTo(path, dir string) bool {
	for link := path; len(link) > 1; link = filepath.Dir(link) {
		if _, err := unix.Readlink(link, make([]byte, 1)); err != nil {
			continue
		}
		release, ok := strings.CutSuffix(dir, path[len(link):])
		if ok && filepath.Dir(release) == filepath.Dir(resolved(link)) {
			return true
		}
	}
	return false
}
