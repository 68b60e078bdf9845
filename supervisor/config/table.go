package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A value is something written in a document, or its absence.
type value struct {
	data any // as the decoder gives it; nil if absent
	doc  *document
	at   *spot

	prefix, key string // "log." and "file"
	layer       int    // 0 if the program's own, and higher if from [defaults]
}

func (v value) given() bool { return v.data != nil }
func (v value) own() bool   { return v.given() && v.layer == 0 }

func (v value) fields() (map[string]any, bool) {
	fields, ok := v.data.(map[string]any)
	return fields, ok
}

// field returns the value of a key, if v is a table that has it.
func (v value) field(prefix, key string) value {
	fields, _ := v.fields()
	data := fields[key]
	if data == nil {
		return value{}
	}
	return value{data, v.doc, v.doc.key(v.at, key), prefix, key, v.layer}
}

// items returns the items of an array. Anything else is a list of one.
func (v value) items() []value {
	switch data := v.data.(type) {
	case nil:
		return nil
	case []any:
		return itemsOf(v, data)
	case []map[string]any:
		return itemsOf(v, data)
	}
	return []value{v}
}

func itemsOf[T any](array value, data []T) []value {
	items := make([]value, len(data))
	for i := range items {
		items[i] = array
		items[i].data, items[i].at = data[i], array.at.item(i)
	}
	return items
}

// written returns a single value as text, with its variables unexpanded.
func (v value) written() (string, error) {
	switch data := v.data.(type) {
	case string:
		if strings.Contains(data, "\x00") {
			return "", errors.New("a value can't hold a NUL character")
		}
		return data, nil
	case bool, int64, float64, time.Time:
		return strings.ReplaceAll(v.at.bare, "_", ""), nil
	case map[string]any:
		return "", errors.New("expected a single value, not a table")
	}
	return "", errors.New("expected a single value, not a list")
}

// verbatim is like written, for text that a program will get. To TOML, 3.10 is
// 3.1 and 0x10 is 16: rather than pick a meaning, it asks for quotes.
func (v value) verbatim() (string, error) {
	meant := ""
	switch data := v.data.(type) {
	case int64:
		meant = strconv.FormatInt(data, 10)
	case float64:
		meant = strconv.FormatFloat(data, 'f', -1, 64)
	case time.Time:
	default:
		return v.written()
	}
	if meant != v.at.bare {
		return "", errors.New("TOML reads this as a number or a date, so it would not arrive as typed: quote it")
	}
	return meant, nil
}

// A table is a program, or a table within one, laid over its defaults.
type table struct {
	*scope
	prefix string
	layers []value // the nearest first
}

// get returns a key's value from the nearest layer that has it.
func (t table) get(key string) value {
	for _, layer := range t.layers {
		if v := layer.field(t.prefix, key); v.given() {
			return v
		}
	}
	return value{}
}

// pick returns the one of keys that the nearest layer has, for keys that
// exclude each other.
func (t table) pick(keys ...string) (picked value) {
	for _, key := range keys {
		switch v := t.get(key); {
		case !v.given():
		case !picked.given() || v.layer < picked.layer:
			picked = v
		case v.layer == picked.layer:
			t.failf(v, "can't be combined with %s: keep one", picked.key)
		}
	}
	return picked
}

// sub returns the tables under key, merged, and the nearest value there that is
// not a table.
func (t table) sub(key string, known []string) (sub table, other value) {
	sub.scope = t.scope
	for _, layer := range t.layers {
		v := layer.field(t.prefix, key)
		if _, ok := v.fields(); ok {
			sub.prefix, sub.layers = key+".", append(sub.layers, v)
			t.checkKeys(v, sub.prefix, known)
		} else if !other.given() {
			other = v
		}
	}
	return sub, other
}

// above reports whether t has a layer nearer than v, which may be absent.
func (t table) above(v value) bool {
	return len(t.layers) > 0 && (!v.given() || t.layers[0].layer < v.layer)
}

// table is like sub, for a key that can only hold a table.
func (t table) table(key string, known []string, example string) table {
	sub, other := t.sub(key, known)
	if other.given() {
		t.failf(other, "expected a table, as in %s = { %s }", key, example)
	}
	return sub
}

// checkKeys reports the keys of v that aren't known. With known nil, all are.
func (s *scope) checkKeys(v value, prefix string, known []string) {
	fields, _ := v.fields()
	var unknown []string
	for key := range fields {
		if known != nil && !slices.Contains(known, key) {
			unknown = append(unknown, key)
		}
	}
	slices.Sort(unknown)
	for _, key := range unknown[:min(len(unknown), maxProblems)] {
		s.problem(v.field(prefix, key), fmt.Sprintf("unknown key %.80q%s", prefix+key, keyHint(prefix, key, known)))
	}
}

// problem reports what is wrong at v, in the program being read.
func (s *scope) problem(v value, message string) {
	s.report(Problem{v.doc.path, int(v.at.line), s.program, message})
}

// failf is like problem, and names v's key.
func (s *scope) failf(v value, format string, args ...any) {
	key := strings.Trim(strconv.Quote(v.prefix+v.key), `"`)
	s.problem(v, key+": "+fmt.Sprintf(format, args...))
}

// read expands and parses a single value, or reports why it can't.
func (s *scope) read[T any](v value, parse parser[T]) (result T, ok bool) {
	written, err := v.written()
	text := ""
	if err == nil {
		text, err = s.expand(written, s.lookup)
	}
	if err == nil {
		result, err = parse(text)
	}
	if bad, ok := errors.AsType[*badValue](err); ok {
		bad.text = written
		if strings.Contains(written, "@") && strings.Contains(written, "://") {
			bad.text = Secret(written).String() // a URL with a password, under the wrong key
		}
	}
	if err != nil {
		s.failf(v, "%v", err)
	}
	return result, err == nil
}

// set stores a key's value in field, and reports whether it had a valid one.
func (t table) set[T any](key string, field *T, parse parser[T]) bool {
	v := t.get(key)
	if !v.given() {
		return false
	}
	result, ok := t.read(v, parse)
	if ok {
		*field = result
	}
	return ok
}

// setList is like set, for a list. It leaves out repeats, and items that are
// empty, such as "${EXTRA:-}".
func (t table) setList[T comparable](key string, field *[]T, parse parser[T]) {
	v := t.get(key)
	if !v.given() {
		return
	}
	*field = nil
	seen := map[T]bool{}
	for _, item := range v.items() {
		if p, ok := t.read(item, pointer(parse)); ok && p != nil && !seen[*p] {
			seen[*p] = true
			*field = append(*field, *p)
		}
	}
}
