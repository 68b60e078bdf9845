package supervisor

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"tend/proctable"
	"tend/supervisor/control"
	"tend/supervisor/exit"
	"tend/supervisor/foreground"
	"tend/supervisor/instance"
	"tend/supervisor/process"
	"tend/supervisor/state"
)

// An upgrade is a take-back by the same process: tend stores its state and
// executes the new binary, which finds the programs as it would after a crash.
// All that it adds is the descriptors in a handover.
//
// Binaries of different releases meet here, so the variable, its JSON, the
// "accepts" command and its answer keep their meaning for good.
const (
	handoverVariable = "TEND_HANDOVER"
	// Accepted is what "tend accepts" prints if it can take over.
	Accepted = "tend accepts this config and state"

	vetTime = 30 * time.Second
)

type handover struct {
	Binary   string            `json:"binary"`
	Instance instance.Handover `json:"instance"`
	Client   int               `json:"client"`  // waits for the answer
	Sockets  []int             `json:"sockets"` // of the listen key
	Pipes    []int             `json:"pipes"`   // keep the output of a program that ends meanwhile
}

// takeHandover returns nil unless this process has just been upgraded.
func takeHandover() *handover {
	text := os.Getenv(handoverVariable)
	_ = os.Unsetenv(handoverVariable)
	h := new(handover)
	if text == "" || json.Unmarshal([]byte(text), h) != nil {
		return nil
	}
	return h
}

func (h *handover) sockets() []int {
	if h == nil {
		return nil
	}
	return h.Sockets
}

// finish comes once all that was handed over has been opened anew.
func (h *handover) finish(info control.Info) {
	if h == nil {
		return
	}
	for _, fd := range slices.Concat(h.Sockets, h.Pipes) {
		_ = unix.Close(fd)
	}
	control.Upgraded(os.NewFile(uintptr(h.Client), "client"), info)
}

// Upgrade implements control.Backend.
func (s *Supervisor) Upgrade(client *os.File) error {
	switch {
	case s.isInit():
		return errors.New("tend is PID 1: to upgrade it, replace the container")
	case s.front != nil:
		return errors.New("tend can't be upgraded while it runs a command in the foreground")
	case proctable.Available() != nil:
		return fmt.Errorf("%w, so the new binary could not find the programs", proctable.Available())
	case !s.upgrading.TryLock():
		return errors.New("another upgrade is under way")
	}
	defer s.upgrading.Unlock()
	h := handover{Binary: s.binary, Client: int(client.Fd())}
	var err error
	if h.Instance, err = s.instance.Handover(); err != nil {
		return fmt.Errorf("an upgrade goes through the state folder, and %w", err)
	}
	// The loop hears no signal while it hands over, and the exec would lose it.
	stops := make(chan os.Signal, 1)
	signal.Notify(stops, foreground.StopSignals...)
	defer signal.Stop(stops)
	if err := s.vet(); err != nil {
		return fmt.Errorf("not upgrading to %s: %w", s.binary, err)
	}

	// With no more ends coming in, spawns soon run out too.
	s.keeper.Freeze()
	defer s.keeper.Thaw()
	failed := make(chan error, 1)
	s.tasks.Post(func() {
		s.whenCalm = func() {
			// Signals that were ordered meanwhile must be on their way, and
			// what follows from them must be heard.
			if s.keeper.Freeze(); s.runTasks() {
				s.tasks.Post(func() {})
				return
			}
			s.whenCalm = nil
			failed <- s.execute(h, stops)
		}
	})
	select {
	case err = <-failed:
		s.warn("the upgrade failed: " + err.Error())
		return err
	case <-s.done:
		return errShuttingDown
	}
}

// vet has the new binary say whether it can take over.
func (s *Supervisor) vet() error {
	answer, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer answer.Close()
	defer s.helpers.count()() // so that a shutdown does not leave it behind
	exited := make(chan exit.Status, 1)
	tree, err := s.keeper.Spawn(process.Command{
		Path: s.binary, Args: []string{s.binary, "accepts", "-c", s.info.Config, strconv.Itoa(state.Version)},
		Env: s.environ, Files: []int{process.NoInput(), int(writer.Fd()), int(writer.Fd())}, Tag: process.NewTag(s.helpers.owner, "vet"),
	}, process.Observer{Exited: func(status exit.Status, _ int) { exited <- status }})
	writer.Close()
	if err != nil {
		return err
	}
	s.helpers.track(tree, true)
	defer s.helpers.track(tree, false)
	tree.KillIn(vetTime)
	defer tree.Kill()
	said, _ := io.ReadAll(io.LimitReader(answer, 32<<10))
	said = bytes.TrimSpace(said)
	if status := <-exited; status.Code != 0 || string(said) != Accepted {
		return errors.New(cmp.Or(string(said), "it said nothing, and ended with "+status.String()))
	}
	return nil
}

// execute returns only if it fails, with everything as it was.
func (s *Supervisor) execute(h handover, stops <-chan os.Signal) error {
	if s.core.ShuttingDown() {
		return errShuttingDown
	}
	if err := s.writeNow(s.snapshot()); err != nil {
		return fmt.Errorf("can't write the state: %w", err)
	}
	s.log.info("upgrading to " + s.binary)
	var resume func()
	h.Pipes, resume = s.hub.Suspend()
	defer resume()
	h.Sockets, _ = s.sockets.Open()
	text, _ := json.Marshal(h)

	// No helper may be forked while it would inherit descriptors and ignored signals.
	defer s.keeper.Bar()()
	defer s.ignoreOtherSignals()()
	for _, fd := range slices.Concat([]int{h.Client, h.Instance.Lock}, h.Instance.Listeners, h.Sockets, h.Pipes) {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0)
		defer unix.CloseOnExec(fd)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	args := []string{os.Args[0], "run", "-c", s.info.Config}
	if len(stops) > 0 {
		return errShuttingDown
	}
	err := syscall.Exec(s.binary, args, append(slices.Clip(s.environ), handoverVariable+"="+string(text)))
	return fmt.Errorf("executing %s: %w", s.binary, err)
}
