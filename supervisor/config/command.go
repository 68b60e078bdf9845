package config

import (
	"errors"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxParsed bounds the shell parser's stack, which takes kilobytes for each "(".
// A longer command is left to /bin/sh.
const maxParsed = 16 << 10

// command returns the command under key, or nil if it is absent or empty.
func (t table) command(key string) *Command {
	v := t.get(key)
	if !v.given() {
		return nil
	}
	read := t.stringCommand
	if _, ok := v.data.([]any); ok {
		read = arrayCommand
	}
	c, err := read(v)
	if err != nil {
		t.failf(v, "%v", err)
		return &Command{}
	}
	return c
}

func arrayCommand(v value) (*Command, error) {
	items := v.items()
	if len(items) == 0 {
		return nil, nil
	}
	args, shown := make([]string, len(items)), make([]string, len(items))
	for i, item := range items {
		var err error
		if args[i], err = item.verbatim(); err != nil {
			return nil, err
		}
		shown[i] = quoteArg(args[i])
	}
	if args[0] == "" {
		return nil, errors.New("the first item must name a program")
	}
	return &Command{Text: strings.Join(shown, " "), Args: args}, nil
}

// quoteArg quotes an argument for display, only where a shell would need it.
func quoteArg(arg string) string {
	plain := func(r rune) bool { return isWordChar(r) || strings.ContainsRune("-+=/.,:@%", r) }
	if arg != "" && strings.TrimLeftFunc(arg, plain) == "" {
		return arg
	}
	return "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
}

func (s *scope) stringCommand(v value) (*Command, error) {
	text, err := v.verbatim()
	if err != nil {
		return nil, err
	}
	shell := &Command{Text: strings.TrimSpace(text), Args: []string{"/bin/sh", "-c", text}, Shell: true}
	if len(text) > maxParsed {
		return shell, nil
	}
	file, err := s.shell.Parse(strings.NewReader(text), "")
	if err != nil {
		// /bin/sh may be bash, so refuse only what even that can't read.
		if _, err := syntax.NewParser().Parse(strings.NewReader(text), ""); err != nil {
			return nil, errors.New("not valid shell: " + err.Error())
		}
		return shell, nil
	}
	if len(file.Stmts) == 0 {
		return nil, nil
	}
	if call := simpleCall(file); call != nil {
		c := &Command{Text: shell.Text}
		switch direct, err := s.expandCall(c, call); {
		case len(file.Stmts[0].Redirs) == 0 && (direct || err != nil):
			return c, err
		case direct && err == nil:
			shell.Redirected = c.Args
		}
	}
	return shell, nil
}

// simpleCall returns the file's only command, if it is just words and
// redirections of output.
func simpleCall(file *syntax.File) *syntax.CallExpr {
	stmt := file.Stmts[0]
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || len(file.Stmts) > 1 || stmt.Negated || stmt.Background || len(call.Args) == 0 {
		return nil
	}
	for _, r := range stmt.Redirs {
		if r.Op != syntax.RdrOut && r.Op != syntax.AppOut && r.Op != syntax.DplOut {
			return nil
		}
	}
	return call
}

// expandCall fills in c's Args and Env, and reports whether they do all that a
// shell would.
func (s *scope) expandCall(c *Command, call *syntax.CallExpr) (direct bool, err error) {
	w := words{scope: s}
	for _, word := range call.Args {
		w.parts(word.Parts, false)
		w.endField()
	}
	args := slices.Clip(w.fields)
	// As in a shell, assignments see each other, and the arguments see none.
	for _, assign := range call.Assigns {
		w.assign(assign)
	}
	if len(args) > 1 && args[0] == "exec" && !strings.HasPrefix(args[1], "-") {
		args = args[1:]
	} else if len(args) > 0 && isBuiltin(args[0]) {
		return false, nil
	}
	if w.err == nil && !w.needsShell && (len(args) == 0 || args[0] == "") {
		w.err = errors.New("its variables are empty, so it names no program")
	}
	c.Args, c.Env = args, sortEnv(w.assigned)
	return !w.needsShell, w.err
}

// isBuiltin reports whether only a shell can be relied on to have a command.
func isBuiltin(name string) bool {
	switch name {
	case ".", ":", "alias", "bg", "break", "cd", "command", "continue", "eval", "exec", "exit", "export",
		"fg", "getopts", "hash", "jobs", "kill", "local", "read", "readonly", "return", "set", "shift",
		"source", "times", "trap", "type", "ulimit", "umask", "unalias", "unset", "wait":
		return true
	}
	return false
}
