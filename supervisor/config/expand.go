package config

import (
	"errors"
	"fmt"
	"strings"
)

// A lookup returns a variable's value, and whether it is set.
type lookup func(name string) (string, bool)

var errBadVariable = errors.New("write a variable as ${NAME} or ${NAME:-default}, and a literal ${ as $${")

// expand replaces ${NAME} and ${NAME:-default} in text. What a variable holds
// is never expanded again.
func (l *loader) expand(text string, get lookup) (string, error) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	if l.depth++; l.depth > maxDepth {
		l.depth--
		return "", fmt.Errorf("variables are nested more than %d deep", maxDepth)
	}
	defer func() { l.depth-- }()

	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		out.WriteString(before)
		switch {
		case !found:
			return out.String(), nil
		case strings.HasSuffix(before, "$"):
			out.WriteByte('{')
			text = after
			continue
		}
		end := closingBrace(after)
		if end < 0 {
			return "", errBadVariable
		}
		value, err := l.variable(after[:end], get)
		if err == nil {
			err = l.spend(out.Len(), value)
		}
		if err != nil {
			return "", err
		}
		out.WriteString(value)
		text = after[end+1:]
	}
}

// spend accounts for adding a variable's value to text of some length. Without
// a bound, a few lines that each double the last would use up all memory.
func (l *loader) spend(length int, value string) error {
	if length+len(value) > maxValue {
		return fmt.Errorf("expands to more than %v, which Linux can't pass to a program", Size(maxValue))
	}
	if l.expanded += len(value); l.expanded > maxExpanded {
		return fmt.Errorf("the config's variables expand to more than %v in all", Size(maxExpanded))
	}
	return nil
}

// variable returns the value of what stands between ${ and }.
func (l *loader) variable(inside string, get lookup) (string, error) {
	name, fallback, hasFallback := strings.Cut(inside, ":-")
	if !isVariable(name) {
		return "", errBadVariable
	}
	switch value, ok := get(name); {
	case hasFallback && value == "":
		return l.expand(fallback, get)
	case ok:
		return value, nil
	case setAtRunTime(name):
		return "", fmt.Errorf("${%s} has a value only when the program runs: use it in a command", name)
	}
	return "", fmt.Errorf("${%s} is not set: set it, or give a default with ${%[1]s:-default}", name)
}

// closingBrace returns the index of the } that ends a variable, or -1.
func closingBrace(text string) int {
	open := 1
	for i := range len(text) {
		switch text[i] {
		case '{':
			open++
		case '}':
			if open--; open == 0 {
				return i
			}
		}
	}
	return -1
}

func isVariable(name string) bool {
	return name != "" && (name[0] < '0' || name[0] > '9') && strings.TrimLeftFunc(name, isWordChar) == ""
}

func isWordChar(r rune) bool {
	return r == '_' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
}
