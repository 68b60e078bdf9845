package main

import (
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// settling is the wait between the last start and a measurement. It takes
// programs past the first second, in which runit and s6 answer an exit with a pause.
const settling = 1200 * time.Millisecond

// A supervisor is a contender at work.
type supervisor struct {
	*trial
	job
	setup
	fleet
	starts   []report // the latest of each program
	stopping atomic.Bool
}

// launch starts the trial's contender, and waits for nothing.
func (t *trial) launch(f fleet) (s *supervisor, err error) {
	s = &supervisor{trial: t, fleet: f}
	if s.setup, err = t.setupFor(f); err != nil {
		return nil, err
	}
	if f.format != console {
		for _, p := range f.programs {
			if err := os.Mkdir(t.path("logs", p.name), 0o755); err != nil {
				return nil, err
			}
		}
	}
	if err := s.write(t.path()); err != nil {
		return nil, err
	}
	if s.job, err = t.start("console", s.argv...); err != nil {
		return nil, err
	}
	go s.abortOnExit()
	return s, nil
}

// abortOnExit spares a trial the wait for its time limit when the supervisor dies.
func (s *supervisor) abortOnExit() {
	var info unix.Siginfo
	const exited = 1 // CLD_EXITED; a kill is the sweep's doing, or else meets the time limit
	err := unix.Waitid(unix.P_PID, s.pid, &info, unix.WEXITED|unix.WNOWAIT, nil)
	if err == nil && info.Code == exited && !s.stopping.Load() {
		s.abort(s.failure("exited early"))
	}
}

// bringUp launches the contender, and returns once every program has started and all has settled.
func (t *trial) bringUp(f fleet) (*supervisor, error) {
	s, err := t.launch(f)
	if err != nil {
		return nil, err
	}
	if s.starts, err = t.await(started, 0, len(f.programs)); err != nil {
		return nil, err
	}
	time.Sleep(settling)
	return s, nil
}

// crewOf returns a process and those of its descendants that are not payloads.
func (t *trial) crewOf(pid int) crew {
	payload, _ := os.Stat(t.payload)
	return append(slices.DeleteFunc(descendants(pid), func(pid int) bool {
		exe, err := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
		return err != nil || os.SameFile(exe, payload)
	}), pid)
}

func (s *supervisor) crew() crew { return s.crewOf(s.pid) }

// shutDown returns the time from the stop signal until the supervisor and all its programs are gone.
func (s *supervisor) shutDown() (time.Duration, error) {
	tree := append([]int{s.pid}, descendants(s.pid)...)
	s.stopping.Store(true)
	begin := now()
	if err := unix.Kill(s.pid, s.stop); err != nil {
		return 0, err
	}
	reap(tree)
	if s.ctx.Err() != nil {
		return 0, s.failure("did not stop")
	}
	return now() - begin, nil
}

// crash has a program crash, and returns the time from its last act to its successor's first.
func (s *supervisor) crash(id int) (time.Duration, error) {
	if err := s.starts[id].cue(); err != nil {
		return 0, err
	}
	end, err := s.await(crashing, id, 1)
	if err != nil {
		return 0, err
	}
	again, err := s.await(started, id, 1)
	if err != nil {
		return 0, err
	}
	return latest(again) - latest(end), nil
}

// edit saves tend's config with one program's argument changed, as an editor
// does, by renaming. It returns the time until the new program starts. With
// command it runs "tend reload", instead of leaving tend to notice.
func (s *supervisor) edit(i int, command bool) (time.Duration, error) {
	id := s.size + i
	s.programs[i%s.size].arg = newProgram(sleeps, id).arg
	if err := os.WriteFile(s.path(".new"), []byte(s.tendSetup(s.fleet).files["tend.toml"]), 0o644); err != nil {
		return 0, err
	}
	begin := now()
	if err := os.Rename(s.path(".new"), s.path("tend.toml")); err != nil {
		return 0, err
	}
	if command {
		if _, err := s.run(0, []string{s.tend, "reload"}); err != nil {
			return 0, err
		}
	}
	again, err := s.await(started, id, 1)
	return latest(again) - begin, err
}
