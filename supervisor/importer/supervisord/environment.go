package supervisord

import (
	"fmt"
	"slices"

	"tend/supervisor/importer/draft"
)

// environment is the value of an environment key.
type environment struct {
	names  []string
	values map[string]text
	uses   map[string]bool // the variables in its values, but for each one's own name
	cut    bool            // supervisord drops a part of it without a word
}

// parseEnvironment reads A=b,C="d,e". Its errors never show a value.
func parseEnvironment(t text) (environment, error) {
	env := environment{values: map[string]text{}, uses: map[string]bool{}}
	tokens, commented, err := tokenize(t)
	if err != nil {
		return env, err
	}
	env.cut = commented
	for i := 0; i < len(tokens); i += 4 {
		name := tokens[i].String()
		if i+2 >= len(tokens) || tokens[i+1].String() != "=" || !draft.Only(name, "_"+wordMarks) {
			return env, fmt.Errorf(`pair %d or the one before it is not NAME=value; write A="b",C="d", with the quotes`, i/4+1)
		}
		if _, repeated := env.values[name]; !repeated {
			env.names = append(env.names, name)
		}
		value := tokens[i+2]
		for len(value) > 0 && value[0].in(`'"`) {
			value = value[1:]
		}
		for len(value) > 0 && value[len(value)-1].in(`'"`) {
			value = value[:len(value)-1]
		}
		env.values[name] = value
		for _, s := range value {
			if s.variable != "" && s.variable != name {
				env.uses[s.variable] = true
			}
		}
		// Any token at all is taken for the comma.
		env.cut = env.cut || i+3 < len(tokens) && tokens[i+3].String() != ","
	}
	return env, nil
}

const wordMarks = "/.+-():"

// tokenize splits as Python's shlex does outside POSIX mode: a token is a
// word, a quoted string with its quotes, or any other single character.
func tokenize(t text) (tokens []text, commented bool, err error) {
	var word text
	for i := 0; i < len(t); i++ {
		s := t[i]
		switch {
		case s.in("#"):
			commented = true
			for i < len(t) && !t[i].in("\n") {
				i++
			}
			continue
		case s.variable != "" || draft.Only(string(s.char), "_"+wordMarks) || word != nil && s.in(`'"`):
			word = append(word, s)
			continue
		case word != nil:
			tokens, word = append(tokens, word), nil
		}
		if s.in(`'"`) {
			n := t[i+1:].index(string(s.char))
			if n < 0 {
				return nil, false, errOpenQuote
			}
			tokens = append(tokens, t[i:i+n+2])
			i += n + 1
		} else if !s.in(blanks) {
			tokens = append(tokens, t[i:i+1])
		}
	}
	if word != nil {
		tokens = append(tokens, word)
	}
	return tokens, commented, nil
}

// readEnvironment must come before the other keys, whose variables depend on it.
func (r *reader) readEnvironment() {
	t, _ := r.text("environment")
	env, err := parseEnvironment(t)
	if err != nil {
		r.fail("environment", err)
	} else if env.cut {
		r.note("environment", "supervisord drops part of environment, at an unquoted space, # or other mark, and so does this")
	}
	r.own = env
}

func (r *reader) setEnvironment() {
	for _, name := range r.own.names {
		if name == "USER" && !r.own.changes(name) && r.userIs(name) {
			continue // user sets it
		}
		r.table.Set(draft.EnvKey(name), r.unshadow("environment", name, r.own.values[name]).value())
		if r.global.uses[name] && r.own.changes(name) {
			r.note("environment", "env in [defaults] now takes %s from this program's env, not from the supervisor's", name)
		}
	}
}

// changes reports whether a variable is given a value other than the one it had.
func (e environment) changes(name string) bool {
	value, set := e.values[name]
	return set && !slices.Equal(value, variable(name))
}

func (r *reader) userIs(name string) bool { return r.sec.raw("user") == "%(ENV_"+name+")s" }

// envVariable returns what stands for %(ENV_name)s in a key.
func (r *reader) envVariable(key, name string) text {
	value, known := r.own.values[name]
	if !known {
		value, known = r.global.values[name]
	}
	if known && key == "command" && value.index(`'"\`) >= 0 {
		return value // tend does not look for quotes in a variable's value
	}
	setByUser := name == "HOME" || name == "USER" || name == "LOGNAME"
	if setByUser && !known && r.sec.raw("user") != "" && !r.userIs("USER") && key != "user" {
		r.note(key, "${%s} is now that of the program's user, not of the supervisor", name)
	}
	return variable(name)
}

// unshadow is for a value that supervisord expands without the section's own
// environment, which tend always sees, except that an entry does not see itself.
func (r *reader) unshadow(key, entry string, t text) text {
	var out text
	for _, s := range t {
		if s.variable != entry && r.own.changes(s.variable) {
			if value, known := r.global.values[s.variable]; known && value.constant() {
				out = append(out, value...)
				continue
			}
			r.note(key, "%s now takes %s from the program's env, not from the supervisor's", key, s.variable)
		}
		out = append(out, s)
	}
	return out
}
