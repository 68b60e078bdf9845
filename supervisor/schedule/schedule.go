// Package schedule turns crontab expressions into points in time.
package schedule

import (
	"time"
	_ "time/tzdata" // a FROM scratch image has no zone files

	"github.com/robfig/cron/v3"
)

// Schedule is a crontab expression in a time zone. It never changes, so any
// goroutine may use it.
type Schedule struct {
	expr  string
	zone  *time.Location
	slots cron.SpecSchedule // in UTC, which stands for what the wall clock reads

	makesUp bool // slots that the clocks skip become one, at the change
	repeats bool // slots that the clocks pass twice count twice
}

// String returns the expression, and its zone unless that is the local one.
// Schedules with the same String are the same.
func (s *Schedule) String() string {
	if s.zone == time.Local {
		return s.expr
	}
	return s.expr + " (" + s.zone.String() + ")"
}

// Next returns the first slot after t, in the schedule's zone. There always is
// one.
//
// A time of day comes once a day whatever the clocks do: at the change if they
// skip it, and the first time if they pass it twice. Schedules that tick, such
// as "*/5 * * * *" and "@hourly", keep their pace through a change.
func (s *Schedule) Next(t time.Time) time.Time {
	t = t.In(s.zone)
	p := periodAt(t)
	for {
		slot := s.nextReading(t.UTC().Add(p.offset)).Add(-p.offset).In(s.zone)
		if p.end.IsZero() || slot.Before(p.end) {
			if s.repeats || !p.seenBefore(slot) {
				return slot
			}
			t = slot
			continue
		}
		next := periodAt(p.end)
		if skipped := slot.Before(p.end.Add(next.offset - p.offset)); skipped && s.makesUp {
			return p.end
		}
		t, p = p.end.Add(-time.Nanosecond), next
	}
}

// nextReading returns the first matching wall-clock reading after wall, or the
// zero time if no day matches. The library looks five years ahead, but 29
// February can take forty to fall on a given weekday.
func (s *Schedule) nextReading(wall time.Time) time.Time {
	for years := 0; years <= 40; years += 5 {
		if next := s.slots.Next(wall.AddDate(years, 0, 0)); !next.IsZero() {
			return next
		}
	}
	return time.Time{}
}

// A period is a stretch of time in which a zone keeps one offset.
type period struct {
	start, end time.Time // zero for no bound
	offset     time.Duration
}

func periodAt(t time.Time) period {
	start, end := t.ZoneBounds()
	// Where a zone is given by a rule, ZoneBounds ends every year after 365
	// days, which on the last day of a leap year is already past.
	if !end.IsZero() && !end.After(t) {
		end = end.Add(24 * time.Hour)
	}
	return period{start, end, offsetAt(t)}
}

// seenBefore reports whether the clocks had already shown t's reading when they
// were set back at the start of p.
func (p period) seenBefore(t time.Time) bool {
	if p.start.IsZero() {
		return false
	}
	setBack := offsetAt(p.start.Add(-time.Second)) - p.offset
	return t.Before(p.start.Add(setBack))
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}
