package main

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// The run has its own network namespace, so every port is free.
const firstPort = 20000

// withSleepers brings up as many sleeping programs as the trial's size, and takes the steps in turn.
func withSleepers(steps ...func(*supervisor) error) func(*trial) error {
	return func(t *trial) error {
		s, err := t.bringUp(fleet{programs: sleepers(t.size)})
		for _, step := range steps {
			if err == nil {
				err = step(s)
			}
		}
		return err
	}
}

// amongStrangers measures on a machine with 5,000 other processes.
func amongStrangers(measure func(*trial) error) func(*trial) error {
	return func(t *trial) error {
		if err := t.crowd(5000); err != nil {
			return err
		}
		return measure(t)
	}
}

func startAll(s *supervisor) error {
	s.record(milliseconds(latest(s.starts) - s.began))
	return nil
}

func stopAll(s *supervisor) error {
	took, err := s.shutDown()
	if err == nil {
		s.record(milliseconds(took))
	}
	return err
}

func settle(*supervisor) error {
	time.Sleep(settling)
	return nil
}

func memory(s *supervisor) error {
	s.record(s.crew().pss())
	return nil
}

func descriptors(s *supervisor) error {
	s.record(float64(s.crew().descriptors()) / float64(s.size))
	return nil
}

func idle(s *supervisor) error {
	time.Sleep(2 * settling) // a runtime tidies up for a moment after a burst of work
	_, wakeups := s.crew().watch()
	s.record(wakeups)
	return nil
}

// restart crashes no program twice, as that would measure its backoff.
func restart(s *supervisor) error { return s.sample(min(s.size, 31), s.crash) }

func status(s *supervisor) error {
	if s.status == nil {
		s.record(math.NaN())
		return nil
	}
	return s.timeCommand(s.size, s.status...)
}

func check(s *supervisor) error { return s.timeCommand(1, s.tend, "check") }

func save(s *supervisor) error {
	return s.sample(5, func(i int) (time.Duration, error) { return s.edit(i, false) })
}

func reload(s *supervisor) error {
	return s.sample(5, func(i int) (time.Duration, error) { return s.edit(i, true) })
}

// idleJobs watches jobs that are due in twelve hours or so, each at a minute of its own.
func idleJobs(t *trial) error {
	programs := sleepers(t.size + 1) // the first is a service, whose start shows that tend is up
	hour := time.Now().Add(12 * time.Hour).Hour()
	for i := 1; i < len(programs); i++ {
		programs[i].keys = fmt.Sprintf(`schedule = "%d %d * * *"`, i%60, hour)
	}
	s, err := t.launch(fleet{programs: programs})
	if err != nil {
		return err
	}
	if _, err := t.await(started, 0, 1); err != nil {
		return err
	}
	time.Sleep(settling)
	t.record(s.crew().watch())
	return nil
}

// chain has each program depend on the one before, and records the time from
// one start to the next. That includes the spawn and the program's getting ready.
func chain(m mode) func(*trial) error {
	return func(t *trial) error {
		if t.size < 2 {
			return errUnable
		}
		programs := make([]program, t.size)
		for id := range programs {
			p := newProgram(m, id, firstPort+id)
			p.keys = map[mode]string{
				notifies: "ready.notify = true",
				greets:   `ready.log = "^ready"`,
				serves:   fmt.Sprint("ready.tcp = ", firstPort+id),
			}[m]
			if id > 0 {
				p.keys += fmt.Sprintf("\ndepends_on = %q", programs[id-1].name)
			}
			programs[id] = p
		}
		if _, err := t.launch(fleet{programs: programs}); err != nil {
			return err
		}
		starts, err := t.await(started, 0, t.size)
		if err == nil {
			t.record(milliseconds(latest(starts)-starts[0].at()) / float64(t.size-1))
		}
		return err
	}
}

// health records the CPU that a TCP check a second costs, and how many checks the programs saw.
func health(t *trial) error {
	programs := make([]program, t.size)
	for id := range programs {
		programs[id] = newProgram(serves, id, firstPort+id)
		programs[id].keys = fmt.Sprintf(`health = { tcp = %d, interval = "1s" }`, firstPort+id)
	}
	s, err := t.bringUp(fleet{programs: programs})
	if err != nil {
		return err
	}
	crew, begin := s.crew(), now()
	percent, _ := crew.watch()
	checks := 0
	for {
		r, err := t.next()
		switch {
		case err != nil:
			return fmt.Errorf("the checks ended after %d", checks)
		case r.at() > begin+window:
			t.record(percent, float64(checks)/window.Seconds())
			return nil
		case r.Event == checked && r.at() > begin:
			checks++
		}
	}
}

// storm times status and a restart while some programs crash at every start
// and one floods its log. The keys are for those that crash.
func storm(keys string) func(*trial) error {
	const victims, pause = 30, 50 * time.Millisecond
	return func(t *trial) error {
		flood := newProgram(writes, victims, 100, math.MaxInt, batchSize/100)
		flood.keys = `log.file = "logs/flood"`
		programs := append(sleepers(victims), flood)
		for range t.size {
			p := newProgram(exits, len(programs))
			p.keys = keys
			programs = append(programs, p)
		}
		// No settling: with the default backoff, a crash loop is fastest in its first seconds.
		s, err := t.launch(fleet{programs: programs})
		if err != nil {
			return err
		}
		if s.starts, err = t.await(started, 0, len(programs)); err != nil {
			return err
		}
		if err := s.starts[victims].cue(); err != nil {
			return err
		}
		var answers, restarts []float64
		for id := range victims {
			const somethingIsDown = 3
			answer, err := t.run(len(programs), s.status, somethingIsDown)
			if err != nil {
				return err
			}
			restart, err := s.crash(id)
			if err != nil {
				return err
			}
			answers, restarts = append(answers, milliseconds(answer)), append(restarts, milliseconds(restart))
			time.Sleep(pause)
		}
		t.record(median(answers), slices.Max(answers), median(restarts), slices.Max(restarts))
		return nil
	}
}
