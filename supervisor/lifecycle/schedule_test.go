package lifecycle

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"tend/supervisor/config"
	"tend/supervisor/schedule"
)

// A diary is a world with one scheduled job, whose runs take no time.
type diary struct {
	*world
	cfg  *config.Config
	zone *time.Location
	runs []time.Time
}

func newDiary(t *testing.T, expr, zoneName string) *diary {
	zone, err := time.LoadLocation(zoneName)
	if err != nil {
		t.Fatal(err)
	}
	spec := config.Defaults()
	spec.Restart, spec.Job = config.RestartNever, &config.Job{}
	if spec.Job.Schedule, err = schedule.Parse(expr, zone); err != nil {
		t.Fatal(err)
	}
	d := &diary{zone: zone, world: newWorld(Options{}, t.Fatalf, func(Effect) {})}
	d.cfg = &config.Config{Programs: []*config.Program{{Name: "job", Autostart: true, Replicas: []*config.Spec{&spec}}}}
	d.step(Configured{Config: d.cfg})
	return d
}

func (d *diary) work() {
	for id := (ID{Program: "job"}); d.slots[id].run != nil; {
		d.runs = append(d.runs, d.now.Wall.In(d.zone))
		d.spawn(id)
		d.exit(Exited{ID: id})
	}
}

// over returns the runs of the time that it lets pass.
func (d *diary) over(span time.Duration) []time.Time {
	d.runs = nil
	d.work()
	d.sleep(span, d.work)
	return d.runs
}

const day = 24 * time.Hour

func TestADailyJobRunsOnceADayAllYear(t *testing.T) {
	zones := []string{"UTC", "Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Africa/Cairo", "Asia/Kolkata"}
	for _, zone := range zones {
		for _, expr := range []string{"@daily", "30 1 * * *", "0 2 * * *", "15 2 * * *", "0 3 * * *", "30 23 * * *"} {
			t.Run(fmt.Sprint(zone, " ", expr), func(t *testing.T) {
				runs := newDiary(t, expr, zone).over(367 * day)
				if len(runs) < 366 {
					t.Fatalf("only %d runs", len(runs))
				}
				for i, run := range runs {
					year, month, date := runs[0].Date()
					if want := time.Date(year, month, date+i, 12, 0, 0, 0, run.Location()); run.Format(time.DateOnly) != want.Format(time.DateOnly) {
						t.Fatalf("run %d is at %v, and not on %s", i, run, want.Format(time.DateOnly))
					}
				}
			})
		}
	}
}

func TestAStepOfTheClockGivesNoBurstAndNoSilence(t *testing.T) {
	for _, c := range []struct {
		name, expr string
		step, then time.Duration
		want       int
	}{
		{"a suspend of a day is one run, then the usual", "*/5 * * * *", day, time.Hour, 1 + 12},
		{"a year forward is one run, then the usual", "* * * * *", 365 * day, time.Hour, 1 + 60},
		{"a suspend over a daily slot makes it up", "0 3 * * *", 3 * day, time.Hour, 1},
		{"a suspend between slots adds none", "0 3 * * *", time.Hour, time.Hour, 0},
		{"a year back goes on at once", "*/5 * * * *", -365 * day, time.Hour, 12},
		{"an hour back goes on at once", "*/5 * * * *", -time.Hour, 30 * time.Minute, 6},
		{"minutes back do not repeat the daily run", "0 12 * * *", -10 * time.Minute, 23 * time.Hour, 0},
		{"and the next day's still comes", "0 12 * * *", -10 * time.Minute, 25 * time.Hour, 1},
		{"days back run each day", "0 12 * * *", -3 * day, 4 * day, 4},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := newDiary(t, c.expr, "UTC")
			d.over(time.Minute) // just past noon
			d.setClock(c.step)
			if runs := d.over(c.then); len(runs) != c.want {
				t.Errorf("%d runs, want %d: %v", len(runs), c.want, runs)
			}
		})
	}
}

func TestCatchUpRunsOnceForAllThatWasMissed(t *testing.T) {
	for _, catchUp := range []bool{false, true} {
		d := newDiary(t, "0 3 * * *", "UTC")
		d.cfg.Programs[0].Replicas[0].Job.CatchUp = catchUp
		d.over(day)
		d.replaceCore(d.cfg, time.Hour)
		if runs := d.over(time.Minute); len(runs) != 0 {
			t.Errorf("catch_up = %v: with nothing missed, it ran at %v", catchUp, runs)
		}
		d.replaceCore(d.cfg, 5*day)
		if runs := d.over(time.Minute); len(runs) != map[bool]int{true: 1}[catchUp] {
			t.Errorf("catch_up = %v: after five days down, it ran at %v", catchUp, runs)
		}
		if runs := d.over(2 * day); len(runs) != 2 || slices.ContainsFunc(runs, func(run time.Time) bool { return run.Hour() != 3 }) {
			t.Errorf("catch_up = %v: afterwards, it ran at %v", catchUp, runs)
		}
	}
}
