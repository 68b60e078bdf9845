package config

import (
	"errors"
	"path"
	"path/filepath"
	"strings"
)

// An origin is where the relative paths in a value start from.
type origin struct {
	scope *scope
	doc   *document
}

func (s *scope) origin(v value) origin   { return origin{s, v.doc} }
func (t table) origin(key string) origin { return t.scope.origin(t.get(key)) }

// split returns the folder that text is relative to, and the rest.
func (o origin) split(text string) (dir, rest string, err error) {
	switch {
	case text == "":
		return "", "", errors.New("the path is empty")
	case filepath.IsAbs(text):
		return "/", text, nil
	case text[0] != '~':
		return o.doc.dir, text, nil
	}
	if home, _ := o.scope.lookup("HOME"); filepath.IsAbs(home) && (text == "~" || text[1] == '/') {
		return home, text[1:], nil
	}
	return "", "", &badValue{text, "a path that tend can resolve", "~/ needs HOME, and ~user is not read; write it in full"}
}

func (o origin) path(text string) (string, error) {
	dir, rest, err := o.split(text)
	return filepath.Join(dir, rest), err
}

func (o origin) glob(text string) (string, error) {
	dir, rest, err := o.split(text)
	if strings.Contains(rest, "**") {
		err = &badValue{text, "a glob that tend reads", "** is not supported; give each level, as in */*.py"}
	}
	for part := range strings.SplitSeq(rest, "/") {
		// Unlike filepath's, this Match checks the whole of a pattern.
		if _, bad := path.Match(part, ""); bad != nil {
			err = &badValue{text, "a glob", `close the [, or escape it with \`}
		}
	}
	return filepath.Join(EscapeGlob(dir), rest), err
}

const globChars = `*?[\`

// EscapeGlob returns the pattern that matches only name.
func EscapeGlob(name string) string {
	var out strings.Builder
	for i := range len(name) {
		if strings.IndexByte(globChars, name[i]) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(name[i])
	}
	return out.String()
}
