package process

import (
	"maps"
	"slices"
	"syscall"

	"tend/proctable"
)

// A census finds the members of trees. It lasts one turn of the Keeper, and
// does each costly reading at most once for all the trees of that turn.
type census struct {
	keeper *Keeper

	placed   bool
	placeErr error

	tagged    map[Tag][]int
	taggedErr error
}

// members lists the living processes of t, parents first. sure is false where
// there may be others that the next look will show.
func (c *census) members(t *Tree) (members []proctable.Process, sure bool) {
	roots, err := c.roots(t)
	if err == nil && len(roots) > 0 {
		members, err = proctable.Tree(roots...)
	}
	if err != nil {
		return t.guessMembers(), false
	}
	if len(members) == 0 && len(roots) > 0 && !t.foreign {
		return t.guessMembers(), false // our own children, hidden by hidepid
	}
	// A zombie may have handed us children since the orphans were listed.
	zombies := len(members) > 0
	members = slices.DeleteFunc(members, proctable.Process.Zombie)
	return members, len(members) > 0 || !zombies || t.foreign
}

func (c *census) roots(t *Tree) (roots []int, err error) {
	if !c.placed {
		c.placed, c.placeErr = true, c.keeper.placeOrphans()
	}
	if t.status == nil && t.main.PID != 0 && (!t.foreign || t.main.Alive()) {
		roots = append(roots, t.main.PID)
	}
	roots = slices.AppendSeq(roots, maps.Keys(t.orphans))
	if !t.foreign {
		return roots, c.placeErr
	}

	// A foreign tree's orphans go to somebody else, so they have to be sought.
	if c.tagged == nil && t.tag != NoTag {
		c.tagged, c.taggedErr = Tagged(func(tag Tag) bool { return c.keeper.treeTagged(tag) != nil })
	}
	roots = append(roots, c.tagged[t.tag.Base()]...)
	for _, p := range t.seen {
		if p.Alive() {
			roots = append(roots, p.PID)
		}
	}
	return topmost(roots), c.taggedErr
}

// topmost drops repeats, and the pids whose parent is listed too.
func topmost(pids []int) []int {
	slices.Sort(pids)
	pids = slices.Compact(pids)
	var top []int
	for _, pid := range pids {
		if p, err := proctable.Get(pid); err == nil {
			if _, nested := slices.BinarySearch(pids, p.Parent); nested {
				continue
			}
		}
		top = append(top, pid)
	}
	return top
}

// placeOrphans gives each new orphan to its tree. The kernel hands orphans to
// the main thread, and forks are made on another, so this costs nothing for the
// children that are known.
func (k *Keeper) placeOrphans() error {
	pids, err := proctable.ThreadChildren(k.self, k.self)
	for _, pid := range pids {
		if k.orphans[pid] != nil || k.childTree(pid) != nil {
			continue
		}
		_, reported := k.orphans[pid]
		if reported && k.heir == nil {
			continue
		}
		p, err := proctable.Get(pid)
		if err != nil {
			return err
		}
		t := k.home(p)
		k.orphans[pid] = t
		switch {
		case t != nil && t.orphans == nil:
			t.orphans = map[int]bool{pid: true}
		case t != nil:
			t.orphans[pid] = true
		case !p.Zombie():
			k.stray(p)
		}
	}
	return err
}

func (k *Keeper) home(orphan proctable.Process) *Tree {
	if t := k.treeTagged(TagOf(orphan.PID)); t != nil {
		return t
	}
	if t := k.session(orphan.Session); t != nil {
		return t
	}
	return k.heir
}

// guessMembers does without /proc. After the main process, its process group
// stands for the rest, or for PID 1's heir, the whole namespace.
func (t *Tree) guessMembers() []proctable.Process {
	target := -t.main.PID
	switch {
	case t.status == nil && t.main.PID != 0:
		return []proctable.Process{{PID: t.main.PID}}
	case t == t.keeper.heir && t.keeper.self == 1:
		target = -1
	case t.main.PID <= 1:
		return nil
	}
	if syscall.Kill(target, 0) != nil {
		return nil
	}
	return []proctable.Process{{PID: target, Name: "process group"}}
}
