package proctable

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

var (
	// ErrGone means that the process does not exist, or no longer does.
	ErrGone = errors.New("no such process")
	// ErrUnavailable means that /proc can't describe the caller's PID namespace.
	ErrUnavailable = errors.New("the process table is unavailable")

	errMalformed = errors.New("unexpected format")
)

var availability atomic.Pointer[error]

// Available returns nil if /proc is mounted and belongs to the caller's PID
// namespace. A parent namespace's /proc would list the right processes under
// the wrong pids. The answer is cached, unless the failure is a passing one.
func Available() error {
	if known := availability.Load(); known != nil {
		return *known
	}
	own, err := readFile("/proc/self/status", func(status []byte) (bool, error) {
		return string(field(status, "Pid:")) == strconv.Itoa(os.Getpid()) && !nested(status), nil
	})
	var answer error
	switch {
	case unseen(err):
		answer = fmt.Errorf("%w: /proc is not mounted for this PID namespace", ErrUnavailable)
	case err != nil:
		return err
	case !own:
		answer = fmt.Errorf("%w: /proc belongs to another PID namespace; mount a new one", ErrUnavailable)
	}
	availability.Store(&answer)
	return answer
}

// unseen tells a process that has ended or is hidden from a failure to look,
// such as a lack of descriptors.
func unseen(err error) bool {
	return errors.Is(err, ErrGone) || errors.Is(err, fs.ErrPermission)
}

func procPath(pid int, name string) string {
	return "/proc/" + strconv.Itoa(pid) + "/" + name
}

func pathError(path string, err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) {
		err = ErrGone
	}
	return &fs.PathError{Op: "read", Path: path, Err: err}
}

// A buffer is large enough for the listing of a thousand processes.
type buffer [32 << 10]byte

var buffers sync.Pool

func borrowBuffer() *buffer {
	if buf, ok := buffers.Get().(*buffer); ok {
		return buf
	}
	return new(buffer)
}

// read parses one of a process's files. The bytes are only lent to parse.
func read[T any](pid int, name string, parse func([]byte) (T, error)) (zero T, _ error) {
	if err := Available(); err != nil {
		return zero, err
	}
	return readFile(procPath(pid, name), parse)
}

func readFile[T any](path string, parse func([]byte) (T, error)) (value T, _ error) {
	buf := borrowBuffer()
	defer buffers.Put(buf)
	data, err := readAll(path, buf[:0])
	if err == nil {
		value, err = parse(data)
	}
	if err != nil {
		return value, pathError(path, err)
	}
	return value, nil
}

// readAll appends a file to data, usually in three system calls: /proc hands
// out records by the page, so a read of under half a page was the last.
func readAll(path string, data []byte) ([]byte, error) {
	const page = 4096
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	for {
		data = slices.Grow(data, page)
		n, err := unix.Read(fd, data[len(data):cap(data)])
		if err != nil {
			return nil, err
		}
		if data = data[:len(data)+n]; n < page/2 {
			return data, nil
		}
	}
}

// readLink returns the target of one of a process's links, or "".
func readLink(pid int, name string) string {
	if Available() != nil {
		return ""
	}
	var target [unix.PathMax]byte
	n, err := unix.Readlink(procPath(pid, name), target[:])
	if err != nil {
		return ""
	}
	return string(target[:n])
}

// eachNumber visits the entries of a folder in /proc whose names are numbers.
func eachNumber(path string, visit func(int)) error {
	if err := Available(); err != nil {
		return err
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return pathError(path, err)
	}
	defer unix.Close(fd)
	buf := borrowBuffer()
	defer buffers.Put(buf)
	var names []string
	for {
		size, err := unix.Getdents(fd, buf[:])
		if err != nil {
			return pathError(path, err)
		}
		if size == 0 {
			return nil
		}
		_, _, names = unix.ParseDirent(buf[:size], -1, names[:0])
		for _, name := range names {
			if n, err := strconv.Atoi(name); err == nil {
				visit(n)
			}
		}
	}
}

func numbers(path string) ([]int, error) {
	var all []int
	err := eachNumber(path, func(n int) { all = append(all, n) })
	return all, err
}

// field returns the rest of the first line that starts with label, trimmed.
func field(text []byte, label string) []byte {
	for line := range bytes.Lines(text) {
		if value, ok := bytes.CutPrefix(line, []byte(label)); ok {
			return bytes.TrimSpace(value)
		}
	}
	return nil
}

// leadingNumber parses the first word of text.
func leadingNumber(text []byte, base, bits int) (uint64, error) {
	for word := range bytes.FieldsSeq(text) {
		return strconv.ParseUint(string(word), base, bits)
	}
	return 0, errMalformed
}

// nested reports whether a status file describes a process in a PID namespace
// below /proc's: it has one pid for each level. Unlike the links in ns/, this
// can be read for any user's process.
func nested(status []byte) bool {
	return bytes.ContainsRune(field(status, "NSpid:"), '\t')
}
