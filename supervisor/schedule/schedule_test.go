package schedule

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func mustParse(t *testing.T, expr, zoneName string) *Schedule {
	t.Helper()
	zone, err := time.LoadLocation(zoneName)
	if err != nil {
		t.Fatal(err)
	}
	s, err := Parse(expr, zone)
	if err != nil {
		t.Fatalf("%q: %v", expr, err)
	}
	return s
}

func TestNext(t *testing.T) {
	const layout = "2006-01-02 15:04 -0700"
	const friday = "2027-01-01 00:00 +0000"
	for _, c := range []struct{ expr, zone, from, want string }{
		{"*/5 * * * *", "UTC", friday, "01-01 00:05, 01-01 00:10"},
		{" 5/20\t1 * * ? ", "UTC", friday, "01-01 01:05, 01-01 01:25, 01-01 01:45, 01-02 01:05"},
		{"0 9 * * 7", "UTC", friday, "01-03 09:00, 01-10 09:00"},
		{"0 9 * * 5-7", "UTC", friday, "01-01 09:00, 01-02 09:00, 01-03 09:00, 01-08 09:00"},
		{"0 9 * * Fri-SUN", "UTC", friday, "01-01 09:00, 01-02 09:00, 01-03 09:00, 01-08 09:00"},
		{"0 9 * * sun-sun", "UTC", friday, "01-03 09:00, 01-10 09:00"},
		{"0 9 * * 1-7/2", "UTC", friday, "01-01 09:00, 01-03 09:00, 01-04 09:00, 01-06 09:00"},
		{"00 09 * feb,December monday", "UTC", friday, "02-01 09:00, 02-08 09:00"},
		{"0 9 5 * mon", "UTC", friday, "01-04 09:00, 01-05 09:00, 01-11 09:00"}, // either day
		{"0 9 */2 * mon", "UTC", friday, "01-11 09:00, 01-25 09:00"},            // both days
		{"0 9 1-31/2 * mon", "UTC", friday, "01-01 09:00, 01-03 09:00, 01-04 09:00"},
		{"0 0 30 2 mon", "UTC", friday, "02-01 00:00"},
		{"@hourly", "Asia/Kathmandu", friday, "01-01 06:00, 01-01 07:00"},
		{"@midnight", "UTC", friday, "01-02 00:00"},
		{"@weekly", "UTC", friday, "01-03 00:00"},
		{"@monthly", "UTC", friday, "02-01 00:00"},
		{"@annually", "UTC", "2027-06-01 00:00 +0000", "01-01 00:00"},

		{"30 2 * * *", "Europe/Berlin", "2027-03-27 12:00 +0100", "03-28 03:00, 03-29 02:30"},
		{"15,45 2,3 * * *", "Europe/Berlin", "2027-03-27 12:00 +0100", "03-28 03:00, 03-28 03:15"},
		{"30 * * * *", "Europe/Berlin", "2027-03-28 01:00 +0100", "03-28 01:30, 03-28 03:30"},
		{"30 2 * * *", "Europe/Berlin", "2027-10-31 02:10 +0100", "11-01 02:30"},
		{"30 * * * *", "Europe/Berlin", "2027-10-31 02:00 +0200", "10-31 02:30, 10-31 02:30, 10-31 03:30"},
		{"*/30 2 * * *", "Europe/Berlin", "2027-10-31 02:10 +0200", "10-31 02:30, 10-31 02:00, 10-31 02:30, 11-01 02:00"},
		{"0 12 * * *", "Pacific/Apia", "2011-12-29 13:00 -1000", "12-31 00:00, 12-31 12:00"}, // there was no 30th
	} {
		s := mustParse(t, c.expr, c.zone)
		at, err := time.Parse(layout, c.from)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for range strings.SplitSeq(c.want, ", ") {
			at = s.Next(at)
			got = append(got, at.Format("01-02 15:04"))
		}
		if got := strings.Join(got, ", "); got != c.want {
			t.Errorf("%v from %s:\n got %s\nwant %s", s, c.from, got, c.want)
		}
	}
}

func TestRareDaysAreFound(t *testing.T) {
	for expr, want := range map[string]int{"0 0 29 2 *": 2104, "0 0 29 2 */7": 2128} {
		if got := mustParse(t, expr, "Europe/Berlin").Next(time.Date(2097, 1, 1, 0, 0, 0, 0, time.UTC)); got.Year() != want {
			t.Errorf("%s: next is %v, want it in %d", expr, got, want)
		}
	}
}

// Between them these shift by 30 minutes, by two hours, at midnight, and backwards in winter.
var zones = []string{
	"UTC", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago",
	"America/Havana", "Asia/Beirut", "Antarctica/Troll", "Europe/Dublin", "Pacific/Chatham",
}

func TestDailyRunsOnceADay(t *testing.T) {
	for _, zone := range zones {
		for _, minute := range []int{0, 15, 30, 60, 90, 120, 135, 150, 180, 210, 720, 1380, 1410, 1439} {
			s := mustParse(t, fmt.Sprintf("%d %d * * *", minute%60, minute/60), zone)
			checkYear(t, s, 2027, minute)
			checkYear(t, s, 2040, minute) // a leap year, past the end of the zone's table
		}
	}
}

// checkYear wants each day's run at the first moment that the clocks have reached it.
func checkYear(t *testing.T, s *Schedule, year, minute int) {
	t.Helper()
	reading := func(at time.Time) time.Time { return at.UTC().Add(offsetAt(at)) }
	at := time.Date(year, 1, 1, 0, 0, 0, 0, s.zone).Add(-time.Second)
	for day := 1; day <= 368; day++ {
		due := time.Date(year, 1, day, 0, minute, 0, 0, time.UTC)
		last := at
		at = s.Next(last)
		for _, early := range []time.Duration{time.Second, 30 * time.Minute, time.Hour, 2 * time.Hour} {
			if reading(at).Before(due) || !reading(at.Add(-early)).Before(due) {
				t.Fatalf("%v: after %v comes %v, want the first %v", s, last, at, due.Format(time.DateTime))
			}
		}
		if again := s.Next(last.Add(time.Hour)); day > 1 && !again.Equal(at) {
			t.Fatalf("%v: an hour after %v the next is %v, not %v", s, last, again, at)
		}
	}
}

func TestTicksKeepTheirPace(t *testing.T) {
	for _, zone := range zones {
		s := mustParse(t, "*/15 * * * *", zone)
		for at := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC); at.Year() < 2028; at = at.Add(15 * time.Minute) {
			if next := s.Next(at); next.Sub(at) != 15*time.Minute {
				t.Fatalf("%v: after %v comes %v", s, at, next)
			}
		}
	}
}

func TestBadExpressions(t *testing.T) {
	for want, exprs := range map[string][]string{
		"5 fields":           {"", "* * * *", "0 * * * * *"},
		"never run":          {"0 0 30 2 *", "0 0 31 4,6 *", "0 0 31 feb */2"},
		"timezone":           {"CRON_TZ=UTC", "TZ=UTC 0 0 * * *"},
		"oneshot":            {"@reboot"},
		"every =":            {"@every 5m"},
		"@hourly":            {"@often", "@daily 5"},
		"minute field takes": {"60 * * * *", ", * * * *", "1,,2 * * * *", "-1 * * * *", "1-2-3 * * * *", "*-5 * * * *", "/5 * * * *"},
		"hour field takes":   {"0 24 * * *"},
		"month field takes":  {"0 0 0 * *", "0 0 L * *", "0 0 1 13 *", "0 0 1 ja *"},
		"weekday field":      {"0 0 * * 8", "0 0 * * 1#2"},
		"step":               {"*/0 * * * *", "*/ * * * *", "*/-1 * * * *", "*/2/2 * * * *", "*/99999999999999999999 * * * *"},
		"backwards":          {"0 22-2 * * *", "0 0 * * sat-mon"},
	} {
		for _, expr := range exprs {
			if _, err := Parse(expr, nil); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want an error with %q", expr, err, want)
			}
		}
	}
}

func TestString(t *testing.T) {
	got := []string{mustParse(t, " 0  9 * * MON", "Europe/Berlin").String(), mustParse(t, "@daily", "Local").String()}
	if want := []string{"0 9 * * mon (Europe/Berlin)", "@daily"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("*/5 1-3,7 29 feb fri-sun", int32(1_800_000_000))
	f.Add("@daily", int32(0))
	zone, _ := time.LoadLocation("Australia/Lord_Howe")
	f.Fuzz(func(t *testing.T, expr string, unix int32) {
		from := time.Unix(int64(unix), 0)
		if s, err := Parse(expr, zone); err == nil && !s.Next(from).After(from) {
			t.Errorf("%v: after %v comes %v", s, from, s.Next(from))
		}
	})
}
