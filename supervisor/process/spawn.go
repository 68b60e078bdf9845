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
	k.forking.Lock()
	defer k.forking.Unlock()

	pid, err := k.fork(cmd)
	if errors.Is(err, syscall.ENOEXEC) && plainScript(cmd.Path) {
		// As execvp does for a script with no #! line.
		viaShell := cmd
		viaShell.Path, viaShell.Args = "/bin/sh", append([]string{"/bin/sh", cmd.Path}, cmd.Args[1:]...)
		pid, err = k.fork(viaShell)
	}
	if err != nil {
		return nil, explain(cmd, err)
	}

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
	return t, nil
}

func (k *Keeper) fork(cmd Command) (pid int, err error) {
	if u := cmd.User; u != nil && int(u.UID) == syscall.Geteuid() && int(u.GID) == syscall.Getegid() {
		cmd.User = nil // setting groups takes root, even to what they are
	}
	if cmd.Umask != nil || cmd.Nice != nil || len(cmd.Limits) > 0 || cmd.ListenPID {
		return k.forkTrampoline(cmd)
	}
	return k.forker.fork(cmd)
}

// A forker is the thread that forks. It is not the main thread, so that the
// kernel lists children apart from orphans, and it blocks no signal, as its
// children inherit the mask.
type forker struct {
	commands chan Command
	results  chan forked
}

type forked struct {
	pid int
	err error
}

func newForker() *forker {
	f := &forker{make(chan Command), make(chan forked)}
	go f.serve(make(chan struct{}))
	return f
}

func (f *forker) serve(pinned chan<- struct{}) {
	runtime.LockOSThread()
	close(pinned)
	if unix.Gettid() == unix.Getpid() {
		next := make(chan struct{})
		go f.serve(next)
		<-next
		runtime.UnlockOSThread()
		return
	}
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil)
	for cmd := range f.commands {
		undo := cmd.Tag.wear()
		pid, err := syscall.ForkExec(cmd.Path, cmd.Args, cmd.attributes())
		undo()
		f.results <- forked{pid, err}
	}
}

func (f *forker) fork(cmd Command) (pid int, err error) {
	f.commands <- cmd
	result := <-f.results
	return result.pid, result.err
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
