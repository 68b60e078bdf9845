package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"tend/supervisor/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Isolate(m)) }

// newLab gives a lab for the bare loop. Its tests can't be parallel, as a sweep ends all of their processes.
func newLab(t *testing.T) *lab {
	t.Helper()
	testenv.Need(t, "gcc")
	l := &lab{bare: filepath.Join(t.TempDir(), "bare"), limit: time.Minute}
	if out, err := exec.Command("go", "build", "-o", l.bare, "./bare").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if err := l.open(t.TempDir()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if left := descendants(os.Getpid()); len(left) > 0 {
			t.Errorf("processes %v are left", left)
		}
		if _, err := os.Stat(filepath.Join(l.root, "trial")); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the trial's folder is left: %v", err)
		}
	})
	return l
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func TestAFleetIsMeasuredFromStartToStop(t *testing.T) {
	crewAndLeftovers := func(s *supervisor) error {
		if crew := s.crew(); len(crew) != 1 {
			t.Errorf("the supervisor consists of %v, want one process", crew)
		}
		err := stopAll(s)
		if left := descendants(os.Getpid()); len(left) > 0 {
			t.Errorf("the stop ended while %v lived", left)
		}
		return err
	}
	figures, err := newLab(t).try(t.Context(), withSleepers(startAll, memory, restart, crewAndLeftovers), bare, 3)
	if err != nil || len(figures) != 4 {
		t.Fatalf("got %v, %v; want four figures", figures, err)
	}
	for i, figure := range figures {
		if !(figure > 0) {
			t.Errorf("figure %d is %v", i, figure)
		}
	}
}

func TestOneLostByteFailsALogCase(t *testing.T) {
	f := flood{format: stamped, width: 100, megabytes: 1}
	figures, err := newLab(t).try(t.Context(), func(trial *trial) error {
		s, err := trial.bringUp(f.fleet(trial.size))
		if err != nil {
			return err
		}
		if err := f.pour(s); err != nil {
			return err
		}
		file := s.logFiles(s.programs[1])[0]
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		return errors.Join(os.WriteFile(file, append(text[:50], text[51:]...), 0o600), f.verify(s))
	}, bare, 2)
	if len(figures) != 1 {
		t.Errorf("the whole logs gave %v, want one figure", figures)
	}
	wantError(t, err, "1037915 letters", "with 1037916")
}

func TestABrokenContenderCostsOnlyItsOwnCell(t *testing.T) {
	l := newLab(t)
	l.tend = "false"
	c := benchCase{who: []contender{tend, bare}, sizes: []int{2}, measure: withSleepers(startAll), rows: []row{{"start", ms, nil}}}
	var progress strings.Builder
	result := l.runCase(t.Context(), c, 2, &progress)[0]
	if result.cell(tend) != "failed" || len(result.samples[bare]) != 2 || strings.Count(progress.String(), "false exited early") != 1 {
		t.Errorf("got %+v after\n%s", result, &progress)
	}
}

func TestAWaitThatWouldNeverEndMeetsTheTimeLimit(t *testing.T) {
	l := newLab(t)
	l.limit = 100 * time.Millisecond
	for name, wait := range map[string]func(*trial) error{
		"a report":  func(t *trial) error { _, err := t.await(started, 0, 1); return err },
		"a command": func(t *trial) error { return t.timeCommand(0, t.payload, newProgram(sleeps, 0).arg) },
		"a command that is forked after the limit": func(t *trial) error {
			<-t.ctx.Done()
			time.Sleep(l.limit) // lets the first sweep pass
			return t.command(t.payload, newProgram(sleeps, 0).arg).Run()
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := l.try(t.Context(), wait, bare, 1)
			wantError(t, err, "gave up after 100ms")
		})
	}
}

func TestTheTableJudgesMediansAgainstTargets(t *testing.T) {
	type samples = map[contender][]float64
	at := func(size int, u unit, want target, s samples) *line {
		return &line{row: row{"of {n}", u, targets{size: want}}, size: size, samples: s}
	}
	grown := at(50, mb, linear(), samples{tend: {32}})
	grown.first = at(5, mb, linear(), samples{tend: {2}})
	broken := at(4, ms, beats(s6, 2), samples{tend: {1}, s6: {9}})
	broken.failed = map[contender]bool{s6: true}

	var got strings.Builder
	printTable(&got, []*line{
		at(1, ms, either(beats(s6, 2), within(bare, 1.15)), samples{tend: {900, 110, 1}, runit: {330}, s6: {160, 170}, bare: {100}}),
		at(2, mbps, beats(s6, 8), samples{tend: {700}, runit: {50}, s6: {100}}),
		at(3, count, atMost(0, count), samples{tend: {0}, runit: {0.2}, s6: {0}}),
		broken,
		grown,
	})
	const want = `| Case | tend | runit | s6 | bare | tend against the best peer | target | met |
| --- | --- | --- | --- | --- | --- | --- | --- |
| of 1 | 110 ms | 330 ms | 165 ms | 100 ms | 1.5× s6 | 2× s6, or within 1.15× of bare | yes |
| of 2 | 700 MB/s | 50 MB/s | 100 MB/s |  | 7× s6 | 8× s6 | **no** |
| of 3 | 0 | 0.2 | 0 |  | 1× s6 | ≤ 0 | yes |
| of 4 | 1 ms |  | failed |  |  | 2× s6 | ? |
| of 50 | 32 MB |  |  |  |  | per program, ≤ 1.5× the first size | **no** (1.6×) |
`
	if got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}

func TestEveryNameChoosesOneCaseAndEveryTargetHasItsSize(t *testing.T) {
	for _, g := range groups() {
		for _, c := range g.cases {
			if cases, err := choose([]string{c.name}); len(cases) != 1 {
				t.Errorf("%s gives %d cases, %v", c.name, len(cases), err)
			}
			c, _ = plan{}.apply(c)
			for _, r := range c.rows {
				for size := range r.targets {
					if !slices.Contains(c.sizes, size) {
						t.Errorf("%s has a target for %d, but runs at %v", c.name, size, c.sizes)
					}
				}
			}
		}
	}
	_, err := choose([]string{"nonesuch"})
	wantError(t, err, `"nonesuch"`, "-list")
}
