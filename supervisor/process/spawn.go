package process

import (
	"errors"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"tend/proctable"
	"tend/supervisor/config"
)

// A Command is a process to spawn.
type Command struct {
	Path  string // from Find
	Args  []string
	Env   []string
	Dir   string
	Files []int // become descriptors 0, 1, 2…
	Setup

	Tag        Tag
	Heir       bool // every orphan is this tree's
	AddedShell bool
	Place      Place
	Terminal   int // for InForeground
}

// Setup is what is changed in the new process before it runs its command.
type Setup struct {
	User      *config.User
	Umask     *int
	Nice      *int
	Limits    []config.Limit
	ListenPID bool // set LISTEN_PID to its own pid
}

// Place is where a process stands towards tend's terminal.
type Place int

// A program is out of the terminal's reach, so that Ctrl-C goes to tend alone.
const (
	OwnSession Place = iota
	OwnGroup
	InForeground // its own group, which is given the terminal
	SameGroup
)

// Spawn starts a process, and returns when it has executed its command. The
// error is a *StartError.
func (k *Keeper) Spawn(cmd Command, observer Observer) (*Tree, error) {
	return k.Begin(cmd, observer)()
}

// Begin is the first half of Spawn, so that the next process can be prepared
// while this one is forked. The caller must call the second half soon, on any
// goroutine, and keep cmd.Files open until that returns.
func (k *Keeper) Begin(cmd Command, observer Observer) (finish func() (*Tree, error)) {
	k.forking.RLock()
	executed := k.fork(cmd)
	return func() (*Tree, error) {
		defer k.forking.RUnlock()
		pid, err := executed()
		if errors.Is(err, syscall.ENOEXEC) && plainScript(cmd.Path) {
			// As execvp does for a script with no #! line.
			viaShell := cmd
			viaShell.Path, viaShell.Args = "/bin/sh", append([]string{"/bin/sh", cmd.Path}, cmd.Args[1:]...)
			pid, err = k.fork(viaShell)()
		}
		if err != nil {
			return nil, explain(cmd, err)
		}
		return k.plant(pid, &cmd, observer), nil
	}
}

func (k *Keeper) plant(pid int, cmd *Command, observer Observer) *Tree {
	t := &Tree{keeper: k, tag: cmd.Tag, addedShell: cmd.AddedShell, observer: observer}
	t.main.PID = pid
	if p, err := proctable.Get(pid); err == nil {
		t.main = p.ID
	}
	if cmd.Heir {
		t.do(func() { k.heir = t })
	}
	if observer.Started != nil {
		observer.Started(t)
	}
	k.register(t)
	return t
}

// A fork is under way. Calling it waits until the command has been executed.
type fork func() (pid int, err error)

func forked(pid int, err error) fork { return func() (int, error) { return pid, err } }

func (k *Keeper) fork(cmd Command) fork {
	if u := cmd.User; u != nil && int(u.UID) == syscall.Geteuid() && int(u.GID) == syscall.Getegid() {
		cmd.User = nil // setting groups takes root, even to what they are
	}
	if cmd.Umask != nil || cmd.Nice != nil || len(cmd.Limits) > 0 || cmd.ListenPID {
		return k.forkTrampoline(cmd)
	}
	if k.forker != nil {
		return k.forker.fork(cmd)
	}
	return forked(cmd.forkExec())
}

// forkExec forks on the calling thread, whose signal mask the child would inherit.
func (cmd *Command) forkExec() (pid int, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var mask unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, &mask)
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &mask, nil) }()
	defer cmd.Tag.wear()()
	return syscall.ForkExec(cmd.Path, cmd.Args, cmd.attributes())
}

func (cmd *Command) attributes() *syscall.ProcAttr {
	sys := &syscall.SysProcAttr{
		Setsid:     cmd.Place == OwnSession,
		Setpgid:    cmd.Place == OwnGroup,
		Foreground: cmd.Place == InForeground,
		Ctty:       cmd.Terminal,
	}
	if u := cmd.User; u != nil {
		sys.Credential = &syscall.Credential{Uid: u.UID, Gid: u.GID, Groups: u.Groups}
	}
	files := make([]uintptr, len(cmd.Files))
	for i, fd := range cmd.Files {
		files[i] = uintptr(fd)
	}
	return &syscall.ProcAttr{Dir: cmd.Dir, Env: cmd.Env, Files: files, Sys: sys}
}
