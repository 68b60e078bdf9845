package process

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"tend/supervisor/exit"
)

// defaultPath is searched by a process with no PATH of its own.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// A StartError says why a command is not running.
type StartError struct {
	Reason string
	Code   int // as a shell would exit with
	// Transient is set where the machine was short of something, and the same
	// command may well start a moment later.
	Transient bool
}

func (e *StartError) Error() string { return e.Reason }

// AsStartError words any failure on the way to a spawn as a StartError.
func AsStartError(err error) *StartError {
	if e, ok := errors.AsType[*StartError](err); ok {
		return e
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	e := &StartError{Reason: err.Error(), Code: exit.NotExecutable, Transient: true}
	switch errno {
	case syscall.EAGAIN:
		e.Reason += " (too many processes: see ulimit -u and the cgroup's pids.max)"
	case syscall.EMFILE:
		e.Reason += " (raise tend's limit: ulimit -n, or LimitNOFILE in its unit)"
	case syscall.ENFILE, syscall.ENOMEM, syscall.ETXTBSY:
	default:
		e.Transient = false
	}
	return e
}

func failure(code int, format string, args ...any) *StartError {
	return &StartError{Reason: fmt.Sprintf(format, args...), Code: code}
}

// Find returns the file that a process in dir, with env, would execute for
// name. The error is a *StartError.
func Find(name, dir string, env []string) (string, error) {
	if dir != "" {
		if err := unix.Access(dir+"/.", unix.F_OK); err != nil {
			return "", failure(exit.NotFound, "dir %s: %v", dir, err)
		}
	}
	if name == "" {
		return "", failure(exit.NotFound, "the command's name is empty")
	}
	if strings.Contains(name, "/") {
		path := within(dir, name)
		return path, executable(path)
	}

	search := defaultPath
	for _, v := range env {
		if value, ok := strings.CutPrefix(v, "PATH="); ok {
			search = value
		}
	}
	missing := failure(exit.NotFound, "%s: command not found in PATH", name)
	for folder := range strings.SplitSeq(search, ":") {
		path := within(dir, filepath.Join(folder, name))
		if unix.Access(path, unix.F_OK) != nil {
			continue
		}
		err := executable(path)
		if err == nil {
			return path, nil
		}
		missing = AsStartError(err)
	}
	if missing.Code == exit.NotFound && executable(within(dir, name)) == nil {
		missing.Reason += fmt.Sprintf(" (did you mean ./%s?)", name)
	}
	return "", missing
}

// within leaves ".." to the kernel, which knows where a link leads.
func within(dir, path string) string {
	if dir == "" || filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + strings.TrimPrefix(path, "./")
}

func executable(path string) error {
	var info unix.Stat_t
	switch err := unix.Stat(path, &info); {
	case errors.Is(err, syscall.EACCES):
		return failure(exit.NotExecutable, "%s: %v", path, err)
	case err != nil:
		return failure(exit.NotFound, "%s: %v", path, err)
	case info.Mode&unix.S_IFMT != unix.S_IFREG:
		return failure(exit.NotExecutable, "%s is not a file", path)
	case info.Mode&0o111 == 0:
		return failure(exit.NotExecutable, "%s is not executable (chmod +x)", path)
	}
	return nil
}

// Runnable reports what Find does and, without a fork, the commonest failure
// of an exec too: a script whose interpreter is missing.
func Runnable(name, dir string, env []string) error {
	path, err := Find(name, dir, env)
	if err != nil {
		return err
	}
	if program := interpreter(path); program != "" && executable(within(dir, program)) != nil {
		return explain(Command{Path: path}, syscall.ENOENT)
	}
	return nil
}

// Installed returns the path at which tend's own binary was found, with links
// not followed: a deploy may point them elsewhere.
func Installed() string {
	wd, _ := os.Getwd()
	path, err := Find(os.Args[0], wd, os.Environ())
	if err != nil {
		path, _ = os.Executable()
	}
	return path
}

// explain adds what the kernel leaves out of a failed exec.
func explain(cmd Command, err error) *StartError {
	setup, inSetup := errors.AsType[*stumble](err)
	switch program := interpreter(cmd.Path); {
	case inSetup && (setup.Step != userStep || setup.Errno != syscall.EPERM):
		return AsStartError(err)
	case errors.Is(err, syscall.ENOENT) && strings.HasSuffix(program, "\r"):
		return failure(exit.NotFound, "%s has Windows line endings, so its #! line names no interpreter", cmd.Path)
	case errors.Is(err, syscall.ENOENT) && program != "":
		return failure(exit.NotFound, "%s: its interpreter %s is missing", cmd.Path, program)
	case errors.Is(err, syscall.ENOENT):
		return failure(exit.NotFound, "%s: it or its dynamic loader is missing", cmd.Path)
	case errors.Is(err, syscall.EPERM) && cmd.User != nil:
		return failure(exit.NotExecutable, "only root can run a program as user %s", cmd.User.Name)
	case errors.Is(err, syscall.EACCES) && cmd.User != nil:
		return failure(exit.NotExecutable, "user %s may not run %s in %s", cmd.User.Name, cmd.Path, cmd.Dir)
	}
	return AsStartError(fmt.Errorf("%s: %w", cmd.Path, err))
}

func head(path string) []byte {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, 256))
	return data
}

// interpreter returns the program on a script's #! line, as the kernel reads it.
func interpreter(path string) string {
	line, ok := strings.CutPrefix(string(head(path)), "#!")
	line = strings.TrimLeft(line, " \t")
	if end := strings.IndexAny(line, " \t\n"); ok && end >= 0 {
		return line[:end]
	}
	return ""
}

func plainScript(path string) bool { return !bytes.Contains(head(path), []byte{0}) }
