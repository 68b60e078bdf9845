package proctable

import (
	"path/filepath"
	"slices"
	"strings"
)

// An invocation is a command line, reduced to what it runs.
type invocation struct {
	program string   // the executable or script, as written
	args    []string // those that the program gets
	script  bool     // an interpreter runs program
	inline  bool     // program is an interpreter, and args hold code or name a module
}

// parseInvocation reads a command line by its words alone. Commands and
// processes both pass through it, so a command always matches its own process.
func parseInvocation(argv []string) invocation {
	if len(argv) > 1 && isMultiCall(argv[0]) && !strings.HasPrefix(argv[1], "-") {
		// "busybox sleep 5" runs the same applet as "sleep 5".
		if run := parseInvocation(argv[1:]); run.script {
			return run
		}
	}
	if len(argv) > 2 && filepath.Base(argv[0]) == "env" {
		// For its first instant, a #!/usr/bin/env script shows as env.
		if run := parseInterpreted(argv[1:]); run.script {
			return run
		}
	}
	return parseInterpreted(argv)
}

func parseInterpreted(argv []string) invocation {
	plain := invocation{program: argv[0], args: argv[1:]}
	lang, ok := interpreterNamed(argv[0])
	if !ok {
		return plain
	}
	rest := lang.skipOptions(argv[1:])
	switch {
	case len(rest) > 1 && rest[0] == "--":
		return invocation{program: rest[1], args: rest[2:], script: true}
	case len(rest) > 0 && !strings.HasPrefix(rest[0], "-"):
		return invocation{program: rest[0], args: rest[1:], script: true}
	case lang.modules && len(rest) > 0:
		// "-u -m app", "-um app" and "-mapp" are all "-m app".
		if module, ok := strings.CutPrefix(strings.TrimLeft(rest[0][1:], lang.switches), "m"); ok {
			plain.args = slices.Concat([]string{"-m"}, strings.Fields(module), rest[1:])
		}
	}
	plain.inline = true
	return plain
}

// multiCallNames are binaries that act as whichever program they are called as.
var multiCallNames = [...]string{"busybox", "toybox", "coreutils"}

func isMultiCall(path string) bool {
	return slices.Contains(multiCallNames[:], filepath.Base(path))
}

// An interpreter lists the options that leave it running the script that
// follows. After any other (perl -c, sh -n, python -m), the next word may be
// mere data, so the command line is compared as a whole.
type interpreter struct {
	switches string // letters that take no value
	valued   string // letters whose value is the rest of the word, or else the next
	attached string // letters whose value, if any, is the rest of the word
	// Long options come in hundreds, so for them the exceptions are listed.
	longValued []string // those whose value may be the next word
	longOther  []string // those that do something else than run the script
	modules    bool     // -m NAME runs a module
}

func interpreterNamed(path string) (interpreter, bool) {
	switch strings.TrimRight(filepath.Base(path), "0123456789.-") {
	case "sh", "bash", "dash", "ash", "hush", "ksh", "mksh", "zsh":
		return interpreter{
			switches: "abefhilmpuvxBCEHPT", valued: "oO",
			longValued: []string{"rcfile", "init-file"}, longOther: []string{"pretty-print"},
		}, true
	case "perl":
		return interpreter{switches: "aflnpstwTUWX01234567", valued: "I", attached: "CDFMdim"}, true
	case "python", "pypy":
		return interpreter{
			switches: "bdiqsuvBEIOPRS", valued: "WX",
			longValued: []string{"check-hash-based-pycs"}, modules: true,
		}, true
	case "ruby":
		return interpreter{
			switches: "adlnpsvwU01234567", valued: "EIr", attached: "FKWi",
			longValued: []string{"enable", "disable", "encoding"}, longOther: []string{"dump"},
		}, true
	case "node", "nodejs":
		return interpreter{
			valued:     "Cr",
			longValued: []string{"require", "import", "loader", "experimental-loader", "conditions", "env-file", "title"},
			longOther:  []string{"check", "eval", "print", "run", "test"},
		}, true
	case "php":
		return interpreter{
			switches: "efnqCH", valued: "cdz",
			longValued: []string{"define", "php-ini"}, longOther: []string{"syntax-check", "run", "server"},
		}, true
	case "lua", "luajit":
		return interpreter{switches: "EW", valued: "l"}, true
	}
	return interpreter{}, false
}

// skipOptions returns args from the first word that is no harmless option.
func (lang interpreter) skipOptions(args []string) []string {
	for len(args) > 0 {
		n := lang.optionWords(args[0])
		if n == 0 || n > len(args) {
			break
		}
		args = args[n:]
	}
	return args
}

// optionWords says how many words the harmless option that starts with word
// takes up, or 0 if it is none.
func (lang interpreter) optionWords(word string) int {
	if long, ok := strings.CutPrefix(word, "--"); ok {
		name, _, _ := strings.Cut(long, "=")
		switch {
		case name == "" || slices.Contains(lang.longOther, name):
			return 0
		case slices.Contains(lang.longValued, long):
			return 2
		}
		return 1
	}
	if len(word) < 2 || word[0] != '-' {
		return 0
	}
	switch rest := strings.TrimLeft(word[1:], lang.switches); {
	case len(rest) == 1 && strings.Contains(lang.valued, rest):
		return 2
	case rest == "" || strings.Contains(lang.valued+lang.attached, rest[:1]):
		return 1
	}
	return 0
}

// A shebang is the words that a script's #! line puts before the script's
// path, after env has done its work. It makes any interpreter recognisable.
type shebang []string

func parseShebang(head string) shebang {
	line, _, _ := strings.Cut(head, "\n")
	line, ok := strings.CutPrefix(line, "#!")
	if !ok {
		return nil
	}
	words := strings.Fields(line)
	if len(words) > 0 && filepath.Base(words[0]) == "env" {
		words = words[1:]
		for len(words) > 0 && (words[0][0] == '-' || strings.Contains(words[0], "=")) {
			words = words[1:]
		}
	}
	if len(words) > 0 {
		words[0] = filepath.Base(words[0])
	}
	return words
}

// parse reads argv as the run of a script that has this #! line.
func (line shebang) parse(argv []string) (invocation, bool) {
	if len(line) == 0 || filepath.Base(argv[0]) != line[0] {
		return invocation{}, false
	}
	// The kernel passes the line's options as one word, and env -S as several.
	options, rest := line[1:], argv[1:]
	for len(options) > 0 && len(rest) > 0 {
		words := strings.Fields(rest[0])
		if len(words) > len(options) || !slices.Equal(words, options[:len(words)]) {
			break
		}
		options, rest = options[len(words):], rest[1:]
	}
	if len(options) > 0 || len(rest) == 0 {
		return invocation{}, false
	}
	return invocation{program: rest[0], args: rest[1:], script: true}, true
}
