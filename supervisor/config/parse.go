package config

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// A parser reads one kind of value. Its errors quote the text only as a
// badValue.
type parser[T any] func(text string) (T, error)

// The words for each enum, in the order of its constants.
var (
	restartWords   = []string{"always", "on-failure", "never"}
	scopeWords     = []string{"cascade", "tree"}
	duplicateWords = []string{"wait", "replace", "ignore"}
	overlapWords   = []string{"skip", "queue"}
	formatWords    = []string{"text", "json", "raw"}
)

// String returns the word for it in a config.
func (p RestartPolicy) String() string { return restartWords[p] }

// String returns the word for it in a config.
func (s StopScope) String() string { return scopeWords[s] }

// String returns the word for it in a config.
func (p DuplicatePolicy) String() string { return duplicateWords[p] }

// String returns the word for it in a config.
func (p OverlapPolicy) String() string { return overlapWords[p] }

// String returns the word for it in a config.
func (f Format) String() string { return formatWords[f] }

// keyword returns text as it is compared with fixed words.
func keyword(text string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), "_", "-")
}

func enum[T ~int](words []string) parser[T] {
	return func(text string) (T, error) {
		if i := slices.Index(words, keyword(text)); i >= 0 {
			return T(i), nil
		}
		return 0, &badValue{text, "a choice here", "use " + oneOf(words)}
	}
}

func parseBool(text string) (bool, error) {
	switch keyword(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, &badValue{text, "a switch", "use true or false"}
}

func between(low, high int) parser[int] {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		switch {
		case err == nil && low <= n && n <= high:
			return n, nil
		case high == math.MaxInt:
			return 0, &badValue{text, "valid", fmt.Sprintf("use a whole number, %d or more", low)}
		}
		return 0, &badValue{text, "valid", fmt.Sprintf("use a whole number from %d to %d", low, high)}
	}
}

func atLeast(low int) parser[int] { return between(low, math.MaxInt) }

// orUnlimited lets parse also take the words for no limit.
func orUnlimited[T any](parse parser[T], unlimited T) parser[T] {
	return func(text string) (T, error) {
		switch keyword(text) {
		case "unlimited", "infinity", "none":
			return unlimited, nil
		}
		return parse(text)
	}
}

// orEmpty lets parse also take "" for the zero value, so that a program can
// undo a default and "${NAME:-}" can leave a key unset.
func orEmpty[T any](parse parser[T]) parser[T] {
	return func(text string) (zero T, _ error) {
		if text == "" {
			return zero, nil
		}
		return parse(text)
	}
}

// pointer wraps parse for a field that is nil unless set.
func pointer[T any](parse parser[T]) parser[*T] {
	return orEmpty(func(text string) (*T, error) {
		v, err := parse(text)
		return &v, err
	})
}

func parsePause(text string) (time.Duration, error) {
	d, err := ParseDuration(text)
	if err == nil && d == 0 {
		err = &badValue{text, "long enough", "it must be more than zero"}
	}
	return d, err
}

func parseMemory(text string) (Size, error) {
	size, err := ParseSize(text)
	if _, unit, _ := cutQuantity(text); unit == "" && 0 < size && size < 1<<20 {
		err = &badValue{text, "enough bytes for any program", `give a unit, as in "512MB"`}
	}
	return size, err
}

func parseUmask(text string) (fs.FileMode, error) {
	n, err := strconv.ParseUint(strings.TrimPrefix(keyword(text), "0o"), 8, 9)
	if err != nil {
		return 0, &badValue{text, "a umask", `use octal digits, as in "022"`}
	}
	return fs.FileMode(n), nil
}

func parseLevel(text string) (slog.Level, error) {
	switch keyword(text) {
	case "debug":
		return slog.LevelDebug, nil
	case "info":
		return slog.LevelInfo, nil
	case "warn", "warning":
		return slog.LevelWarn, nil
	case "error":
		return slog.LevelError, nil
	}
	return 0, &badValue{text, "a log level", "use debug, info, warn or error"}
}

func parseRegexp(text string) (*regexp.Regexp, error) {
	if text == "" {
		return nil, errors.New("an empty regexp would match everything")
	}
	re, err := regexp.Compile(text)
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		err = &badValue{text, "a regexp", bad.Code.String()}
	}
	return re, err
}

func parseName(text string) (string, error) {
	unfit := func(r rune) bool { return strings.ContainsRune(`:/*?[]\ `, r) || !unicode.IsPrint(r) }
	fix := ""
	switch {
	case text == "" || len(text) > maxName:
		fix = fmt.Sprintf("use 1 to %d characters", maxName)
	case text == "all":
		fix = "commands take it to mean every program"
	case !utf8.ValidString(text):
		fix = "it is not valid UTF-8"
	case strings.ContainsFunc(text, unfit):
		fix = `leave out white space and : / * ? [ ] \`
	case text[0] == '-' || text[0] == '.':
		fix = "start it with a letter or a digit"
	default:
		return text, nil
	}
	return "", &badValue{text, "a name for a program", fix}
}
