package process

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"tend/proctable"
	"tend/supervisor/exit"
)

// Go can run no code between fork and exec. Where a Setup needs some, tend
// spawns itself under this name, makes the changes, and executes the command.
const trampolineName = "tend-setup"

// envShield goes before each variable on its way through the trampoline, whose
// runtime would otherwise obey the program's GOMEMLIMIT.
const envShield = "_"

// A jump is what the trampoline is to do.
type jump struct {
	Setup
	Report int // a descriptor to write a stumble to; it closes on exec
}

// A stumble is the step at which the trampoline failed.
type stumble struct {
	Step  string // empty for the exec itself
	Errno syscall.Errno
}

const userStep = "changing user"

func (s *stumble) Error() string { return s.Step + ": " + s.Errno.Error() }
func (s *stumble) Unwrap() error { return s.Errno }

// Self returns a path that executes the running binary, even one that has been
// replaced on disk.
func Self() string {
	if proctable.Available() == nil {
		return "/proc/self/exe"
	}
	return Installed()
}

// forkTrampoline's fork is over only after the second exec: a signal that reached the
// trampoline would be lost to the program.
func (k *Keeper) forkTrampoline(cmd Command) fork {
	var report [2]int
	if err := unix.Pipe2(report[:], unix.O_CLOEXEC); err != nil {
		return forked(0, err)
	}

	orders, _ := json.Marshal(jump{cmd.Setup, len(cmd.Files)})
	outer := cmd
	outer.Path, outer.Setup = Self(), Setup{}
	outer.Args = append([]string{trampolineName, string(orders), cmd.Path}, cmd.Args...)
	outer.Files = append(slices.Clip(cmd.Files), report[1])
	outer.Env = make([]string, len(cmd.Env))
	for i, v := range cmd.Env {
		outer.Env[i] = envShield + v
	}
	jumping := k.fork(outer)
	return func() (int, error) {
		reader := os.NewFile(uintptr(report[0]), "report")
		defer reader.Close()
		pid, err := jumping()
		_ = unix.Close(report[1])
		if err != nil {
			return 0, err
		}
		return pid, landing(reader)
	}
}

// landing reads the trampoline's report, which is empty if all went well.
func landing(report io.Reader) error {
	var failure stumble
	switch err := json.NewDecoder(report).Decode(&failure); {
	case err == io.EOF:
		return nil
	case failure.Step == "":
		return failure.Errno
	}
	return &failure
}

// Trampoline must be the first thing that main calls. It returns only if this
// process was not started as one.
func Trampoline() {
	if len(os.Args) < 4 || os.Args[0] != trampolineName {
		return
	}
	runtime.LockOSThread() // nice is a thread's, and this is the one that survives
	var j jump
	if err := json.Unmarshal([]byte(os.Args[1]), &j); err != nil {
		os.Exit(exit.NotExecutable)
	}
	unix.CloseOnExec(j.Report)

	env := os.Environ()
	for i, v := range env {
		env[i] = strings.TrimPrefix(v, envShield)
	}
	if j.ListenPID {
		env = append(env, "LISTEN_PID="+strconv.Itoa(os.Getpid()))
	}
	step, err := j.apply()
	if err == nil {
		err = syscall.Exec(os.Args[2], os.Args[3:], env)
	}
	errno, _ := err.(syscall.Errno) //nolint:errorlint // system calls return it bare
	_ = json.NewEncoder(os.NewFile(uintptr(j.Report), "report")).Encode(stumble{step, errno})
	os.Exit(exit.NotExecutable)
}

// apply changes user last, as raising a limit or a priority takes root.
func (s Setup) apply() (step string, err error) {
	if s.Umask != nil {
		syscall.Umask(*s.Umask)
	}
	if s.Nice != nil {
		if err := syscall.Setpriority(syscall.PRIO_PROCESS, 0, *s.Nice); err != nil {
			return fmt.Sprint("setting nice to ", *s.Nice), err
		}
	}
	for _, l := range s.Limits {
		if err := syscall.Setrlimit(l.Resource, &syscall.Rlimit{Cur: l.Soft, Max: l.Hard}); err != nil {
			return "setting limits." + l.Name, err
		}
	}
	if s.User == nil {
		return "", nil
	}
	groups := make([]int, len(s.User.Groups))
	for i, gid := range s.User.Groups {
		groups[i] = int(gid)
	}
	if err = syscall.Setgroups(groups); err == nil {
		if err = syscall.Setgid(int(s.User.GID)); err == nil {
			err = syscall.Setuid(int(s.User.UID))
		}
	}
	if err != nil {
		return userStep, err
	}
	return "", nil
}
