package output

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	packed  = ".gz"
	packing = ".gz.tmp"
)

// archive is the numbered files behind a log file: NAME.1 is the newest, and
// each may be packed.
type archive struct {
	mu     sync.Mutex // held while names change
	packer serial
	due    atomic.Bool // a packing is queued and has not begun
	alarm  alarm
}

func (at place) numbered(n int) string { return at.name + "." + strconv.Itoa(n) }

// count returns how many numbered files there are before the first gap.
func (at place) count() int {
	n := 0
	for at.exists(at.numbered(n+1)) || at.exists(at.numbered(n+1)+packed) {
		n++
	}
	return n
}

// add turns the log file into NAME.1, and keeps that many numbered files.
func (a *archive) add(at place, keep int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for n := at.count(); n > 0; n-- {
		for _, suffix := range []string{"", packed} {
			if err := at.shift(at.numbered(n)+suffix, at.numbered(n+1)+suffix, n < keep); err != nil {
				return err
			}
		}
	}
	return at.shift(at.name, at.numbered(1), keep > 0)
}

// shift renames a file if it is to be kept, and else removes it.
func (at place) shift(from, to string, keep bool) error {
	var err error
	if keep {
		err = unix.Renameat(at.dir, from, at.dir, to)
	} else {
		// Freeing a big file's pages is slow, and falls to whoever closes it last.
		if fd, err := unix.Openat(at.dir, from, pathOnly, 0); err == nil {
			defer func() { go unix.Close(fd) }()
		}
		err = unix.Unlinkat(at.dir, from, 0)
	}
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

// packLater compresses, in the background, every numbered file that isn't yet.
func (f *logFile) packLater() {
	hub, a := f.hub, &f.archive
	if a.due.Swap(true) {
		return
	}
	hub.packing.Add(1)
	hub.files.hold(hub, f.path) // a successor must not pack the same files
	a.packer.add(func() {
		defer hub.packing.Add(-1)
		defer hub.files.release(f)
		hub.files.packer <- struct{}{}
		defer func() { <-hub.files.packer }()
		a.due.Store(false)
		if err := a.packAll(f.path, &hub.progress); err != nil {
			a.alarm.raise(&hub.reporter, fmt.Sprintf("can't compress the old files of %s: %v", f.path, err), "they stay as they are")
		} else {
			a.alarm.clear(&hub.reporter, "compressing "+f.path)
		}
	})
}

// packAll begins with the newest, which has the longest to live. A file that a
// rotation moves past it is found by the packing which that rotation queues.
func (a *archive) packAll(path string, progress *atomic.Int64) error {
	at, err := locate(path)
	if err != nil {
		return err
	}
	defer at.close()
	a.mu.Lock()
	count := at.count()
	a.mu.Unlock()
	for n := 1; n <= count; n++ {
		if err := a.pack(at, at.numbered(n), progress); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}

func (a *archive) pack(at place, name string, progress *atomic.Int64) error {
	fd, st, err := at.open(name, unix.O_RDONLY)
	if err != nil {
		return err
	}
	from := os.NewFile(uintptr(fd), name)
	defer from.Close()
	if !isRegular(&st) {
		return fmt.Errorf("%s is not a regular file", name)
	}
	temp := at.name + packing
	removeTemp := func() { _ = unix.Unlinkat(at.dir, temp, 0) }
	removeTemp()
	defer removeTemp()
	if fd, _, err = at.open(temp, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL); err != nil {
		return err
	}
	to := os.NewFile(uintptr(fd), temp)
	zip, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // the level is valid
	_, err = io.Copy(zip, progressReader{from, progress})
	if err = errors.Join(err, zip.Close(), to.Chmod(os.FileMode(st.Mode).Perm()), to.Sync(), to.Close()); err != nil {
		return err
	}
	return a.replace(at, idOf(&st), temp)
}

// replace puts temp in place of a file that may since have been renumbered or removed.
func (a *archive) replace(at place, id fileID, temp string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for n, count := 1, at.count(); n <= count; n++ {
		name := at.numbered(n)
		if st, err := at.stat(name); err == nil && idOf(&st) == id {
			if err := unix.Renameat(at.dir, temp, at.dir, name+packed); err != nil {
				return err
			}
			return unix.Unlinkat(at.dir, name, 0)
		}
	}
	return nil
}

type progressReader struct {
	from     io.Reader
	progress *atomic.Int64
}

func (r progressReader) Read(buf []byte) (int, error) {
	r.progress.Add(1)
	return r.from.Read(buf)
}
