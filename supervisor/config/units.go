package config

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const day = 24 * time.Hour

// ParseDuration reads a length of time as people write it: "90s", "1h30m",
// "1d", "5 min", or a bare number of seconds.
func ParseDuration(text string) (time.Duration, error) {
	bad := &badValue{text, "a duration", `write it like "250ms", "90s", "1h30m" or "2d"`}
	var total time.Duration
	for rest, first := text, true; first || rest != ""; first = false {
		number, unit, after := cutQuantity(rest)
		if unit == "" && first && after == "" {
			unit = "s"
		}
		n, ok := scale(number, int64(timeUnit(unit)))
		if total += time.Duration(n); !ok || total < 0 {
			return 0, bad
		}
		rest = after
	}
	return total, nil
}

func timeUnit(name string) time.Duration {
	switch name {
	case "ns":
		return time.Nanosecond
	case "us", "µs":
		return time.Microsecond
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	}
	return 0
}

// FormatDuration writes d as people do: "250ms", "30s", "1h30m", "2d". It
// drops nothing, so round a measured time first.
func FormatDuration(d time.Duration) string {
	if d < 0 {
		return "-" + FormatDuration(-max(d, -math.MaxInt64))
	}
	text := ""
	for _, unit := range []string{"d", "h", "m"} {
		if size := timeUnit(unit); d >= size {
			text += strconv.FormatInt(int64(d/size), 10) + unit
			d %= size
		}
	}
	if d > 0 || text == "" {
		text += d.String()
	}
	return text
}

// sizePrefixes are the powers of 1024, from the first.
const sizePrefixes = "KMGT"

// ParseSize reads a number of bytes: "50MB", "50m", "1.5 GiB", "4096". Units
// are powers of 1024.
func ParseSize(text string) (Size, error) {
	number, unit, rest := cutQuantity(text)
	n, ok := scale(number, sizeUnit(unit))
	if !ok || rest != "" {
		return 0, &badValue{text, "a size", `write it like "512KB", "50MB" or "1.5GB"`}
	}
	return Size(n), nil
}

func sizeUnit(name string) int64 {
	name = strings.TrimSuffix(strings.ToUpper(name), "B")
	if name == "" {
		return 1
	}
	if i := strings.IndexByte(sizePrefixes, name[0]); i >= 0 && (name[1:] == "" || name[1:] == "I") {
		return 1024 << (10 * i)
	}
	return 0
}

// String returns the size to one decimal at most: "512B", "50MB", "1.5GB".
func (s Size) String() string {
	n, unit := float64(s), ""
	for i := 0; i < len(sizePrefixes) && n >= 1023.95; i++ {
		n, unit = n/1024, sizePrefixes[i:i+1]
	}
	return strings.TrimSuffix(strconv.FormatFloat(n, 'f', 1, 64), ".0") + unit + "B"
}

// cutQuantity cuts a number and its unit, in lower case, off the front of text.
func cutQuantity(text string) (number, unit, rest string) {
	number, rest = cutWhile(strings.TrimSpace(text), func(r rune) bool { return r == '.' || '0' <= r && r <= '9' })
	unit, rest = cutWhile(strings.TrimSpace(rest), unicode.IsLetter)
	return number, strings.ToLower(unit), rest
}

func cutWhile(text string, match func(rune) bool) (head, rest string) {
	rest = strings.TrimLeftFunc(text, match)
	return text[:len(text)-len(rest)], rest
}

// scale multiplies a decimal number by unit. It fails for a unit of zero and on
// overflow.
func scale(number string, unit int64) (int64, bool) {
	n, err := strconv.ParseFloat(number, 64)
	n = math.Round(n * float64(unit))
	return int64(n), err == nil && unit > 0 && n < math.MaxInt64
}
