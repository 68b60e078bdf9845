package draft

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Value is a value as it is written in TOML.
type Value string

// Int returns n as a TOML integer.
func Int(n int) Value { return Value(strconv.Itoa(n)) }

// Bool returns b as a TOML boolean.
func Bool(b bool) Value { return Value(strconv.FormatBool(b)) }

// String returns s in the quotes that need the fewest escapes. tend expands
// the variables in it: see [Escape].
func String(s string) Value {
	if strings.ContainsAny(s, `"\`) && !strings.ContainsFunc(s, unicode.IsControl) {
		if !strings.Contains(s, "'") {
			return Value("'" + s + "'")
		}
		if !strings.Contains(s, "'''") && s[0] != '\'' && s[len(s)-1] != '\'' {
			return Value("'''" + s + "'''")
		}
	}
	var b strings.Builder
	for _, r := range s {
		if i := strings.IndexRune("\"\\\n\t", r); i >= 0 {
			b.WriteString(`\` + `"\nt`[i:i+1])
		} else if unicode.IsControl(r) {
			fmt.Fprintf(&b, `\u%04X`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return Value(`"` + b.String() + `"`)
}

// Escape keeps tend from finding variables in a value other than a command.
func Escape(s string) string { return strings.ReplaceAll(s, "${", "$${") }

// List returns a TOML array.
func List(items []Value) Value {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = string(item)
	}
	return Value("[" + strings.Join(parts, ", ") + "]")
}

// Strings returns a TOML array of strings.
func Strings(items ...string) Value {
	values := make([]Value, len(items))
	for i, item := range items {
		values[i] = String(item)
	}
	return List(values)
}

// EnvKey returns the key that sets an environment variable.
func EnvKey(name string) string {
	if Only(name, "_-") {
		return "env." + name
	}
	return "env." + string(String(name))
}

// Only reports whether s is made of ASCII letters, digits and the given marks,
// and is not empty.
func Only(s, marks string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		alnum := r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
		return !alnum && !strings.ContainsRune(marks, r)
	})
}

// Plain reports whether a shell takes word as it stands.
func Plain(word string) bool { return Only(word, "_-+=:,./@%") }

// ShellQuote returns word as one word of a shell command.
func ShellQuote(word string) string {
	switch {
	case Plain(word):
		return word
	case strings.Contains(word, "'") && !strings.ContainsAny(word, "\"\\$`"):
		return `"` + word + `"`
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
