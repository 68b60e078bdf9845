package lifecycle

// standing is what a slot or a program is worth to those that depend on it.
type standing int

const (
	coming standing = iota // it should be ready without anyone's help
	met
	stuck
	absent // a replica too many, on its way out
	standings
)

func (c *Core) standingOf(s *slot) standing {
	switch {
	case s.want == Gone:
		return absent
	case s.state == Done:
		return met
	case !c.wanted(s), s.run.progress == late && s.state == Starting:
		return stuck
	}
	switch s.state {
	case Running:
		if s.service() {
			return met
		}
	case Failed, Backoff, Duplicate:
		return stuck
	case Standby:
		if s.lease != asking {
			return stuck
		}
	case Waiting:
		if s.group.hopeless() {
			return stuck
		}
	}
	return coming
}

// judge works out a program's standing. It is met once every replica is, and
// stays so while any is, so that a roll holds up nobody.
func (g *group) judge() standing {
	switch {
	case g.tally[coming]+g.tally[stuck] == 0, g.standing == met && g.tally[met] > 0:
		return met
	case g.tally[stuck] > 0:
		return stuck
	}
	return coming
}

// blocker returns a program that g must wait for before it starts, a stuck one
// for choice, or nil.
func (g *group) blocker() *group {
	var found *group
	if g.replaces != nil && g.replaces.leaving > 0 {
		found = g.replaces
	}
	for _, need := range g.needs {
		switch need.standing {
		case stuck:
			return need
		case coming:
			found = need
		}
	}
	return found
}

// hopeless reports whether g waits for something that needs help.
func (g *group) hopeless() bool {
	b := g.blocker()
	return b != nil && b != g.replaces && b.standing == stuck
}

// holder returns a program that is on its way down too and must be down before
// g is signalled, or nil.
func (g *group) holder() *group {
	var found *group
	walk(g, func(g *group) []*group { return g.neededBy }, func(dependent *group) bool {
		if dependent.leaving > 0 {
			found = dependent
		}
		return found == nil
	})
	return found
}

// walk visits once each group that can be reached from start, until visit
// returns false. Order must pass through a program with no process: an app
// still needs its database after the migration between them is done.
func walk(start *group, edges func(*group) []*group, visit func(*group) bool) {
	if len(edges(start)) == 0 {
		return
	}
	seen := map[*group]bool{}
	for todo := []*group{start}; len(todo) > 0; todo = todo[1:] {
		for _, g := range edges(todo[0]) {
			if seen[g] {
				continue
			}
			if !visit(g) {
				return
			}
			seen[g], todo = true, append(todo, g)
		}
	}
}

// tellNeighbours brings the counts of the slot's group up to date, and touches
// the programs that wait on them. It follows each change at once, so that no
// decision is made on counts that lag.
func (c *Core) tellNeighbours(s *slot) {
	c.countLeaving(s)
	g := s.group
	g.tally[s.standing]--
	s.standing = c.standingOf(s)
	g.tally[s.standing]++
	c.rejudge(g)
}

func (c *Core) rejudge(g *group) {
	if now := g.judge(); now != g.standing {
		g.standing = now
		for _, dependent := range g.neededBy {
			c.touchGroup(dependent)
		}
	}
}

func (c *Core) countLeaving(s *slot) {
	g := s.group
	leaving := s.state.live() && !c.wanted(s)
	if leaving == s.leaving {
		return
	}
	s.leaving = leaving
	if leaving {
		g.leaving++
		return
	}
	if g.leaving--; g.leaving > 0 {
		return
	}
	if g.replacedBy != nil {
		c.touchGroup(g.replacedBy)
	}
	walk(g, func(from *group) []*group {
		if from != g && from.leaving > 0 {
			return nil // it will pass the word on when it is down itself
		}
		return from.needs
	}, func(need *group) bool {
		if need.leaving > 0 {
			c.touchGroup(need)
		}
		return true
	})
}

func (c *Core) setWant(s *slot, want Want) {
	if s.want == Halted {
		c.halted--
	}
	if want == Halted {
		c.halted++
	}
	s.want = want
	c.touch(s)
	c.tellNeighbours(s)
}
