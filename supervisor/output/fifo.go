package output

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	stdoutSuffix = ".out"
	stderrSuffix = ".err"
)

// fifoDir is the folder of named pipes.
type fifoDir struct {
	path string

	// mu is held across disk operations, so only what may wait takes it. It
	// comes before any channel's.
	mu     sync.Mutex
	owners map[string]*source // by the FIFO's path
	alarm  alarm
}

// make opens the FIFO called name, creating it if need be. One left by an
// earlier tend is kept, since a process may still be writing to it.
func (d *fifoDir) make(name string) (pipe, error) {
	path := filepath.Join(d.path, name)
	if d.owners[path] != nil {
		os.Remove(path) // a removed channel is still emptying it
		delete(d.owners, path)
	}
	err := unix.Mkfifo(path, 0o600)
	if errors.Is(err, unix.ENOENT) {
		if err = os.MkdirAll(d.path, 0o700); err == nil {
			err = unix.Mkfifo(path, 0o600)
		}
	}
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return pipe{}, err
	}
	return d.open(name)
}

func (d *fifoDir) open(name string) (pipe, error) {
	path := filepath.Join(d.path, name)
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return pipe{}, &os.PathError{Op: "open", Path: path, Err: err}
	}
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFIFO {
		unix.Close(fd)
		return pipe{}, fmt.Errorf("%s is not a FIFO", path)
	}
	return pipe{fd: fd, writer: -1, fifo: path, uid: st.Uid}, nil
}

// release leaves alone a name that a newer source has taken.
func (d *fifoDir) release(s *source, fate fifoFate) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.owners[s.fifo] == s {
		delete(d.owners, s.fifo)
		if fate == removeFIFOs {
			os.Remove(s.fifo)
		}
	}
	s.close()
}

// removeUnowned removes the FIFOs that an earlier tend made for key.
func (d *fifoDir) removeUnowned(key string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, suffix := range []string{stdoutSuffix, stderrSuffix} {
		if path := filepath.Join(d.path, key+suffix); d.path != "" && d.owners[path] == nil {
			os.Remove(path)
		}
	}
}

// prune asks for the keys in use only once no FIFO can be made meanwhile.
func (d *fifoDir) prune(keysInUse func() map[string]bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	keys := keysInUse()
	entries, _ := os.ReadDir(d.path) // no folder, no FIFOs
	for _, e := range entries {
		suffix := filepath.Ext(e.Name())
		ours := e.Type() == os.ModeNamedPipe && (suffix == stdoutSuffix || suffix == stderrSuffix)
		if ours && !keys[strings.TrimSuffix(e.Name(), suffix)] {
			os.Remove(filepath.Join(d.path, e.Name()))
		}
	}
}
