package config

import (
	"errors"
	"strings"
)

// An envLine is one KEY=value of an env file, or what is wrong with it.
type envLine struct {
	number      int
	name, value string
	expands     bool
	err         error // quotes nothing: any part of a bad line may be a secret
}

func parseEnvFile(text string) []envLine {
	var lines []envLine
	for number := 1; text != ""; {
		start := text
		text = strings.TrimLeft(text, " \t")
		if text != "" && text[0] != '#' && text[0] != '\n' {
			line := envLine{number: number}
			text, line.err = line.parse(text)
			lines = append(lines, line)
		}
		_, text, _ = strings.Cut(text, "\n")
		number += strings.Count(start[:len(start)-len(text)], "\n")
	}
	return lines
}

// parse reads an assignment, and returns the text from somewhere on its last line.
func (e *envLine) parse(text string) (string, error) {
	isNameChar := func(r rune) bool { return isWordChar(r) || r == '.' || r == '-' }
	name, rest := cutWhile(text, isNameChar)
	if next := strings.TrimLeft(rest, " \t"); name == "export" && !strings.HasPrefix(next, "=") {
		name, rest = cutWhile(next, isNameChar)
	}
	rest, ok := strings.CutPrefix(strings.TrimLeft(rest, " \t"), "=")
	if !ok || name == "" {
		return rest, errors.New("expected KEY=value; a value of several lines needs quotes")
	}
	e.name = name

	quoted := strings.TrimLeft(rest, " \t")
	if quoted == "" || quoted[0] != '"' && quoted[0] != '\'' {
		e.value = uncommented(rest)
		e.expands = strings.Contains(e.value, "${")
		return rest, nil
	}
	if quoted[0] == '\'' {
		e.value, rest, ok = strings.Cut(quoted[1:], "'")
	} else {
		e.value, rest, ok = cutDoubleQuoted(quoted[1:])
		e.expands = strings.Contains(e.value, "${")
	}
	if !ok {
		return "", errors.New("the value has no closing quote")
	}
	if uncommented(rest) != "" {
		return rest, errors.New("there is more after the closing quote: quote the whole value")
	}
	return rest, nil
}

// uncommented returns the first line of text, trimmed, up to a # that follows
// white space.
func uncommented(text string) string {
	for _, end := range []string{"\n", " #", "\t#"} {
		text, _, _ = strings.Cut(text, end)
	}
	return strings.Trim(text, " \t")
}

// cutDoubleQuoted reads up to the closing quote. An unknown escape keeps its
// backslash, as in a shell.
func cutDoubleQuoted(text string) (value, rest string, closed bool) {
	const escapes, meanings = `nrt"\$`, "\n\r\t\"\\$"
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '"':
			return out.String(), text[i+1:], true
		case strings.HasPrefix(text[i:], `\${`):
			c = '$' // makes it $${
		case c == '\\' && i+1 < len(text):
			if k := strings.IndexByte(escapes, text[i+1]); k >= 0 {
				c = meanings[k]
				i++
			}
		}
		out.WriteByte(c)
	}
	return "", "", false
}

// An envFile is read once, however many programs name it.
type envFile struct {
	path    string
	lines   []envLine
	entries []Secret // the result, if no line expands
	expands bool
	err     error // why it can't be read
}

func (l *loader) envFile(path string) *envFile {
	if f := l.envFiles[path]; f != nil {
		return f
	}
	f := &envFile{path: path}
	l.envFiles[path] = f
	l.watch(EscapeGlob(path))
	var text string
	text, f.err = l.readFile(path)
	for _, line := range parseEnvFile(text) {
		if line.err != nil {
			l.report(Problem{File: path, Line: line.number, Message: line.err.Error()})
			continue
		}
		f.lines = append(f.lines, line)
		f.entries = append(f.entries, Secret(line.name+"="+line.value))
		f.expands = f.expands || line.expands
	}
	f.entries = sortEnv(f.entries)
	return f
}
