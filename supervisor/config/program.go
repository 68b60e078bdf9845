package config

import (
	"fmt"
	"slices"
	"strings"
)

// An entry is a program, and what checks across programs need to know of it.
type entry struct {
	*Program
	name, dependsOn value
	isJob           bool
	visit           visit
}

// readPrograms reads the [[program]] tables of a file.
func (l *loader) readPrograms(file value, defaults []value) {
	top := l.newScope("", 0)
	programs := file.field("", "program")
	if _, ok := programs.fields(); ok {
		top.problem(programs, `start each program with [[program]], in double brackets, and name = "..."`)
		l.incomplete = true
		return
	}
	for _, v := range programs.items() {
		if _, ok := v.fields(); !ok {
			top.failf(v, "expected a table that starts with [[program]]")
		} else if l.processes <= maxProcesses {
			l.readProgram(top, append([]value{v}, defaults...))
		}
	}
}

func (l *loader) readProgram(top *scope, layers []value) {
	own := layers[0]
	e := &entry{Program: &Program{Autostart: true}, name: own.field("", "name")}
	if e.name.given() {
		e.Name, _ = top.read(e.name, parseName)
	} else {
		top.problem(own, `a program has no name: add name = "..."`)
	}
	t := l.newScope(e.Name, 0, layers...).keys
	t.checkKeys(own, "", programKeys)
	first := readSpec(t)
	e.isJob, e.dependsOn = first.Job != nil, t.get("depends_on")

	varies, count := t.varies, 1
	t.set("replicas", &count, between(0, maxProcesses))
	t.set("autostart", &e.Autostart, parseBool)
	t.setList("depends_on", &e.DependsOn, parseName)
	if !e.dependsOn.own() { // [defaults] may name what all the others need
		e.DependsOn = slices.DeleteFunc(e.DependsOn, func(name string) bool { return name == e.Name })
	}
	for _, key := range []string{"replicas", "autostart", "depends_on"} {
		if v := t.get(key); v.given() && slices.ContainsFunc(v.items(), mentionsReplica) {
			t.failf(v, "it is for the program as a whole, so it can't use ${TEND_REPLICA}")
		}
	}
	if first.Process.ClusterLock != "" && count > 1 {
		t.failf(t.get("cluster_lock"), "it allows one copy, so replicas can't be more than 1")
	}
	if l.processes += max(count, 1); l.processes > maxProcesses {
		t.problem(own, fmt.Sprintf("more than %d processes in all: lower replicas, or split the config", maxProcesses))
		l.incomplete = true
		return
	}

	e.Replicas = slices.Repeat([]*Spec{first}, count)
	for i := 1; varies && i < count; i++ {
		e.Replicas[i] = readSpec(l.newScope(e.Name, i, layers...).keys)
	}
	l.add(t.scope, e)
}

func mentionsReplica(v value) bool {
	written, _ := v.data.(string)
	return strings.Contains(written, "${TEND_REPLICA")
}

func (l *loader) add(s *scope, e *entry) {
	if other := l.byName[e.Name]; other != nil {
		s.problem(e.name, fmt.Sprintf("the name is already used at %s:%d: rename one", other.name.doc.path, other.name.at.line))
	} else if e.Name != "" {
		l.byName[e.Name] = e
		l.entries = append(l.entries, e)
	}
}
