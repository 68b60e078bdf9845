package supervisord

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"tend/supervisor/importer/draft"
)

// Each of these turns a value as supervisord reads it into one that tend does.

func asString(s string) (draft.Value, error) {
	if s == "" {
		return "", errors.New("it is empty; remove the line")
	}
	return draft.String(draft.Escape(s)), nil
}

func asBool(s string) (draft.Value, error) {
	b, err := parseBool(s)
	return draft.Bool(b), err
}

func asCount(s string) (draft.Value, error) {
	n, err := parseCount(s)
	return draft.Int(n), err
}

func asSeconds(s string) (draft.Value, error) {
	n, err := parseCount(s)
	return seconds(n), err
}

func seconds(n int) draft.Value {
	switch {
	case n > 0 && n%3600 == 0:
		return draft.String(fmt.Sprintf("%dh", n/3600))
	case n > 0 && n%60 == 0:
		return draft.String(fmt.Sprintf("%dm", n/60))
	}
	return draft.String(fmt.Sprintf("%ds", n))
}

func asSignal(s string) (draft.Value, error) {
	name := "SIG" + strings.TrimPrefix(strings.ToUpper(s), "SIG")
	if n, err := parseInt(s); err == nil {
		name = unix.SignalName(syscall.Signal(n))
	}
	if unix.SignalNum(name) == 0 {
		return "", fmt.Errorf("%q is not a signal such as TERM or INT", s)
	}
	return draft.String(name), nil
}

func asUmask(s string) (draft.Value, error) {
	n, err := strconv.ParseUint(strings.TrimPrefix(s, "0o"), 8, 9)
	if err != nil {
		return "", fmt.Errorf("%q is not an octal mask such as 022", s)
	}
	return draft.String(fmt.Sprintf("%03o", n)), nil
}

func asExitCodes(s string) (draft.Value, error) {
	var codes []draft.Value
	for code := range strings.FieldsFuncSeq(s, func(r rune) bool { return r == ',' }) {
		n, err := parseCount(code)
		if err != nil || n > 255 {
			return "", fmt.Errorf("%q is not a list of codes from 0 to 255, such as 0,2", s)
		}
		codes = append(codes, draft.Int(n))
	}
	return draft.List(codes), nil
}

func asSize(s string) (draft.Value, error) {
	digits, unit := strings.ToUpper(s), ""
	for _, u := range []string{"KB", "MB", "GB"} {
		if rest, ok := strings.CutSuffix(strings.ToUpper(s), u); ok {
			digits, unit = rest, u
		}
	}
	n, err := parseCount(digits)
	if err != nil {
		return "", fmt.Errorf("%q is not a size such as 50MB", s)
	} else if n == 0 || unit == "" {
		return draft.Int(n), nil
	}
	return draft.String(strconv.Itoa(n) + unit), nil
}

func asLogLevel(s string) (draft.Value, error) {
	switch s = strings.ToLower(s); s {
	case "critical":
		s = "error"
	case "trace", "blather":
		s = "debug"
	case "error", "warn", "info", "debug":
	default:
		return "", fmt.Errorf("%q is not a level such as info or warn", s)
	}
	return draft.String(s), nil
}
