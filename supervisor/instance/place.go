// Package instance gives the tend that runs a config its name, its state folder
// and its control sockets, and lets commands find it again.
//
// It listens twice. A socket in the state folder can be reached from other
// namespaces that share the folder. An abstract socket needs nowhere to write,
// and its name depends on no environment variable.
package instance

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

const (
	stateDirVariable = "TEND_STATE_DIR"
	socketName       = "control.sock"
	lockName         = "lock"
)

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:6])
}

// bases lists the folders that may hold this user's state folders, best first.
func bases() []string {
	if dir := os.Getenv(stateDirVariable); dir != "" {
		dir, _ = filepath.Abs(dir)
		return []string{dir}
	}
	var dirs []string
	switch xdg, home := os.Getenv("XDG_STATE_HOME"), os.Getenv("HOME"); {
	case os.Geteuid() == 0:
		dirs = append(dirs, "/var/lib/tend")
	case filepath.IsAbs(xdg):
		dirs = append(dirs, filepath.Join(xdg, "tend"))
	case filepath.IsAbs(home):
		dirs = append(dirs, filepath.Join(home, ".local/state/tend"))
	}
	return append(dirs, "/tmp/tend-state-"+strconv.Itoa(os.Geteuid()))
}

// world prefixes the abstract names of this container. Containers in one pod
// share abstract sockets, and often a config path too.
func world() string {
	var root, pids syscall.Stat_t
	_ = syscall.Stat("/", &root)
	_ = syscall.Stat("/proc/self/ns/pid", &pids)
	return "@tend/" + shortHash(fmt.Sprint(root.Dev, root.Ino, pids.Ino)) + "/"
}

func ownNames() string { return world() + strconv.Itoa(os.Geteuid()) + "/" }

func abstractName(config string) string { return ownNames() + shortHash(config) }

func fits(path string) bool { return len(path) < len(syscall.RawSockaddrUnix{}.Path) }

// short calls use with a name for a socket's path that fits in a sockaddr.
func short(path string, use func(name string) error) error {
	if fits(path) {
		return use(path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}
