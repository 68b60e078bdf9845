package config

import (
	"fmt"
	"slices"
	"strings"
)

// visit is how far the ordering has got with a program.
type visit int

const (
	unvisited visit = iota
	visiting
	placed
)

// An ordering walks the dependencies, depth first.
type ordering struct {
	*loader
	names    []string
	chain    []string // from where the walk began
	programs []*Program
}

// order checks depends_on, and returns the programs, each after those it needs.
func (l *loader) order() []*Program {
	o := ordering{loader: l, programs: make([]*Program, 0, len(l.entries))}
	for _, e := range l.entries {
		o.names = append(o.names, e.Name)
	}
	for _, e := range l.entries {
		o.place(e)
	}
	return o.programs
}

func (o *ordering) place(e *entry) {
	if e.visit != unvisited {
		return
	}
	e.visit, o.chain = visiting, append(o.chain, e.Name)
	for _, name := range e.DependsOn {
		switch dep := o.byName[name]; {
		case len(o.problems) > maxProblems:
		case dep == nil && (o.opt.Fragment || o.incomplete): // it may be in a file not read
		case dep == nil:
			o.fail(e, name, o.unknown(e, name))
		case dep.isJob:
			o.fail(e, name, fmt.Sprintf("%q is a job, which is never ready: depend on a service or a oneshot", name))
		case dep.visit == visiting:
			cycle := strings.Join(o.chain[slices.Index(o.chain, name):], " -> ")
			o.fail(e, name, fmt.Sprintf("a cycle, %s -> %s: remove one link", cycle, name))
		default:
			o.place(dep)
		}
	}
	e.visit, o.chain = placed, o.chain[:len(o.chain)-1]
	o.programs = append(o.programs, e.Program)
}

func (o *ordering) unknown(e *entry, name string) string {
	if _, literal := e.mention(name); !literal {
		return "a variable in it names a program that doesn't exist"
	}
	return fmt.Sprintf("no program is named %q%s", name, DidYouMean(name, o.names))
}

// mention returns the item of depends_on that spells out name, or else the list.
func (e *entry) mention(name string) (value, bool) {
	for _, item := range e.dependsOn.items() {
		if written, _ := item.written(); written == name {
			return item, true
		}
	}
	return e.dependsOn, false
}

func (o *ordering) fail(e *entry, name, message string) {
	at, _ := e.mention(name)
	o.newScope(e.Name, 0).failf(at, "%s", message)
}
