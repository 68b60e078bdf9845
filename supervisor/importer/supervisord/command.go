package supervisord

import (
	"errors"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"tend/supervisor/importer/draft"
)

const blanks = " \t\r\n"

var errOpenQuote = errors.New("a quote is not closed; note that ; or # after a space starts a comment, even in quotes")

// splitCommand splits as Python's shlex.split does: quotes and backslashes
// count, and nothing else of a shell's syntax.
func splitCommand(t text) ([]text, error) {
	var words []text
	var word text // nil between words
	var quote rune
	for i := 0; i < len(t); i++ {
		s := t[i]
		if quote == 0 && s.in(blanks) {
			if word != nil {
				words, word = append(words, word), nil
			}
			continue
		}
		if word == nil {
			word = text{}
		}
		switch {
		case quote == 0 && s.in(`'"`):
			quote = s.char
			continue
		case quote != 0 && s.char == quote:
			quote = 0
			continue
		case s.in(`\`) && i+1 == len(t):
			return nil, errors.New("it ends with a backslash; remove that")
		case s.in(`\`) && (quote == 0 || quote == '"' && t[i+1].in(`"\`)):
			i++
			s = t[i]
		}
		s.quoted = quote != 0
		word = append(word, s)
	}
	if word != nil {
		words = append(words, word)
	}
	if quote != 0 {
		return nil, errOpenQuote
	} else if len(words) == 0 {
		return nil, errors.New("it is empty")
	}
	return words, nil
}

// commandValue returns a command that gives exactly these arguments: a string
// where that reads well or a variable needs it, and otherwise an array.
func commandValue(words []text) draft.Value {
	args := make([]string, len(words))
	plain, constant := true, true
	for i, word := range words {
		args[i] = word.String()
		plain = plain && draft.Plain(args[i])
		constant = constant && word.constant()
	}
	special := meansMoreToShell(args[0])
	switch {
	case constant && (special || !plain):
		return draft.Strings(args...)
	case special:
		return draft.String("exec " + shellWords(words))
	}
	return draft.String(shellWords(words))
}

// meansMoreToShell reports whether a shell would not look the first word up on PATH.
func meansMoreToShell(word string) bool {
	const builtins = ". : [ alias bg break cd command continue echo eval exec exit export false fg getopts hash jobs kill " +
		"local printf pwd read readonly return set shift source test times trap true type ulimit umask unalias unset wait"
	return strings.Contains(word, "=") || syntax.IsKeyword(word) || slices.Contains(strings.Fields(builtins), word)
}

func shellWords(words []text) string {
	parts := make([]string, len(words))
	for i, word := range words {
		parts[i] = shellWord(word)
	}
	return strings.Join(parts, " ")
}

// shellWord leaves unquoted the variables that were, so that one may still
// become several arguments.
func shellWord(word text) string {
	var b strings.Builder
	for {
		i := slices.IndexFunc(word, func(s symbol) bool { return s.variable != "" && !s.quoted })
		if i < 0 {
			break
		}
		if i > 0 {
			b.WriteString(quoteRun(word[:i]))
		}
		b.WriteString(word[i : i+1].String())
		word = word[i+1:]
	}
	if len(word) > 0 || b.Len() == 0 {
		b.WriteString(quoteRun(word))
	}
	return b.String()
}

func quoteRun(t text) string {
	if t.constant() {
		return draft.ShellQuote(t.String())
	}
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	return `"` + t.spell(func(run string, _ bool) string { return escaper.Replace(run) }) + `"`
}
