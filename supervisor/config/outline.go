package config

import (
	"fmt"
	"strconv"
	"strings"
)

// An outline says where each key of a TOML text is, which the decoder doesn't
// tell. Making it also bounds the text's shape: on deep nesting the decoder
// overflows its stack, and on long keys it takes quadratic time.
type outline struct {
	root     *spot
	keys     map[edge]*spot
	repeated *spot // the first key that is assigned when it already exists
}

// A spot is the place of a key, or of an item in an array.
type spot struct {
	line         int32
	depth, width int16   // of the path that leads here
	bare         string  // a number, switch or date, as typed
	items        []*spot // of an array
}

type edge struct {
	table *spot
	key   string
}

// key returns the spot of a key in a table, or failing that the table's.
func (o *outline) key(table *spot, key string) *spot {
	if at := o.keys[edge{table, key}]; at != nil {
		return at
	}
	return table
}

// item returns the spot of an item in an array, or failing that the array's.
func (array *spot) item(i int) *spot {
	if i < len(array.items) {
		return array.items[i]
	}
	return array
}

// scanOutline leaves bad syntax to the decoder. It fails only at a limit, and
// then also returns the line.
func scanOutline(text string) (*outline, int, error) {
	s := scanner{rest: text, line: 1}
	s.root, s.keys = &spot{}, make(map[edge]*spot, min(strings.Count(text, "="), maxValues/10))
	for table := s.root; s.skip(); {
		if s.take("[") {
			table = s.header()
		} else {
			s.pair(table)
		}
	}
	return &s.outline, int(s.line), s.err
}

type scanner struct {
	outline
	rest  string
	line  int32
	spots int
	err   error
}

// skip passes white space and comments, and reports whether any text is left.
func (s *scanner) skip() bool {
	for s.rest != "" {
		switch s.rest[0] {
		case ' ', '\t', '\r', '\n':
			s.advance(1)
		case '#':
			s.until("\n")
		default:
			return true
		}
	}
	return false
}

func (s *scanner) advance(n int) string {
	text := s.rest[:n]
	s.rest = s.rest[n:]
	s.line += int32(strings.Count(text, "\n"))
	return text
}

func (s *scanner) take(token string) (ok bool) {
	s.rest, ok = strings.CutPrefix(s.rest, token)
	return ok
}

// until passes one byte, so that the scan always moves on, and then all up to
// the next of stops.
func (s *scanner) until(stops string) string {
	if n := strings.IndexAny(s.rest[1:], stops); n >= 0 {
		return s.advance(n + 1)
	}
	return s.advance(len(s.rest))
}

func (s *scanner) newSpot(parent *spot, key string) *spot {
	width := int(parent.width) + len(key)
	switch s.spots++; {
	case s.err != nil:
	case parent.depth >= maxDepth:
		s.err = fmt.Errorf("nested more than %d deep: look for a missing ] or }", maxDepth)
	case width > maxKey:
		s.err = fmt.Errorf("a key is longer than %d bytes: look for a missing quote", maxKey)
	case s.spots > maxValues:
		s.err = fmt.Errorf("more than %d values: is this a config?", maxValues)
	}
	if s.err != nil {
		s.rest = ""
	}
	return &spot{line: s.line, depth: parent.depth + 1, width: int16(width)}
}

func (s *scanner) newItem(array *spot) *spot {
	at := s.newSpot(array, "")
	array.items = append(array.items, at)
	return at
}

// header reads the rest of a [table] or [[table]] line.
func (s *scanner) header() *spot {
	array := s.take("[")
	at, _ := s.path(s.root)
	s.take("]")
	if array {
		s.take("]")
		return s.newItem(at)
	}
	return at
}

func (s *scanner) pair(table *spot) {
	at, known := s.path(table)
	if !s.take("=") {
		return
	}
	if known && s.repeated == nil {
		s.repeated = &spot{line: s.line}
	}
	s.value(at)
}

// path reads a dotted key, and reports whether it had been seen before.
func (s *scanner) path(at *spot) (_ *spot, known bool) {
	for s.skip() {
		if n := len(at.items); n > 0 {
			at = at.items[n-1]
		}
		e := edge{at, s.name()}
		if at, known = s.keys[e]; !known {
			at = s.newSpot(e.table, e.key)
			s.keys[e] = at
		}
		if !s.skip() || !s.take(".") {
			break
		}
	}
	return at, known
}

func (s *scanner) name() string {
	switch s.rest[0] {
	case '\'':
		return strings.Trim(s.quoted(), "'")
	case '"':
		text := s.quoted()
		if name, err := strconv.Unquote(text); err == nil {
			return name
		}
		return text
	}
	return s.until(" \t\n.=]#")
}

func (s *scanner) value(at *spot) {
	switch {
	case !s.skip():
	case s.rest[0] == '"' || s.rest[0] == '\'':
		s.quoted()
	case s.take("["):
		for s.skip() && !s.take("]") {
			if !s.take(",") {
				s.value(s.newItem(at))
			}
		}
	case s.take("{"):
		for s.skip() && !s.take("}") {
			if !s.take(",") {
				s.pair(at)
			}
		}
	default:
		at.bare = strings.TrimSpace(s.until(",]}#\n"))
	}
}

// quoted passes a string of any of the four kinds, and returns it with its quotes.
func (s *scanner) quoted() string {
	text, quote := s.rest, s.rest[:1]
	if len(text) >= 3 && text[1] == text[0] && text[2] == text[0] {
		quote = text[:3]
	}
	for i := len(quote); i < len(text); i++ {
		switch {
		case text[i] == '\\' && quote[0] == '"':
			i++
		case text[i] == '\n' && len(quote) == 1:
			return s.advance(i)
		case text[i] != quote[0]:
		case len(quote) == 1:
			return s.advance(i + 1)
		case strings.HasPrefix(text[i:], quote): // its text may end in quotes too
			return s.advance(len(text) - len(strings.TrimLeft(text[i:], quote[:1])))
		}
	}
	return s.advance(len(text))
}
