package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"hash"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"
)

// The limits on a config.
const (
	maxBytes     = 8 << 20 // in all its files
	maxDepth     = 32
	maxProcesses = 10_000
	maxValues    = 1_000_000 // in one file
	maxKey       = 512       // with the names of its tables
	maxName      = 128
	maxValue     = 128 << 10 // MAX_ARG_STRLEN
	maxExpanded  = 256 << 20
	maxProblems  = 200
)

// Options is what Load needs to know of the tend that will run the config.
type Options struct {
	Environ  []string // tend's own environment
	Init     bool     // tend is PID 1, so finish_timeout defaults to 20s
	Fragment bool     // the file is an include alone, so depends_on may name unknown programs
}

// Load reads the config at path, with its includes and env files. The error is
// always Problems, and the Sources are valid even then.
func Load(path string, opt Options) (*Config, Sources, error) {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	l := newLoader(opt)
	c := l.load(path)
	sources := Sources{l.patterns, [32]byte(l.digest.Sum(nil))}
	if len(l.problems) > 0 {
		return nil, sources, l.sortedProblems(path)
	}
	return c, sources, nil
}

// A loader holds the state of one Load.
type loader struct {
	opt      Options
	base     map[string]string // what programs inherit of opt.Environ
	defaults Spec

	patterns []string
	watched  map[string]bool
	included map[string]bool
	digest   hash.Hash

	entries    []*entry
	byName     map[string]*entry
	problems   Problems
	reported   map[Problem]bool
	incomplete bool // some programs could not be read

	// What counts against the limits.
	bytes                      int64
	processes, expanded, depth int

	// What many programs can share.
	shell    *syntax.Parser
	envFiles map[string]*envFile
	users    map[string]*User
	zones    map[string]*time.Location
	regexps  map[string]*regexp.Regexp
}

func newLoader(opt Options) *loader {
	l := &loader{
		opt:      opt,
		base:     map[string]string{},
		defaults: Defaults(),
		watched:  map[string]bool{},
		included: map[string]bool{},
		digest:   sha256.New(),
		byName:   map[string]*entry{},
		reported: map[Problem]bool{},
		shell:    syntax.NewParser(syntax.Variant(syntax.LangPOSIX)),
		envFiles: map[string]*envFile{},
		users:    map[string]*User{},
		zones:    map[string]*time.Location{},
		regexps:  map[string]*regexp.Regexp{},
	}
	for _, entry := range slices.Backward(opt.Environ) {
		if name, text, _ := strings.Cut(entry, "="); !addressedToTend(name) {
			l.base[name] = text
		}
	}
	return l
}

// cached makes parse remember its successes.
func cached[T any](known map[string]T, parse parser[T]) parser[T] {
	return func(text string) (T, error) {
		if v, ok := known[text]; ok {
			return v, nil
		}
		v, err := parse(text)
		if err == nil {
			known[text] = v
		}
		return v, err
	}
}

func (l *loader) load(path string) *Config {
	l.watch(EscapeGlob(path))
	l.firstVisit(path)
	text, err := l.readFile(path)
	if err != nil {
		l.report(Problem{File: path, Message: err.Error()})
		return nil
	}
	file, ok := l.decode(path, text)
	if !ok {
		return nil
	}
	c := &Config{Path: path, AutoReload: true}
	if l.opt.Fragment {
		l.readFragment(file, nil)
	} else {
		l.readMain(file, c)
	}
	c.Programs = l.order()
	return c
}

func (l *loader) readMain(file value, c *Config) {
	t := table{scope: l.newScope("", 0), layers: []value{file}}
	t.checkKeys(file, "", topKeys)
	t.set("auto_reload", &c.AutoReload, parseBool)
	t.set("shutdown_timeout", &c.ShutdownTimeout, orUnlimited(ParseDuration, 0))
	t.set("log_format", &c.LogFormat, enum[Format](formatWords[:Raw]))
	t.set("log_level", &c.LogLevel, parseLevel)
	if t.get("metrics").data != false {
		t.set("metrics", &c.Metrics, orEmpty(parseHostPort))
	}
	l.defaults.Log.Format = c.LogFormat

	defaults := l.readDefaults(file, 2)
	l.readPrograms(file, defaults)
	includes := t.get("include").items()
	for _, item := range includes {
		t.include(item, defaults)
	}
	if len(l.entries)+len(includes)+len(l.problems) == 0 {
		l.report(Problem{File: c.Path, Message: "no programs: add a [[program]] with a name and a command"})
	}
}

// readFragment reads an included file, whose own [defaults] lie over the main
// file's.
func (l *loader) readFragment(file value, defaults []value) {
	s := l.newScope("", 0)
	s.checkKeys(file, "", topKeys)
	for _, key := range topKeys {
		if key != "program" && key != "defaults" {
			s.refuse(file.field("", key), "an included file can't set it: move it to the main file")
		}
	}
	l.readPrograms(file, append(l.readDefaults(file, 1), defaults...))
}

// readDefaults returns a file's [defaults] as a list of one layer, or of none.
func (l *loader) readDefaults(file value, layer int) []value {
	s, v := l.newScope("", 0), file.field("", "defaults")
	if _, ok := v.fields(); !ok {
		s.refuse(v, "expected one table that starts with [defaults], in single brackets")
		return nil
	}
	s.checkKeys(v, "", programKeys)
	s.refuse(v.field("defaults.", "name"), "each program needs its own")
	v.layer = layer
	return []value{v}
}

func (s *scope) include(item value, defaults []value) {
	for _, path := range s.includedFiles(item) {
		if !s.firstVisit(path) {
			continue
		}
		text, err := s.readFile(path)
		if err != nil {
			s.failf(item, "%s: %v", shownPath(item, path), err)
			s.incomplete = true
		} else if file, ok := s.decode(path, text); ok {
			s.readFragment(file, defaults)
		} else {
			s.incomplete = true
		}
	}
}

// includedFiles returns what a glob matches, or a plain path even if it is missing.
func (s *scope) includedFiles(item value) []string {
	from := s.origin(item)
	paths, ok := s.read(item, orEmpty(func(text string) ([]string, error) {
		pattern, err := from.glob(text)
		if err != nil {
			return nil, err
		}
		s.watch(pattern)
		if strings.ContainsAny(text, globChars) {
			return matches(pattern)
		}
		path, err := from.path(text)
		return []string{path}, err
	}))
	if !ok {
		s.incomplete = true
		return nil
	}
	return paths
}

// firstVisit lets globs overlap, and match the main file.
func (l *loader) firstVisit(path string) bool {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	seen := l.included[path]
	l.included[path] = true
	return !seen
}

// report notes a problem once, though every program may inherit it.
func (l *loader) report(p Problem) {
	anyProgram := Problem{File: p.File, Line: p.Line, Message: p.Message}
	if !l.reported[anyProgram] && len(l.problems) <= maxProblems {
		l.reported[anyProgram] = true
		l.problems = append(l.problems, p)
	}
}

func (l *loader) sortedProblems(main string) Problems {
	rank := func(p Problem) string {
		if p.File == main {
			return ""
		}
		return p.File
	}
	slices.SortFunc(l.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Line-b.Line, cmp.Compare(a.Message, b.Message))
	})
	if len(l.problems) > maxProblems {
		l.problems[maxProblems] = Problem{File: main, Message: fmt.Sprintf("only %d problems are shown", maxProblems)}
	}
	return l.problems
}
