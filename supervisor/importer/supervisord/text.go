package supervisord

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tend/supervisor/importer/draft"
)

// text is a value in which variables are still variables. supervisord expands
// first and parses afterwards; tend expands at run time, so the parsing has to
// work around them.
type text []symbol

// symbol is a character, or else a variable.
type symbol struct {
	char     rune
	variable string // what goes between "${" and "}"
	quoted   bool   // in a command: the variable's value stays one word
}

func literal(s string) text {
	t := make(text, 0, len(s))
	for _, r := range s {
		t = append(t, symbol{char: r})
	}
	return t
}

func variable(name string) text { return text{{variable: name}} }

func (s symbol) in(chars string) bool { return s.variable == "" && strings.ContainsRune(chars, s.char) }

func (t text) index(chars string) int {
	return slices.IndexFunc(t, func(s symbol) bool { return s.in(chars) })
}

// constant reports whether t has no variable.
func (t text) constant() bool {
	return !slices.ContainsFunc(t, func(s symbol) bool { return s.variable != "" })
}

// spell writes the variables as ${NAME}, and the runs between them through escape.
func (t text) spell(escape func(run string, beforeVariable bool) string) string {
	var all, run strings.Builder
	for _, s := range t {
		if s.variable == "" {
			run.WriteRune(s.char)
			continue
		}
		all.WriteString(escape(run.String(), true) + "${" + s.variable + "}")
		run.Reset()
	}
	return all.String() + escape(run.String(), false)
}

func (t text) String() string {
	return t.spell(func(run string, _ bool) string { return run })
}

// value returns t for any key but a command.
func (t text) value() draft.Value {
	return draft.String(t.spell(func(run string, beforeVariable bool) string {
		run = draft.Escape(run)
		if rest := strings.TrimRight(run, "$"); beforeVariable {
			// A dollar sign right before a variable would escape it.
			return rest + strings.Repeat("${TEND_DOLLAR:-$}", len(run)-len(rest))
		}
		return run
	}))
}

// format is one %(name)02d of Python's % operator.
type format struct {
	name string
	spec string // flags, width and precision
	verb rune
}

// expand replaces each %(name)s by what lookup gives, and %% by %.
func expand(t text, lookup func(format) (text, error)) (text, error) {
	var out text
	for {
		i := t.index("%")
		if i < 0 {
			return append(out, t...), nil
		}
		out, t = append(out, t[:i]...), t[i+1:]
		if len(t) > 0 && t[0].in("%") {
			out, t = append(out, t[0]), t[1:]
			continue
		}
		f, rest, err := cutFormat(t)
		if err != nil {
			return nil, err
		}
		value, err := lookup(f)
		if err != nil {
			return nil, err
		}
		out, t = append(out, value...), rest
	}
}

// cutFormat reads what follows a percent sign.
func cutFormat(t text) (f format, rest text, err error) {
	end := t.index(")")
	if end < 0 || !t[0].in("(") {
		return f, nil, errors.New("a % must begin %(name)s; write %% for a percent sign")
	}
	f.name, t = t[1:end].String(), t[end+1:]
	end = slices.IndexFunc(t, func(s symbol) bool { return !s.in("0123456789.-+ #") })
	if end < 0 || end > len("-099.99") || !t[end].in("sdiuxXo") {
		return f, nil, fmt.Errorf("%%(%s) must be followed by s, or by d for a number", f.name)
	}
	f.spec, f.verb = t[:end].String(), t[end].char
	return f, t[end+1:], nil
}

func (f format) ofString(s string) (text, error) {
	if f.verb != 's' {
		return nil, fmt.Errorf("%s is not a number; write %%(%[1]s)s", f.name)
	}
	// Python pads text with spaces even under the 0 flag.
	return literal(fmt.Sprintf("%"+strings.TrimLeft(f.spec, "0")+"s", s)), nil
}

func (f format) ofNumber(n int) (text, error) {
	switch f.verb {
	case 's':
		return f.ofString(fmt.Sprint(n))
	case 'i', 'u':
		f.verb = 'd'
	}
	return literal(fmt.Sprintf("%"+f.spec+string(f.verb), n)), nil
}
