package supervisord

import (
	"fmt"

	"tend/supervisor/importer/draft"
)

// environment is the value of an environment key.
type environment struct {
	names  []string
	values map[string]text
	cut    bool // supervisord drops a part of it without a word
}

// parseEnvironment reads A=b,C="d,e". Its errors never show a value.
func parseEnvironment(t text) (environment, error) {
	env := environment{values: map[string]text{}}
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

// environment reads the section's environment key.
func (r *reader) environment() environment {
	t, ok := r.text("environment")
	if !ok {
		return environment{}
	}
	env, err := parseEnvironment(t)
	if err != nil {
		r.fail("environment", err)
	}
	return env
}

func (r *reader) setEnvironment(env environment) {
	if env.cut {
		r.note("environment", "supervisord drops part of environment, at an unquoted space, # or other mark, and so does this")
	}
	for _, name := range env.names {
		r.table.Set(draft.EnvKey(name), env.values[name].value())
	}
}
