package importer

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"tend/supervisor/importer/draft"
)

// script is an outline of a shell command.
type script struct {
	valid      bool       // to bash, at least
	needsBash  bool       // it has syntax or builtins that /bin/sh may lack
	background bool       // it ends with &
	calls      [][]string // its simple commands, without the variables in their words
}

func parseScript(text string) script {
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(text), "")
	if err != nil {
		return script{}
	}
	_, err = syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(text), "")
	s := script{valid: len(file.Stmts) > 0, needsBash: err != nil}
	s.background = s.valid && file.Stmts[len(file.Stmts)-1].Background
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.TestClause:
			s.needsBash = true
		case *syntax.CmdSubst:
			return false
		case *syntax.CallExpr:
			var words []string
			for _, word := range node.Args {
				words = append(words, literal(word.Parts))
			}
			if len(words) > 0 {
				s.calls = append(s.calls, words)
				s.needsBash = s.needsBash || words[0] == "source"
			}
		}
		return true
	})
	return s
}

func literal(parts []syntax.WordPart) string {
	var b strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			b.WriteString(part.Value)
		case *syntax.SglQuoted:
			b.WriteString(part.Value)
		case *syntax.DblQuoted:
			b.WriteString(literal(part.Parts))
		}
	}
	return b.String()
}

const defaultShell = "/bin/sh"

// setCommand has shell run text, and returns its outline.
func setCommand(t *draft.Table, at draft.Place, shell, text string) script {
	s := parseScript(text)
	if !s.valid {
		t.Note(at, "the command does not read as shell syntax, and is passed to %s as it is", shell)
	}
	if s.valid && shell == defaultShell {
		t.Set("command", draft.String(text))
	} else {
		t.Set("command", draft.Strings(shell, "-c", text))
	}
	if s.background {
		t.Note(at, "tend stops what a command leaves in the background: remove the final &")
	}
	return s
}

// Words that say little about what a command is for.
const (
	preludes  = "cd source . test [ sleep export set umask command printf"
	wrappers  = "env exec nice ionice nohup timeout flock chronic sudo su runuser sh bash dash php python perl ruby node java bundle npm yarn run run-parts"
	lockFiles = ".lock .lockfile .lck .pid"
	runners   = "manage console artisan rake rails runner curl wget"
)

func among(list, word string) bool { return slices.Contains(strings.Fields(list), word) }

// name picks the word that a person would call the command by.
func (s script) name() string {
	name := "job"
	for _, words := range s.calls {
		if among(preludes, words[0]) {
			continue
		}
		for _, word := range words {
			stem := stemOf(word)
			unversioned := strings.TrimRight(stem, "0123456789.")
			if len(unversioned) < 2 || among(wrappers, unversioned) {
				continue
			}
			if name = stem; !among(runners, unversioned) {
				return name
			}
		}
	}
	return name
}

// stemOf returns the last part of a path or a URL, less a script's extension,
// or "" for a word such as a flag, a lock file or POST.
func stemOf(word string) string {
	word, _, _ = strings.Cut(word, "?")
	base := path.Base(word)
	ext := path.Ext(base)
	if !draft.Only(base, "_-:.") || strings.HasPrefix(word, "-") || base == strings.ToUpper(base) || among(lockFiles, ext) {
		return ""
	}
	if len(ext) > len(".bash") {
		return base
	}
	return strings.TrimSuffix(base, ext)
}
