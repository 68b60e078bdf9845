package output

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"tend/supervisor/config"
)

// logPath is a log file as a config spells it. What it leads to can change at
// any time, so each delivery checks.
type logPath struct {
	hub   *Hub
	path  string
	file  *logFile // where it last led
	alarm alarm
}

// logFile is a log file by its real path, which all its spellings share.
type logFile struct {
	path    string
	holders int // guarded by the fileTable's lock

	mu sync.Mutex
	outlet
	rotates bool
	log     config.Log // of the parcel being written
	stuck   alarm      // raised while it can't be rotated
	archive archive
}

// fileTable holds the log files in use.
type fileTable struct {
	packer chan struct{} // held to compress, so that it takes one core at most

	mu   sync.Mutex
	open map[string]*logFile
}

func (l *logPath) deliver(p *parcel, b *buffers) {
	if len(p.data) == 0 {
		return
	}
	p.style = stamped
	err := l.send(p, b)
	if err == nil {
		l.alarm.clear(&l.hub.reporter, l.path)
		return
	}
	l.alarm.raise(&l.hub.reporter, fmt.Sprintf("can't write %s: %v", l.path, err), "its lines go to stdout until it can be written")
	p.style = plain
	l.hub.stdout.console.deliver(p, b)
}

func (l *logPath) send(p *parcel, b *buffers) error {
	if c := l.console(); c != nil {
		c.deliver(p, b)
		return nil
	}
	if err := l.lockFile(); err != nil {
		return err
	}
	defer l.file.mu.Unlock()
	return l.file.deliver(p, b)
}

// console returns the console that the path leads to, if any. Opened afresh, it
// would have its lines torn, and a socket can't be opened at all.
func (l *logPath) console() *console {
	stdout, stderr := l.hub.stdout.console, l.hub.stderr.console
	var st unix.Stat_t
	switch {
	case l.path == "/dev/stdout":
		return stdout
	case l.path == "/dev/stderr":
		return stderr
	case unix.Stat(l.path, &st) != nil:
		return nil
	case idOf(&st) == stdout.id:
		return stdout
	case idOf(&st) == stderr.id:
		return stderr
	}
	return nil
}

// lockFile leaves l.file locked, and open on the file that the path names now.
func (l *logPath) lockFile() error {
	if f := l.file; f != nil {
		f.mu.Lock()
		var st unix.Stat_t
		if f.fd >= 0 && unix.Stat(l.path, &st) == nil && idOf(&st) == f.id {
			f.midLine = f.midLine && (st.Size > 0 || !f.regular) // it may have been truncated
			f.size = st.Size
			return nil
		}
		f.mu.Unlock()
	}
	at, err := locate(l.path)
	if err != nil {
		l.release() // a deleted file's space is freed only when it is closed
		return err
	}
	defer at.close()
	f := l.hub.files.hold(l.hub, at.path)
	l.release()
	l.file = f
	f.mu.Lock()
	if err = f.open(at); err != nil {
		f.mu.Unlock()
	}
	return err
}

func (l *logPath) release() {
	if l.file != nil {
		l.hub.files.release(l.file)
		l.file = nil
	}
}

func (t *fileTable) hold(h *Hub, path string) *logFile {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.open[path]
	if f == nil {
		f = &logFile{path: path, hub: h, fd: -1}
		t.open[path] = f
	}
	f.holders++
	return f
}

func (t *fileTable) release(f *logFile) {
	t.mu.Lock()
	f.holders--
	last := f.holders == 0
	if last {
		delete(t.open, f.path)
	}
	t.mu.Unlock()
	if last {
		f.close()
	}
}

func (f *logFile) open(at place) error {
	fd, st, err := at.open(at.name, unix.O_WRONLY|unix.O_APPEND|unix.O_CREAT)
	if err == nil && f.fd >= 0 && idOf(&st) == f.id { // another spelling opened it
		f.size = st.Size
		return unix.Close(fd)
	}
	f.close()
	if err != nil {
		return err
	}
	f.fd, f.id, f.regular, f.size = fd, idOf(&st), isRegular(&st), st.Size
	f.rotates = f.regular && !at.magic
	// Raw bytes carry on from whatever is there. Other lines start afresh.
	f.midLine, f.author, f.format = f.regular && f.size > 0 && endsMidLine(at), nil, config.Raw
	return nil
}

func endsMidLine(at place) bool {
	fd, st, err := at.open(at.name, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	last := []byte{'\n'}
	_, _ = unix.Pread(fd, last, st.Size-1) // a file that can't be read is taken to be whole
	return unfinished(last)
}

func (f *logFile) close() {
	if f.fd >= 0 {
		unix.Close(f.fd)
		f.fd = -1
	}
}

func (f *logFile) deliver(p *parcel, b *buffers) error {
	f.log = p.log
	if !f.rotates || f.log.MaxSize == 0 {
		return f.send(p, b, nil)
	}
	// A line that goes on for ever must not fill the disk.
	if f.midLine && f.size >= int64(f.log.MaxSize) && bytes.IndexByte(p.data, '\n') < 0 {
		var err error
		if f.format != config.Raw {
			err = f.endLine()
		}
		if err = errors.Join(err, f.rotate()); err != nil {
			return err
		}
	}
	return f.send(p, b, f)
}

func (f *logFile) room() int {
	if f.stuck.cause.Load() != nil {
		return fileWrite
	}
	return int(min(max(int64(f.log.MaxSize)-f.size, 0), fileWrite))
}

func (f *logFile) makeRoom(n int) error {
	if f.size == 0 || f.midLine || f.size+int64(n) <= int64(f.log.MaxSize) {
		return nil
	}
	return f.rotate()
}

// rotate fails only if it leaves no file to write to. One that can't be renamed,
// such as a bind mount, is better too long than lost.
func (f *logFile) rotate() error {
	at, err := locate(f.path)
	if err != nil {
		return err
	}
	defer at.close()
	if err := f.archive.add(at, f.log.Keep); err != nil {
		f.stuck.raise(&f.hub.reporter, fmt.Sprintf("can't rotate %s: %v", f.path, err), "it grows past max_size")
		return nil
	}
	f.stuck.clear(&f.hub.reporter, "rotating "+f.path)
	if f.log.Compress && f.log.Keep > 0 {
		f.packLater()
	}
	return f.open(at)
}
