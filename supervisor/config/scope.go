package config

import (
	"errors"
	"strconv"
	"strings"
)

// A scope is the environment of one replica, as the config's variables see it:
// what Process.Environ will give it. Its parts may mention each other in any
// order, so each is worked out when it is first asked for.
type scope struct {
	*loader
	keys    table  // the program's; empty at the top level
	program string // for messages, and TEND_PROGRAM
	replica int
	varies  bool // something has looked at TEND_REPLICA

	env     table
	settled map[envKey]*envValue
	files   []Secret          // from the env files read so far
	pending map[string]string // from the one being read

	user            *User
	dir             string
	hasUser, hasDir bool
}

type envKey struct {
	layer int
	name  string
}

type envValue struct {
	text string
	done bool
}

// newScope returns the scope of a program's layers.
func (l *loader) newScope(program string, replica int, layers ...value) *scope {
	s := &scope{loader: l, program: program, replica: replica}
	s.keys = table{scope: s, layers: layers}
	return s
}

// readEnv returns the entries of env_file and env.
func (s *scope) readEnv() []Secret {
	s.env = s.keys.table("env", nil, `KEY = "value"`)
	s.readEnvFiles()
	clear(s.settled) // anything worked out so far saw only some of the files

	var entries []Secret
	for _, layer := range s.env.layers {
		fields, _ := layer.fields()
		for name := range fields {
			if name == "" || strings.ContainsAny(name, "=\x00") {
				s.problem(layer.field("", name), "env: a name can't be empty or hold a =")
				continue
			}
			text, _ := s.lookup(name)
			entries = append(entries, Secret(name+"="+text))
		}
	}
	return overlay(s.files, sortEnv(entries))
}

func (s *scope) readEnvFiles() {
	for _, item := range s.keys.get("env_file").items() {
		path, ok := s.read(item, orEmpty(s.origin(item).path))
		if !ok || path == "" {
			continue
		}
		switch f := s.envFile(path); {
		case f.err != nil:
			s.failf(item, "%s: %v", shownPath(item, path), f.err)
		case f.expands:
			s.files = overlay(s.files, s.expandFile(f))
		default:
			s.files = overlay(s.files, f.entries)
		}
	}
}

// shownPath returns path, unless variables went into it.
func shownPath(v value, path string) string {
	if written, _ := v.written(); strings.Contains(written, "${") {
		return written
	}
	return path
}

// expandFile goes line by line, like a shell: a line sees those above it first.
func (s *scope) expandFile(f *envFile) []Secret {
	s.pending = make(map[string]string, len(f.lines))
	defer func() { s.pending = nil }()
	entries := make([]Secret, len(f.lines))
	for i, line := range f.lines {
		text, err := line.value, error(nil)
		if line.expands {
			text, err = s.expand(text, func(name string) (string, bool) {
				if _, above := s.fromFiles(name); above || name == line.name {
					return s.underEnv(name)
				}
				return s.lookup(name)
			})
		}
		if err != nil {
			s.report(Problem{f.path, line.number, s.program, line.name + ": " + err.Error()})
		}
		s.pending[line.name], entries[i] = text, Secret(line.name+"="+text)
	}
	return sortEnv(entries)
}

func (s *scope) lookup(name string) (string, bool) { return s.fromEnv(0, name) }

// fromEnv looks in the layers of env, from the first'th down.
func (s *scope) fromEnv(first int, name string) (string, bool) {
	for i := first; i < len(s.env.layers); i++ {
		if v := s.env.layers[i].field("env.", name); v.given() {
			return s.settle(i, v), true
		}
	}
	return s.underEnv(name)
}

// settle expands an entry of env. Its own name stands for the value it
// replaces, as in PATH = "${PATH}:/opt/bin".
func (s *scope) settle(layer int, v value) string {
	text, err := v.verbatim()
	if _, isTable := v.fields(); isTable {
		err = errors.New("expected a single value: a name with a dot in it needs quotes")
	}
	if err != nil {
		s.failf(v, "%v", err)
	}
	if !strings.Contains(text, "${") {
		return text
	}
	if known := s.settled[envKey{layer, v.key}]; known != nil {
		if !known.done {
			s.failf(v, "its variables lead back to itself")
		}
		return known.text
	}
	if s.settled == nil {
		s.settled = map[envKey]*envValue{}
	}
	result := &envValue{}
	s.settled[envKey{layer, v.key}] = result
	result.text, err = s.expand(text, func(name string) (string, bool) {
		if name == v.key {
			return s.fromEnv(layer+1, name)
		}
		return s.lookup(name)
	})
	if result.done = true; err != nil {
		s.failf(v, "%v", err)
	}
	return result.text
}

func (s *scope) fromFiles(name string) (string, bool) {
	if text, ok := s.pending[name]; ok {
		return text, true
	}
	return getenv(s.files, name)
}

// underEnv looks everywhere but in env.
func (s *scope) underEnv(name string) (string, bool) {
	if text, ok := s.fromFiles(name); ok {
		return text, true
	}
	text, ok := s.base[name]
	switch {
	case len(s.keys.layers) == 0:
	case name == "TEND_PROGRAM":
		return s.program, true
	case name == "TEND_REPLICA":
		s.varies = true
		return strconv.Itoa(s.replica), true
	case name == "HOME" && s.readUser() != nil:
		return s.user.Home, true
	case (name == "USER" || name == "LOGNAME") && s.readUser() != nil:
		return s.user.Name, true
	case name == "PWD" && s.readDir() != "":
		return s.dir, true
	case name == "PYTHONUNBUFFERED" && !ok:
		return "1", true
	}
	return text, ok
}

// readUser returns nil while it is at work, so user = "${USER}" sees tend's own.
func (s *scope) readUser() *User {
	if !s.hasUser {
		s.hasUser = true
		s.keys.set("user", &s.user, orEmpty(cached(s.users, lookupUser)))
	}
	return s.user
}

// readDir returns "" while it is at work, so dir = "${PWD}" sees tend's own.
func (s *scope) readDir() string {
	if !s.hasDir {
		s.hasDir = true
		if !s.keys.set("dir", &s.dir, s.keys.origin("dir").path) {
			s.dir = s.keys.layers[0].doc.dir
		}
	}
	return s.dir
}
