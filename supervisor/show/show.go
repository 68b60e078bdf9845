// Package show words things for a terminal.
package show

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/sys/unix"
)

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool {
	_, err := unix.IoctlGetTermios(int(f.Fd()), unix.TCGETS)
	return err == nil
}

// WantsColor reports whether what is written to f should be coloured.
func WantsColor(f *os.File) bool {
	return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && IsTerminal(f)
}

// Span words a length of time in at most two units: "45s", "3m20s", "2d4h".
func Span(d time.Duration) string {
	s := int(max(d, 0).Seconds())
	switch {
	case s < 60:
		return fmt.Sprint(s, "s")
	case s < 3600:
		return fmt.Sprintf("%dm%ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh%dm", s/3600, s/60%60)
	}
	return fmt.Sprintf("%dd%dh", s/86400, s/3600%24)
}

// longestLine is where Line cuts, in characters.
const longestLine = 500

// Line makes a program's text fit to show inside a layout: one line, of a
// bounded length, that gives the terminal no orders.
func Line(text string) string {
	var line strings.Builder
	length, inSequence := 0, false
	for i, r := range text {
		switch {
		case r == '\x1b' && strings.HasPrefix(text[i+1:], "["):
			inSequence = true // colours, most often
		case inSequence:
			inSequence = r == '[' || r < '@'
		case length == longestLine:
			return line.String() + "…"
		case unicode.IsControl(r):
			line.WriteByte(' ')
			length++
		default:
			line.WriteRune(r)
			length++
		}
	}
	return line.String()
}

// assignment matches a shell word NAME=value, bare or quoted as a whole.
var assignment = sync.OnceValue(func() *regexp.Regexp {
	const name, single, double = `([A-Za-z_]\w*)=`, `[^']*'`, `(?:\\.|[^"\\])*"`
	const rest = `(?:'` + single + `|"` + double + `|\\.|[^\s;&|)'"\\])*`
	return regexp.MustCompile(`(?s)(^|[\s;&|(])(?:` + name + `|'` + name + single + `|"` + name + double + `)` + rest)
})

// Command returns a command's text without the values of its NAME=value words,
// which are environment as a rule.
func Command(text string) string { return assignment().ReplaceAllString(text, "$1$2$3$4=…") }

// List joins the first few of names, and counts the rest.
func List(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
