package lifecycle

import (
	"log/slog"

	"tend/supervisor/config"
)

func (c *Core) configure(e Configured) {
	if c.shutdown != nil {
		return
	}
	c.shutdownTimeout = e.Config.ShutdownTimeout

	before := c.groups
	c.groups = make([]*group, 0, len(e.Config.Programs))
	kept := make(map[*group]bool, len(before))
	former := map[*slot]*config.Spec{} // of the slots whose spec changes
	var added []*group
	for _, p := range e.Config.Programs {
		g := c.byName[p.Name]
		if g == nil {
			g = c.newGroup(p.Name)
			added = append(added, g)
		}
		kept[g] = true
		c.groups = append(c.groups, g)
		c.update(g, p, former)
	}
	for _, g := range before {
		if !kept[g] {
			c.retire(g)
		}
	}
	c.link(kept)

	for _, r := range e.Records {
		c.recall(r)
	}
	findRenamed(added, c.groups[len(kept):])
	// In start order, so that each program sees what has become of those it needs.
	for _, g := range c.groups[:len(kept)] {
		for s := range g.all() {
			if before, changed := former[s]; changed {
				c.review(s, before)
			}
		}
		for s := range g.all() {
			c.touch(s)
			c.roll(s)
		}
		c.rejudge(g)
	}
}

func (c *Core) newGroup(name string) *group {
	g := &group{program: &config.Program{Name: name}}
	c.byName[name] = g
	return g
}

// update gives each slot of g its spec, and makes and retires slots to fit.
func (c *Core) update(g *group, p *config.Program, former map[*slot]*config.Spec) {
	want := g.wantFor(p)
	g.program = p
	for i, spec := range p.Replicas {
		s := c.slot(ID{p.Name, i})
		switch {
		case s == nil:
			s = c.newSlot(g, i)
			c.setWant(s, want)
		case s.want == Gone:
			c.setWant(s, want)
		case s.want == Off && p.Autostart:
			c.setWant(s, Up)
		}
		numbered := len(p.Replicas) > 1
		if s.spec != nil && s.spec.Equal(spec) && s.numbered == numbered {
			s.spec = spec // lets the old config go
			continue
		}
		former[s] = s.spec
		c.assign(s, spec, numbered)
		c.tellNeighbours(s)
	}
	for _, s := range g.slots[len(p.Replicas):] {
		if s != nil {
			c.setWant(s, Gone)
		}
	}
}

// wantFor says what is wanted of a new replica: the same as of the others.
func (g *group) wantFor(p *config.Program) Want {
	want := Gone
	for s := range g.all() {
		want = min(want, s.want)
	}
	switch {
	case want == Up || want == Halted:
		return want
	case p.Autostart:
		return Up
	}
	return Off
}

func (c *Core) newSlot(g *group, replica int) *slot {
	s := &slot{id: ID{g.program.Name, replica}, group: g, since: c.now}
	s.timer.slot, s.alarm.slot = s, s
	for len(g.slots) <= replica {
		g.slots = append(g.slots, nil)
	}
	g.slots[replica] = s
	g.tally[s.standing]++
	c.census[s.state]++
	return s
}

func (c *Core) assign(s *slot, spec *config.Spec, numbered bool) {
	s.spec, s.digest, s.numbered = spec, spec.Process.Digest(), numbered
	c.emit(Assign{s.id, s.name(), spec})
}

// review acts on a change of spec. A new slot had none before, but may have
// been taken back with a process.
func (c *Core) review(s *slot, before *config.Spec) {
	job := s.spec.Job != nil
	changed := before != nil && !before.Process.Equal(&s.spec.Process)
	switch {
	case !c.wanted(s), job && s.state.live():
	case before == nil && !job && (!s.state.live() || s.run.digest == s.digest):
		c.setTurn(s, onTrial) // a roll waits for it, and halts if it fails
	case s.state.live() && s.run.digest == s.digest:
		if changed && s.turn == queued { // the edit was undone in time
			c.setTurn(s, noTurn)
		}
	case !job && (changed || before == nil):
		c.renew(s, "its config has changed")
	case before == nil:
	case s.state == Duplicate, s.state == Standby && changed, job != (before.Job != nil):
		c.revive(s)
	}
}

// retire stops a program that has left the config.
func (c *Core) retire(g *group) {
	for s := range g.all() {
		c.setWant(s, Gone)
	}
	if len(g.slots) == 0 {
		delete(c.byName, g.program.Name)
	} else {
		c.groups = append(c.groups, g)
	}
}

// findRenamed has each added program that is a retired one under a new name
// wait for the old process. The scan for copies passes over tend's own.
func findRenamed(added, retired []*group) {
	leaving := map[string][]*group{}
	for _, g := range retired {
		for s := range g.all() {
			if s.leaving && g.replacedBy == nil {
				leaving[s.run.digest] = append(leaving[s.run.digest], g)
				break
			}
		}
	}
	for _, g := range added {
		if len(g.program.Replicas) == 0 || g.slots[0].state.live() {
			continue
		}
		if digest := g.slots[0].digest; len(leaving[digest]) > 0 {
			g.replaces, leaving[digest] = leaving[digest][0], leaving[digest][1:]
			g.replaces.replacedBy = g
		}
	}
}

// link rebuilds the graph of dependencies. Programs that have left the config
// keep their edges, so that they too stop in order; as no kept program has an
// edge to them, no cycle can come of it.
func (c *Core) link(kept map[*group]bool) {
	seen := make(map[*group]bool, len(c.groups))
	for _, g := range c.groups {
		g.needs, g.neededBy = nil, nil
	}
	for _, g := range c.groups {
		for _, name := range g.program.DependsOn {
			if need := c.byName[name]; need != nil && (kept[g] || seen[need]) {
				g.needs = append(g.needs, need)
				need.neededBy = append(need.neededBy, g)
			}
		}
		seen[g] = true
	}
}

// drop forgets a slot that has left the config and has no process.
func (c *Core) drop(s *slot) {
	g := s.group
	s.dropped = true
	g.slots[s.id.Replica] = nil
	for len(g.slots) > 0 && g.slots[len(g.slots)-1] == nil {
		g.slots = g.slots[:len(g.slots)-1]
	}
	g.tally[s.standing]--
	c.census[s.state]--
	c.rejudge(g)
	c.report(s, slog.LevelDebug, "removed")
	c.emit(Drop{s.id})
	if len(g.slots) == 0 && g.replacedBy != nil {
		g.replacedBy.replaces, g.replacedBy = nil, nil
	}
}
