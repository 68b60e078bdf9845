package supervisor

import (
	"cmp"
	"slices"

	"tend/proctable"
	"tend/supervisor/lifecycle"
	"tend/supervisor/process"
	"tend/supervisor/state"
)

// survivors are the processes that an earlier tend of this config left, by the
// base of their tag, oldest first.
type survivors map[process.Tag][]survivor

type survivor struct {
	proctable.Process
	tag process.Tag
}

// findSurvivors goes by tags, and by the records for a main process that has
// shed its tag or could be given none.
func (s *Supervisor) findSurvivors(records []state.Slot) survivors {
	found := survivors{}
	add := func(p proctable.Process, tag process.Tag) {
		// A zombie counts only where it is ours to reap, after an upgrade.
		if !p.Zombie() || p.Parent == s.info.PID {
			found[tag.Base()] = append(found[tag.Base()], survivor{p, tag})
		}
	}
	tagged, _ := process.Tagged(func(tag process.Tag) bool {
		return tag.SameOwner(s.firstTag(lifecycle.ID{})) || s.tagsHelper(tag) || s.tagsGuard(tag)
	})
	for base, pids := range tagged {
		for _, pid := range pids {
			tag := process.TagOf(pid)
			if p, err := proctable.Get(pid); err == nil && tag.Base() == base {
				add(p, tag)
			}
		}
	}
	for _, r := range records {
		if r.PID == 0 || r.Tag == process.NoTag || slices.Contains(tagged[r.Tag.Base()], r.PID) {
			continue
		}
		if p, err := proctable.Get(r.PID); err == nil && p.ID == r.Main() {
			add(p, r.Tag)
		}
	}
	for _, tree := range found {
		slices.SortFunc(tree, func(a, b survivor) int { return cmp.Or(cmp.Compare(a.Start, b.Start), a.PID-b.PID) })
	}
	return found
}

// firstTag is the tag that a slot has unless another's collides with it.
func (s *Supervisor) firstTag(id lifecycle.ID) process.Tag {
	return process.NewTag(s.instance.Name, key(id))
}

func (s *Supervisor) tagsHelper(tag process.Tag) bool {
	return tag.SameOwner(process.NewTag(s.helpers.owner, ""))
}

func (s *Supervisor) tagsGuard(tag process.Tag) bool {
	return tag.SameOwner(s.guardTag(lifecycle.ID{}))
}

// claim takes a tree out of found, and returns its pids.
func (found survivors) claim(tag process.Tag) (pids []int) {
	for _, p := range found[tag.Base()] {
		pids = append(pids, p.PID)
	}
	delete(found, tag.Base())
	return pids
}

// eldest returns the oldest process of a tree. Start times are coarse and pids
// wrap round, so the order alone may put a child ahead of its parent.
func eldest(tree []survivor) survivor {
	first := tree[0]
	for _, p := range tree[1:] {
		if p.PID == first.Parent {
			first = p
		}
	}
	return first
}

// correct brings a record up to date with what is running, and reports whether
// that is a run whose start the record had missed.
func (found survivors) correct(r *state.Slot) (missed bool) {
	tree := found[r.Tag.Base()]
	if !slices.ContainsFunc(tree, func(p survivor) bool { return p.ID == r.Main() }) {
		r.PID, r.Start = 0, 0 // it has ended, and its pid may be a stranger's
	}
	if len(tree) == 0 {
		// A job's run may have come and gone unseen, and must not be made again.
		if r.State == lifecycle.Launching && !r.Job {
			r.State = lifecycle.Stopped
		}
		return false
	}
	first := eldest(tree)
	sameRun := first.tag == r.Tag && r.Live()
	if sameRun && r.State != lifecycle.Launching {
		return false
	}
	if !sameRun {
		r.Digest = r.Planned // a config is stored before anything starts by it
	}
	r.State, r.Cause, r.Why = lifecycle.Starting, lifecycle.NoCause, ""
	r.Tag, r.Began, r.PID, r.Start = first.tag, first.Started(), 0, 0
	// A main process leads a session and has executed its command. Any other is a leftover.
	if first.Session == first.PID && !first.Forked {
		r.PID, r.Start = first.PID, first.Start
	}
	return true
}
