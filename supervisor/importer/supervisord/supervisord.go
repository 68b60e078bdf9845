// Package supervisord imports a supervisord.conf. It follows supervisor 4.2's
// own parser, quirks included, except that it also takes a fragment with no
// [supervisord] section and leaves variables to be read at run time.
package supervisord

import (
	"errors"
	"strings"

	"tend/supervisor/importer/draft"
)

// converter holds what one section needs to know of the others.
type converter struct {
	ini      *ini
	draft    *draft.Draft
	global   environment
	groups   map[*section][]group
	watchers watchers
	programs []*program
}

// group is a [group:x] section.
type group struct {
	name     string
	priority int
}

// Import converts src and the files that it includes into one config.
func Import(src draft.Source) (*draft.Draft, error) {
	c := &converter{ini: newINI(), draft: new(draft.Draft), groups: map[*section][]group{}}
	if err := c.ini.read(src); err != nil {
		return nil, err
	}
	if err := c.include(src.Name); err != nil {
		return nil, err
	}
	includeNotes := c.draft.Notes()
	if err := c.convertSettings(); err != nil {
		return nil, err
	}
	if err := c.convertPrograms(); err != nil {
		return nil, err
	}
	if c.draft.Empty() {
		return nil, errors.New(strings.Join(append(includeNotes, src.Name+": no [program:NAME] section to import"), "\n"))
	}
	c.orderByPriority()
	c.orderByPlugin()
	c.noteUnused(&c.draft.Top, c.ini.defaults)
	// A fragment may end up included, and then must not set defaults for others.
	if c.ini.byTitle["supervisord"] != nil {
		c.draft.Share("restart", "max_restarts", "backoff", "essential", "stop_signal", "stop_timeout", "stop_scope")
	}
	return c.draft, nil
}

func (c *converter) reader(sec *section, t *draft.Table) *reader {
	_, name := sec.kind()
	return &reader{sec: sec, table: t, group: name, global: c.global, copies: copies{count: literal("1"), single: true}}
}

func (s *section) isProgram() bool {
	return strings.HasPrefix(s.title, "program:") || strings.HasPrefix(s.title, "fcgi-program:")
}

// convertSettings converts every section but the programs.
func (c *converter) convertSettings() error {
	if sec := c.ini.byTitle["supervisord"]; sec != nil {
		if err := c.convertMain(sec); err != nil {
			return err
		}
	}
	var errs []error
	var control []string
	var controlAt draft.Place
	for _, sec := range c.ini.sections {
		switch kind, _ := sec.kind(); {
		case sec.isProgram() || sec.title == "supervisord" || sec.title == "include":
		case kind == "group":
			errs = append(errs, c.convertGroup(sec))
		case kind == "eventlistener":
			c.convertListener(sec)
		case kind == "inet_http_server":
			c.draft.Top.Note(sec.Place, "[%s] is left out: tend is controlled through a local socket only; metrics opens a read-only port", sec.title)
		case kind == "unix_http_server" || kind == "supervisorctl" || kind == "rpcinterface" || kind == "ctlplugin":
			control, controlAt = append(control, "["+sec.title+"]"), sec.Place
		default:
			c.draft.Top.Note(sec.Place, "[%s] is left out: supervisord ignores it too; a program's section is [program:NAME], in lower case", sec.title)
		}
	}
	if control != nil {
		c.draft.Top.Note(controlAt, "left out, since tend's control socket needs no setup: %s", strings.Join(control, ", "))
	}
	return errors.Join(errs...)
}

func (c *converter) convertMain(sec *section) error {
	top, defaults := c.reader(sec, &c.draft.Top), c.reader(sec, &c.draft.Defaults)
	top.carry(rule{"loglevel", "", "log_level", `"info"`, asLogLevel})
	// user=root is there only to silence a warning.
	defaults.carry(rule{"user", "", "user", `"root"`, asString})
	// supervisord applies these only as it goes into the background.
	if !top.fixed("nodaemon", "false", parseBool) {
		defaults.carry(rule{"directory", "", "dir", "", asString}, rule{"umask", "", "umask", "", asUmask})
	}
	if files := defaults.fixed("minfds", "1024", parseCount); files > 1024 {
		defaults.table.Set("limits.nofile", draft.Int(files))
		defaults.note("minfds", "minfds was a minimum, and limits.nofile is the limit itself; remove it if tend's own is higher")
	}
	defaults.readEnvironment()
	defaults.setEnvironment()
	c.global = defaults.own
	var keys []string
	for _, set := range sec.unused() {
		keys = append(keys, set.key)
	}
	if keys != nil {
		c.draft.Top.Note(sec.Place, "tend stays in the foreground and logs to stderr; left out of [supervisord]: %s", strings.Join(keys, ", "))
	}
	return errors.Join(top.err, defaults.err)
}

func (c *converter) convertGroup(sec *section) error {
	r := c.reader(sec, &c.draft.Top)
	g := group{r.group, r.fixed("priority", "999", parseInt)}
	list, _ := r.text("programs")
	var names []string
	for name := range strings.FieldsFuncSeq(list.String(), func(r rune) bool { return r == ',' }) {
		name = strings.TrimSpace(name)
		member := c.ini.byTitle["program:"+name]
		if member == nil {
			member = c.ini.byTitle["fcgi-program:"+name]
		}
		if member == nil {
			r.note("programs", "[%s] names %q, which is not among the imported programs", sec.title, name)
			continue
		}
		c.groups[member] = append(c.groups[member], g)
		names = append(names, name)
	}
	if names != nil {
		r.note("programs", "tend has no groups: in place of %s:*, name its programs (%s) or use a glob", g.name, strings.Join(names, ", "))
	}
	c.noteUnused(r.table, sec)
	return r.err
}

func (c *converter) convertPrograms() error {
	const mostErrors = 20
	var errs []error
	processes := 0
	for _, sec := range c.ini.sections {
		if !sec.isProgram() {
			continue
		}
		groups := c.groups[sec]
		if groups == nil {
			groups = []group{{}}
		}
		for _, g := range groups {
			programs, err := c.convertProgram(sec, g)
			if err != nil {
				if errs = append(errs, err); len(errs) == mostErrors {
					return errors.Join(errs...)
				}
			}
			for _, p := range programs {
				if processes += p.processes; processes > draft.MaxProcesses {
					return sec.Errorf("[%s] numprocs: tend runs 10,000 processes at most", sec.title)
				}
			}
			c.programs = append(c.programs, programs...)
		}
	}
	return errors.Join(errs...)
}

func (c *converter) noteUnused(t *draft.Table, sec *section) {
	for _, set := range sec.unused() {
		key, _, _ := strings.Cut(set.key, " ") // the rest of a stray line may be a secret
		t.Note(set.Place, "%s is left out of [%s]: supervisord ignores it too", key, sec.title)
	}
}
