package config

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"
)

// A document is one TOML file.
type document struct {
	path, dir string
	*outline
}

// decode returns the top-level table of a file. It decodes into plain maps,
// since with structs the decoder ignores case and stops at the first error.
func (l *loader) decode(path, text string) (value, bool) {
	outline, line, err := scanOutline(text)
	if err != nil {
		l.report(Problem{File: path, Line: line, Message: err.Error()})
		return value{}, false
	}
	var data any
	// Without the space, the decoder would skip a byte order mark that the scan read.
	if _, err := toml.Decode(" "+text, &data); err != nil {
		bad, _ := errors.AsType[toml.ParseError](err)
		l.report(Problem{File: path, Line: bad.Position.Line, Message: "not valid TOML: " + syntaxHint(bad, text)})
		return value{}, false
	}
	if at := outline.repeated; at != nil { // the decoder lets some pass, and drops one value
		l.report(Problem{File: path, Line: int(at.line), Message: "not valid TOML: " + repeatedKey})
	}
	return value{data: data, doc: &document{path, filepath.Dir(path), outline}, at: outline.root}, true
}

const repeatedKey = "this key is already set: remove one, or add a missing [[program]] line"

// syntaxHint words the decoder's error anew, because that quotes the source,
// secrets and all.
func syntaxHint(bad toml.ParseError, text string) string {
	says := func(phrase string) bool { return strings.Contains(bad.Message, phrase) }
	switch {
	case strings.HasPrefix(bad.Message, "Key '"):
		return repeatedKey
	case says("table name") && (strings.Contains(text, "[program:") || strings.Contains(text, "[supervisord]")):
		return `this looks like a supervisord file, which "tend import" converts`
	case says("table name"), says("table array name"):
		return "a table's header is written like [[program]] or [defaults]"
	case says(`\u00a0`), says(`\u200b`), says(`\u202f`), says(`\u3000`), says(`\ufeff`):
		return "this line has an invisible character, as in text copied from a web page: retype its spaces"
	case says("UTF-"):
		return "save the file as UTF-8"
	case says("control characters"):
		return "remove the control character on this line"
	case says("leading zeroes"):
		return `a number can't start with 0: quote it, as in "022"`
	case says("escape"), says("hexadecimal digits"):
		return `a backslash in "double quotes" starts an escape: double it, or use 'single quotes'`
	case says("cannot contain newlines"), says(`EOF; expected '"`), says(`EOF; expected "'`):
		return "a string has no closing quote"
	case says("array terminator"):
		return "an array lacks a comma, a closing ] or quotes around its text"
	case says("inline table"):
		return "a table lacks a comma, a closing } or quotes around its text"
	case says("unexpected comma"):
		return "there is a comma too many"
	case says("'='"), says("'.'") && says("key"):
		return "expected key = value, or a comment that starts with #"
	case says("top-level item"):
		return `there is more after the value: put all text in quotes, as in "30s", and start comments with #`
	}
	return `expected a value: put text in straight quotes, as in "30s"`
}
