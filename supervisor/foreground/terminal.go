package foreground

import (
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"tend/supervisor/process"
)

// A Terminal is tend's controlling terminal, which it lends to a command so
// that Ctrl-C, Ctrl-Z and job control work there. A nil Terminal is none.
type Terminal struct {
	fd   int
	lent bool
	// ahead counts the CONTs that Suspended has acted on before they were caught.
	ahead int
}

// OpenTerminal returns the controlling terminal, or nil.
func OpenTerminal() *Terminal {
	if _, err := unix.IoctlGetUint32(0, unix.TIOCGPGRP); err == nil {
		return &Terminal{fd: 0}
	}
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return &Terminal{fd: fd}
}

func (t *Terminal) heldBy(group int) bool {
	holder, err := unix.IoctlGetUint32(t.fd, unix.TIOCGPGRP)
	return err == nil && int(holder) == group
}

// Ours reports whether tend's process group is in the foreground.
func (t *Terminal) Ours() bool { return t != nil && t.heldBy(unix.Getpgrp()) }

// Lend puts cmd in a group of its own, in the foreground if tend is.
func (t *Terminal) Lend(cmd *process.Command) {
	cmd.Place = process.OwnGroup
	if t.Ours() {
		cmd.Place, cmd.Terminal, t.lent = process.InForeground, t.fd, true
	}
}

// Reclaim takes the terminal back, if it was lent.
func (t *Terminal) Reclaim() {
	if t != nil && t.lent {
		t.lent = false
		t.giveTo(unix.Getpgrp())
	}
}

// Suspended follows the command into suspension, so that the shell above gets
// its prompt back. Where no shell could resume tend the kernel ignores that,
// and the command goes on.
func (t *Terminal) Suspended(command *process.Tree) {
	if t == nil {
		return
	}
	follow := !t.Ours()
	if follow {
		t.Reclaim()
		// The signal to this thread makes it stop before it goes on, unless the
		// one to the group has stopped it already: SIGCONT discards both.
		blocking(syscall.SIGTSTP, func() {
			_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), syscall.SIGTSTP)
			if unix.Getpid() != 1 {
				_ = unix.Kill(0, syscall.SIGTSTP)
			}
		})
	}
	if t.Ours() || t.heldBy(command.Main().PID) {
		t.resume(command)
		if follow {
			t.ahead++
		}
	}
}

// Continued passes on a CONT, unless Suspended has: a second one would undo a
// Ctrl-Z that came between the two.
func (t *Terminal) Continued(command *process.Tree) {
	done := t.ahead > 0 && t.heldBy(command.Main().PID)
	if t.ahead = max(0, t.ahead-1); !done {
		t.resume(command)
	}
}

func (t *Terminal) resume(command *process.Tree) {
	if t.Ours() {
		t.lent = true
		t.giveTo(command.Main().PID)
	}
	command.SignalGroup(syscall.SIGCONT)
}

func (t *Terminal) giveTo(group int) {
	// From the background this raises SIGTTOU, unless that is blocked.
	blocking(syscall.SIGTTOU, func() { _ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) })
}

func blocking(sig syscall.Signal, do func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var set, before unix.Sigset_t
	set.Val[0] = 1 << (sig - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &set, &before)
	do()
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
}
