package proctable

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A Command is something about to be started, whose copies are sought.
type Command struct {
	Path   string   // the executable, absolute, after any look-up in PATH
	Args   []string // the command line, from the program's own name on
	Dir    string   // the working directory, absolute; a relative script is found from it
	AnyDir bool     // a copy may have any working directory
	UID    uint32   // the user it will run as

	// Match, if set, takes the place of all the above but UID: a copy is any
	// process whose command line, joined with spaces, it matches.
	Match *regexp.Regexp
}

// GivesPath reports whether the command names its executable or script by a
// path, as "./job.pl" and "perl /opt/job.pl" do, which is the usual reason to
// set AnyDir. "npm start" does not, nor do "/bin/sh -c TEXT" and
// "/usr/bin/python3 -m app": what they run depends on where they run.
func (c Command) GivesPath() bool {
	run := c.invocation()
	return !run.inline && strings.Contains(c.argv()[0]+run.program, "/")
}

// Key returns a digest that is the same for all spellings of a command:
// "./job.pl", "perl -w /opt/job.pl", and either through a symlink. It covers
// the program's resolved path, its arguments and, unless AnyDir, the directory.
func (c Command) Key() string {
	target := c.target()
	dir := ""
	if !c.AnyDir {
		dir = resolved(c.Dir)
	}
	words := append([]string{dir, target.path, target.applet}, target.args...)
	sum := sha256.Sum256([]byte(joinArgs(words)))
	return hex.EncodeToString(sum[:16])
}

// A target is what a command runs.
type target struct {
	written string // absolute, with its symlinks
	path    string // without them
	applet  string // the name that a multi-call binary is called by
	args    []string
}

func (c Command) target() target {
	run := c.invocation()
	t := target{written: c.Path, args: run.args}
	if run.script {
		t.written = within(c.Dir, run.program)
	}
	t.path = resolved(t.written)
	if binary := multiCallBinary(t.path); binary != "" {
		t.path = binary
		t.applet, t.args = run.applet()
	}
	return t
}

// applet returns what a multi-call binary would make of the invocation.
func (run invocation) applet() (name string, args []string) {
	if isMultiCall(run.program) && len(run.args) > 0 {
		return run.args[0], run.args[1:]
	}
	return filepath.Base(run.program), run.args
}

func (c Command) invocation() invocation {
	argv := c.argv()
	run := parseInvocation(argv)
	if run.script {
		return run
	}
	// "awk -f job.awk" runs a script if job.awk's #! line says just that.
	operand := slices.IndexFunc(run.args, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	if operand >= 0 {
		if script, ok := readShebang(within(c.Dir, run.args[operand])).parse(argv); ok {
			return script
		}
	}
	return run
}

func (c Command) argv() []string {
	if len(c.Args) == 0 {
		return []string{c.Path}
	}
	return c.Args
}

// joinArgs is unambiguous, since no argument can hold a NUL.
func joinArgs(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return strings.Join(args, "\x00") + "\x00"
}
