package config

import (
	"fmt"
	"strconv"
	"strings"
)

// Problem is one thing wrong with a config. It never holds the value of a
// variable, of an env entry or of a URL.
type Problem struct {
	File    string
	Line    int    // zero for the file as a whole
	Program string // empty outside a program
	Message string
}

// String returns the problem on one line, its place first.
func (p Problem) String() string {
	place := p.File
	if p.Line > 0 {
		place += ":" + strconv.Itoa(p.Line)
	}
	if p.Program != "" {
		return fmt.Sprintf("%s: program %q: %s", place, p.Program, p.Message)
	}
	return place + ": " + p.Message
}

// Problems is the error that Load returns: all that is wrong, by file and line.
type Problems []Problem

// Error returns one problem a line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// A badValue is text that doesn't parse. The text is kept apart so that a
// Problem can show it as written, not as its variables expanded.
type badValue struct{ text, kind, fix string }

func (e *badValue) Error() string {
	return fmt.Sprintf("%.80q is not %s: %s", e.text, e.kind, e.fix)
}

// DidYouMean suggests the closest of known, if any is close, in words to put
// at the end of a message.
func DidYouMean(word string, known []string) string {
	word = strings.ToLower(word)
	best, limit := "", min(len(word)/3+1, 3)
	for _, k := range known {
		if max(len(k)-len(word), len(word)-len(k)) > limit {
			continue
		}
		if d := editDistance(word, strings.ToLower(k)); d <= limit {
			best, limit = k, d-1
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", best)
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// oneOf lists words as "a, b or c".
func oneOf(words []string) string {
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
