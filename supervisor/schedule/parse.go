package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const (
	star      = 1 << 63 // the library's mark on a day field that doesn't restrict the other
	everyHour = 1<<24 - 1
)

// Parse reads a crontab expression: five fields, or a name such as @daily. A
// nil zone is the local one. Errors don't quote expr, which may have come from
// the environment.
func Parse(expr string, zone *time.Location) (*Schedule, error) {
	words := strings.Fields(strings.ToLower(expr))
	texts, err := fiveFields(words)
	if err != nil {
		return nil, err
	}
	s := &Schedule{expr: strings.Join(words, " "), zone: cmp.Or(zone, time.Local)}
	s.slots = cron.SpecSchedule{Second: 1, Location: time.UTC}
	for i, set := range []*uint64{&s.slots.Minute, &s.slots.Hour, &s.slots.Dom, &s.slots.Month, &s.slots.Dow} {
		if *set, err = fields[i].parse(texts[i]); err != nil {
			return nil, err
		}
	}
	if s.nextReading(time.Unix(0, 0).UTC()).IsZero() {
		return nil, errors.New("it would never run, as none of its months has such a day")
	}
	s.makesUp = s.slots.Hour&everyHour != everyHour
	s.repeats = !s.makesUp || s.slots.Minute&star != 0 && bits.OnesCount64(s.slots.Minute&^star) > 1
	return s, nil
}

func fiveFields(words []string) ([]string, error) {
	first := ""
	if len(words) > 0 {
		first = words[0]
	}
	switch {
	case strings.HasPrefix(first, "cron_tz="), strings.HasPrefix(first, "tz="):
		return nil, errors.New(`give the zone apart, as in timezone = "Europe/Berlin"`)
	case first == "@reboot":
		return nil, errors.New("to run once at the start, use oneshot = true")
	case first == "@every":
		return nil, errors.New(`for an interval, use every = "5m"`)
	case strings.HasPrefix(first, "@"):
		if expr := named(first); expr != "" && len(words) == 1 {
			return strings.Fields(expr), nil
		}
		return nil, errors.New("the names are @hourly, @daily, @midnight, @weekly, @monthly, @yearly and @annually, and stand alone")
	case len(words) != len(fields):
		return nil, fmt.Errorf("it needs 5 fields (minute, hour, day of month, month, weekday), not %d", len(words))
	}
	return words, nil
}

func named(name string) string {
	switch name {
	case "@hourly":
		return "0 * * * *"
	case "@daily", "@midnight":
		return "0 0 * * *"
	case "@weekly":
		return "0 0 * * 0"
	case "@monthly":
		return "0 0 1 * *"
	case "@yearly", "@annually":
		return "0 0 1 1 *"
	}
	return ""
}

// A field is one column of a crontab.
type field struct {
	name     string
	min, max int
	names    string // of min, min+1, ...
}

var fields = [...]field{
	{"minute", 0, 59, ""},
	{"hour", 0, 23, ""},
	{"day of month", 1, 31, ""},
	{"month", 1, 12, "january february march april may june july august september october november december"},
	{"weekday", 0, 7, "sunday monday tuesday wednesday thursday friday saturday"},
}

func (f field) isWeekday() bool { return f.max == 7 }

// parse returns the set of values that text names. The library's own weekdays
// end at 6, so every field is put in numbers and read as minutes, the widest.
func (f field) parse(text string) (uint64, error) {
	items := strings.Split(text, ",")
	for i, item := range items {
		var err error
		if items[i], err = f.inNumbers(item); err != nil {
			return 0, err
		}
	}
	parsed, err := cron.NewParser(cron.Minute).Parse(strings.Join(items, ","))
	spec, ok := parsed.(*cron.SpecSchedule)
	if err != nil || !ok {
		return 0, fmt.Errorf("a step in the %s field must be a number above 0, as in */5", f.name)
	}
	set := spec.Minute
	if f.isWeekday() {
		set |= set >> 7 // 7 is Sunday too
	}
	// Like cron, go by the first character: "*/2" counts as a star.
	if text[0] == '*' || text == "?" {
		set |= star
	}
	return set, nil
}

// inNumbers rewrites one item of a list as LOW-HIGH or LOW-HIGH/STEP.
func (f field) inNumbers(item string) (string, error) {
	span, step, stepped := strings.Cut(item, "/")
	from, to, ranged := strings.Cut(span, "-")
	low, high := f.number(from), f.number(to)
	switch {
	case span == "*" || span == "?":
		low, high = f.min, f.max
	case !ranged && stepped:
		high = f.max
	case !ranged:
		high = low
	case f.isWeekday() && low > 0 && high == 0: // fri-sun
		high = 7
	}
	if low < 0 || high < 0 {
		return "", fmt.Errorf("the %s field takes %d to %d, or *, in lists (1,3), ranges (1-5) and steps (*/2)", f.name, f.min, f.max)
	}
	if low > high {
		return "", fmt.Errorf("a range in the %s field runs backwards: write it as two, the first ending at %d", f.name, f.max)
	}
	if stepped {
		step = "/" + step
	}
	return strconv.Itoa(low) + "-" + strconv.Itoa(high) + step, nil
}

// number returns the value that word stands for, or -1.
func (f field) number(word string) int {
	if n, err := strconv.Atoi(word); err == nil && f.min <= n && n <= f.max {
		return n
	}
	for i, name := range strings.Fields(f.names) {
		if len(word) >= 3 && strings.HasPrefix(name, word) {
			return f.min + i
		}
	}
	return -1
}
