package supervisord

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"tend/supervisor/importer/draft"
)

// reader gives a section's values with their %(name)s expanded. It keeps the
// first error, and after one its results are only placeholders.
type reader struct {
	sec    *section
	table  *draft.Table // takes the keys and the notes
	group  string
	global environment
	own    environment
	copies copies
	noted  map[string]bool
	err    error
}

// copies says which of a section's processes are being written.
type copies struct {
	count   text // numprocs
	first   int  // the process_num of the first
	single  bool // only that one, so process_num is a constant
	inexact bool // TEND_REPLICA has stood in for a number that it won't always equal
}

func (r *reader) place(key string) draft.Place {
	if set := r.sec.get(key); set != nil {
		return set.Place
	}
	return r.sec.Place
}

func (r *reader) fail(key string, err error) {
	if r.err == nil {
		r.err = r.place(key).Errorf("[%s] %s: %w", r.sec.title, key, err)
	}
}

func (r *reader) note(key, format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	if r.noted == nil {
		r.noted = map[string]bool{}
	}
	if !r.noted[note] {
		r.noted[note] = true
		r.table.Note(r.place(key), "%s", note)
	}
}

// text returns a key's value, and whether it has one.
func (r *reader) text(key string) (text, bool) {
	set := r.sec.get(key)
	if set == nil {
		return nil, false
	}
	lookup := func(f format) (text, error) { return r.lookup(set, f) }
	t, err := expand(literal(set.value()), lookup)
	if err != nil {
		r.fail(key, err)
		return nil, false
	}
	// supervisord expands these twice, so that a percent sign is %%%% in them.
	if strings.HasSuffix(key, "_logfile") || key == "environment" && r.sec.title == "supervisord" {
		if again, err := expand(t, lookup); err == nil {
			t = again
		}
	}
	// These are all that supervisord expands with the program's own environment.
	if key == "command" || key == "directory" || strings.HasPrefix(key, "stdout_") || strings.HasPrefix(key, "stderr_") {
		return t, true
	}
	return r.unshadow(key, "", t), true
}

func (r *reader) lookup(set *setting, f format) (text, error) {
	if name, ok := strings.CutPrefix(f.name, "ENV_"); ok {
		if f.verb != 's' || f.spec != "" || !draft.Only(name, "_") {
			return nil, fmt.Errorf("a variable must be written %%(ENV_NAME)s, with no width; %s is not", f.name)
		}
		return r.envVariable(set.key, name), nil
	}
	switch f.name {
	case "here":
		return f.ofString(set.here)
	case "program_name":
		_, name := r.sec.kind()
		return f.ofString(name)
	case "group_name":
		return f.ofString(r.group)
	case "host_node_name":
		host, err := os.Hostname()
		r.note(set.key, "host_node_name is now $HOSTNAME, which containers set, or else the name of the host that imported it")
		return variable("HOSTNAME:-" + host), err
	case "numprocs":
		if n, err := parseInt(r.copies.count.String()); err == nil {
			return f.ofNumber(n)
		}
		return r.copies.count, nil
	case "process_num":
		return r.copies.number(f)
	}
	return nil, fmt.Errorf("%%(%s) is unknown; a variable is written %%(ENV_%[1]s)s, and a percent sign %%%%", f.name)
}

// number returns process_num: a constant, or TEND_REPLICA after any padding.
func (c *copies) number(f format) (text, error) {
	if c.single {
		return f.ofNumber(c.first)
	}
	zero, err := f.ofNumber(0)
	if err != nil {
		return nil, err
	}
	padding := strings.TrimSuffix(zero.String(), "0")
	count, err := parseInt(c.count.String())
	if err != nil {
		count = draft.MaxProcesses
	}
	if last, _ := f.ofNumber(count - 1); c.first != 0 || last.String() != padding+strconv.Itoa(count-1) {
		c.inexact = true
	}
	return append(literal(padding), variable("TEND_REPLICA")...), nil
}

func parseInt(s string) (int, error) {
	n, err := strconv.Atoi(strings.ReplaceAll(strings.TrimSpace(s), "_", ""))
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number", s)
	}
	return n, nil
}

func parseCount(s string) (int, error) {
	n, err := parseInt(s)
	if n < 0 {
		return 0, errors.New("it can't be negative")
	}
	return n, err
}

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", s)
}

// fixed reads a key whose counterpart in tend can't take it from a variable.
func (r *reader) fixed[T any](key, fallback string, parse func(string) (T, error)) T {
	s := fallback
	if t, ok := r.text(key); ok && t.constant() {
		s = t.String()
	} else if ok {
		r.note(key, "%s can't come from %s here, and is taken to be %s", key, t, fallback)
	}
	v, err := parse(s)
	if err != nil {
		r.fail(key, err)
	}
	return v
}

// rule carries a key over to one of tend's that has the same meaning.
type rule struct {
	from, fallback string // the key, and its default in supervisord
	to             string
	omit           draft.Value // its default in tend
	convert        func(string) (draft.Value, error)
}

func (r *reader) carry(rules ...rule) {
	for _, rule := range rules {
		t, ok := r.text(rule.from)
		if !ok && rule.fallback == "" {
			continue
		} else if !ok {
			t = literal(rule.fallback)
		}
		if !t.constant() {
			r.table.Set(rule.to, t.value())
		} else if v, err := rule.convert(t.String()); err != nil {
			r.fail(rule.from, err)
		} else if v != rule.omit {
			r.table.Set(rule.to, v)
		}
	}
}
