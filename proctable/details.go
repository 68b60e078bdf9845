package proctable

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Args returns a process's command line, which it may have rewritten.
// That of a zombie or a kernel thread is empty.
func Args(pid int) ([]string, error) {
	return read(pid, "cmdline", parseArgs)
}

func parseArgs(cmdline []byte) ([]string, error) {
	if len(cmdline) == 0 {
		return nil, nil
	}
	return strings.Split(strings.TrimSuffix(string(cmdline), "\x00"), "\x00"), nil
}

// UID returns a process's real user id. The owner of its folder in /proc would
// not do: that is the effective one, or root if the process is not dumpable.
func UID(pid int) (uint32, error) {
	return read(pid, "status", parseUID)
}

func parseUID(status []byte) (uint32, error) {
	uid, err := leadingNumber(field(status, "Uid:"), 10, 32)
	return uint32(uid), err
}

// SameNamespace reports whether a process exists and is in the caller's PID
// namespace, rather than in a container below it.
func SameNamespace(pid int) bool {
	same, _ := read(pid, "status", func(status []byte) (bool, error) { return !nested(status), nil })
	return same
}

// Catches reports whether a process has a handler for sig.
func Catches(pid int, sig syscall.Signal) bool {
	caught, err := read(pid, "status", parseCaught)
	return err == nil && sig > 0 && caught>>(sig-1)&1 == 1
}

func parseCaught(status []byte) (uint64, error) {
	return leadingNumber(field(status, "SigCgt:"), 16, 64)
}

// Getenv returns a variable of the environment that a process was started with.
// It reports false if the variable is unset or the caller may not look.
func Getenv(pid int, name string) (string, bool) {
	found := false
	value, _ := read(pid, "environ", func(environ []byte) (string, error) {
		prefix := []byte(name + "=")
		for entry := range bytes.SplitSeq(environ, []byte{0}) {
			if value, ok := bytes.CutPrefix(entry, prefix); ok {
				found = true
				return string(value), nil
			}
		}
		return "", nil
	})
	return value, found
}

// Pipe returns the inode of the anonymous pipe that a process has open as fd.
// Both ends of a pipe have the same inode.
func Pipe(pid, fd int) (inode uint64, ok bool) {
	number, ok := strings.CutPrefix(readLink(pid, "fd/"+strconv.Itoa(fd)), "pipe:[")
	if !ok {
		return 0, false
	}
	inode, err := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
	return inode, err == nil
}

// Descriptors lists a process's descriptors, but for those that drop returns
// true for. It is given what each refers to: a path, "socket:[123]" and so on.
func Descriptors(pid int, drop func(target string) bool) (fds []int) {
	fds, _ = numbers(procPath(pid, "fd"))
	return slices.DeleteFunc(fds, func(fd int) bool { return drop(readLink(pid, "fd/"+strconv.Itoa(fd))) })
}

// Sockets lists the descriptors of a process that are sockets.
func Sockets(pid int) (fds []int) {
	return Descriptors(pid, func(target string) bool { return !strings.HasPrefix(target, "socket:[") })
}

// PSS returns a process's proportional set size in bytes: its resident memory,
// with each shared page divided among its users. Unlike RSS it can be summed
// over a tree, but the kernel walks the page tables to find it.
func PSS(pid int) (int64, error) {
	return read(pid, "smaps_rollup", parsePSS)
}

func parsePSS(rollup []byte) (int64, error) {
	kilobytes, err := leadingNumber(field(rollup, "Pss:"), 10, 53)
	return int64(kilobytes) << 10, err
}

// SoftLimit returns a process's soft limit for a resource such as
// [unix.RLIMIT_NOFILE]; no limit is [unix.RLIM_INFINITY]. For a process of the
// caller's own user this is one system call, and needs no /proc.
func SoftLimit(pid, resource int) (uint64, error) {
	var limit unix.Rlimit
	err := unix.Prlimit(pid, resource, nil, &limit)
	switch {
	case pid <= 0 || errors.Is(err, unix.ESRCH):
		return 0, ErrGone
	case errors.Is(err, unix.EINVAL):
		return 0, fmt.Errorf("resource limit %d: %w", resource, err)
	case err != nil:
		return read(pid, "limits", func(limits []byte) (uint64, error) { return parseSoftLimit(limits, resource) })
	}
	return limit.Cur, nil
}

// parseSoftLimit reads a table with a heading, then a row for each resource.
func parseSoftLimit(limits []byte, resource int) (uint64, error) {
	const nameWidth = 26
	if len(limits) == 0 {
		return 0, ErrGone // It was reaped after the file was opened.
	}
	row := -1
	for line := range bytes.Lines(limits) {
		if row == resource && len(line) > nameWidth {
			if bytes.HasPrefix(line[nameWidth:], []byte("unlimited")) {
				return unix.RLIM_INFINITY, nil
			}
			return leadingNumber(line[nameWidth:], 10, 64)
		}
		row++
	}
	return 0, errMalformed
}
