package config

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// words expands the quotes and variables of a simple command. The library's
// expander would split ${A:-"b c"}, and compiles regexps at every start of tend.
type words struct {
	scope      *scope
	fields     []string
	field      strings.Builder
	started    bool // there is a field, though it may be empty
	assigning  bool // nothing is split
	assigned   []Secret
	needsShell bool
	err        error
}

func (w *words) add(text string) {
	w.field.WriteString(text)
	w.started = true
}

func (w *words) endField() {
	if w.started {
		w.fields = append(w.fields, w.field.String())
	}
	w.field.Reset()
	w.started = false
}

// split adds text, starting a new field at white space.
func (w *words) split(text string) {
	for !w.assigning {
		i := strings.IndexAny(text, " \t\n")
		if i < 0 {
			break
		}
		w.split(text[:i])
		w.endField()
		text = text[i+1:]
	}
	if text != "" {
		w.add(text)
	}
}

func (w *words) assign(a *syntax.Assign) {
	w.assigning = true
	w.add(a.Name.Value + "=")
	if a.Value != nil {
		w.parts(a.Value.Parts, false)
	}
	w.assigned = append(w.assigned, Secret(w.field.String()))
	w.field.Reset()
}

func (w *words) parts(parts []syntax.WordPart, quoted bool) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			w.literal(part.Value, quoted)
		case *syntax.SglQuoted:
			w.needsShell = w.needsShell || quoted // in "${A:-'b'}" they are no quotes
			w.add(part.Value)
		case *syntax.DblQuoted:
			w.add("")
			w.parts(part.Parts, true)
		case *syntax.ParamExp:
			w.variable(part, quoted)
		default:
			w.needsShell = true
		}
	}
}

func (w *words) literal(text string, quoted bool) {
	for text != "" {
		plain, rest, escape := strings.Cut(text, `\`)
		if quoted {
			w.add(plain)
		} else {
			w.needsShell = w.needsShell || w.isSpecial(plain)
			w.split(plain)
		}
		if text = rest; !escape {
			break
		}
		switch {
		case rest == "" || rest[0] == '\n' || rest[0] == '}':
			w.needsShell = true // what these mean depends on where they stand
		case quoted && !strings.ContainsAny(rest[:1], "$`\"\\"):
			w.add(`\`)
		default:
			w.add(rest[:1])
			text = rest[1:]
		}
	}
}

// isSpecial reports whether unquoted text may be a glob, braces or a home folder.
func (w *words) isSpecial(text string) bool {
	if w.assigning {
		return strings.Contains(text, "~")
	}
	return strings.ContainsAny(text, "*?[{") || strings.HasPrefix(text, "~")
}

func (w *words) variable(p *syntax.ParamExp, quoted bool) {
	if p.Length || p.Param == nil || !knownAtLoad(p.Param.Value) {
		w.needsShell = true
		return
	}
	text, isSet := w.lookup(p.Param.Value)
	if p.Exp != nil {
		useWord := false
		switch p.Exp.Op {
		case syntax.DefaultUnset:
			useWord = !isSet
		case syntax.DefaultUnsetOrNull:
			useWord = text == ""
		case syntax.AlternateUnset:
			useWord = isSet
		case syntax.AlternateUnsetOrNull:
			useWord = text != ""
		default:
			w.needsShell = true
		}
		if useWord {
			if p.Exp.Word != nil {
				w.parts(p.Exp.Word.Parts, quoted)
			}
			return
		}
	}
	if err := w.scope.spend(w.field.Len(), text); err != nil {
		w.err = err
	} else if quoted {
		w.add(text)
	} else {
		w.split(text)
	}
}

func (w *words) lookup(name string) (string, bool) {
	for _, entry := range slices.Backward(w.assigned) {
		if nameOf(entry) == name {
			return string(entry[len(name)+1:]), true
		}
	}
	return w.scope.lookup(name)
}

// knownAtLoad is false for the variables that a shell or a spawn sets.
func knownAtLoad(name string) bool {
	switch name {
	case "IFS", "LINENO", "OPTIND", "PPID", "RANDOM":
		return false
	}
	return isVariable(name) && !setAtRunTime(name)
}
