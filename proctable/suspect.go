package proctable

import (
	"path/filepath"
	"slices"
	"strings"
)

// A suspect is a process that may be a copy. The functions here give the keys
// it is filed under, from the cheapest to the conclusive.
type suspect struct {
	pid int
	invocation
}

// argsKeys needs no system call.
func argsKeys(s *suspect) []key {
	keys := []key{{word: joinArgs(s.args)}}
	if _, args := s.applet(); len(args) < len(s.args) {
		keys = append(keys, key{word: joinArgs(args)})
	}
	return keys
}

// hintKeys needs about one. A copy runs the command's file under any name, or
// a former file under the command's name.
func (t *Table) hintKeys(s *suspect) []key {
	path := s.program
	if !s.script {
		if exe := s.link("exe"); exe != "" {
			path = exe
		}
	} else if !filepath.IsAbs(path) {
		path = within(procPath(s.pid, "cwd"), path)
	}
	keys := []key{{word: filepath.Base(s.program)}}
	if filepath.IsAbs(path) {
		keys = append(keys, key{program: t.fileAt(path)})
	}
	return keys
}

// placeKeys pairs each file that the process can be said to run with each
// directory that it can be said to run in, and with none.
func (t *Table) placeKeys(s *suspect) []key {
	dirs := s.dirs()
	applet, _ := s.applet()
	var keys []key
	for _, path := range t.programPaths(s, dirs) {
		k := key{program: t.fileAt(path)}
		if !s.script && t.isMultiCall(path) {
			k.word = applet
		}
		if slices.Contains(keys, k) {
			continue
		}
		keys = append(keys, k)
		for _, dir := range dirs {
			k.dir = t.fileAt(dir)
			keys = append(keys, k)
		}
	}
	return keys
}

// dirs returns the working directory, then any symlinked path that the process
// entered it by. The kernel forgets those, but $PWD or the program's path may
// still show one.
func (s *suspect) dirs() []string {
	cwd := s.link("cwd")
	if cwd == "" {
		return nil
	}
	dirs := []string{cwd}
	if pwd := s.pwd(); pwd != "" && pwd != cwd && onceLedTo(pwd, cwd) {
		dirs = append(dirs, pwd)
	}
	for dir := filepath.Dir(s.program); filepath.IsAbs(dir) && dir != "/"; dir = filepath.Dir(dir) {
		if onceLedTo(dir, cwd) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// programPaths returns the absolute paths that the process's program goes by.
func (t *Table) programPaths(s *suspect, dirs []string) (paths []string) {
	if exe := s.link("exe"); exe != "" && !s.script {
		paths = append(paths, exe)
	}
	switch {
	case filepath.IsAbs(s.program):
		return append(paths, s.program)
	case !s.script && !strings.Contains(s.program, "/"):
		return append(paths, t.lookPath(s, len(paths) == 0)...)
	}
	for _, dir := range dirs {
		paths = append(paths, within(dir, s.program))
	}
	if s.script && len(dirs) > 0 && t.fileAt(dirs[0]).exists() && !t.fileAt(paths[0]).exists() {
		// The script has left the directory that it was started in.
		if pwd := s.pwd(); pwd != "" {
			paths = append(paths, within(pwd, s.program))
		}
	}
	return paths
}

// lookPath returns what the process's own PATH makes of its name now, if
// anything. For a process that the caller may not inspect, the usual one serves.
func (t *Table) lookPath(s *suspect, opaque bool) []string {
	search, _ := Getenv(s.pid, "PATH")
	if opaque {
		search = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	}
	for dir := range strings.SplitSeq(search, ":") {
		if path := within(dir, s.program); filepath.IsAbs(dir) && t.fileAt(path).exists() {
			return []string{path}
		}
	}
	return nil
}

// link returns the path that exe or cwd leads or last led to, or "".
func (s *suspect) link(name string) string {
	return strings.TrimSuffix(readLink(s.pid, name), " (deleted)")
}

func (s *suspect) pwd() string {
	if pwd, _ := Getenv(s.pid, "PWD"); filepath.IsAbs(pwd) {
		return filepath.Clean(pwd)
	}
	return ""
}

func (t *Table) fileAt(path string) file {
	f, ok := t.files[path]
	if !ok {
		f = fileAt(path)
		t.files[path] = f
	}
	return f
}

func (t *Table) isMultiCall(path string) bool {
	is, ok := t.multiCall[path]
	if !ok {
		is = multiCallBinary(resolved(path)) != ""
		t.multiCall[path] = is
	}
	return is
}
