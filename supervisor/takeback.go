package supervisor

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"syscall"

	"tend/proctable"
	"tend/supervisor/cascade"
	"tend/supervisor/config"
	"tend/supervisor/guard"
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

// takeBack applies the first config. The process table, not the state file, is
// the judge of what is running: the file may lag, or be lost.
func (s *Supervisor) takeBack(cfg *config.Config, stored state.State, handed *handover) {
	if stored.Epoch != proctable.Epoch() || stored.Epoch == "" {
		stored = stored.Lasting()
	}
	found := s.findSurvivors()
	anyFound := len(found) > 0

	slots := s.withUnrecorded(stored.Slots, s.front.join(cfg), found)
	records := make([]lifecycle.Record, len(slots))
	for i := range slots {
		sl := &slots[i]
		found.update(sl, handed != nil)
		// With nothing left of the old tend, its last troubles are not the new one's.
		if !anyFound && handed == nil && !sl.Job && sl.State != lifecycle.Done {
			sl.State = lifecycle.Stopped
		}
		records[i] = sl.Record
	}

	// Slots must have their trees before any effect on those is carried out.
	effects := s.configure(cfg, records)
	for _, effect := range effects {
		if e, ok := effect.(lifecycle.Assign); ok {
			s.assign(e)
		}
	}
	for _, stored := range slots {
		if sl := s.slots[stored.ID]; sl != nil && stored.Tag != process.NoTag {
			s.retag(sl, stored.Tag)
		}
	}
	for _, old := range slots {
		if old.Live() {
			sl := s.slots[old.ID]
			s.adopt(sl, old, found)
			s.sockets.Recover(sl.id, sl.spec.Process.Listen, stored.Sockets, handed.sockets(), found.pids(old.Tag))
			delete(found, old.Tag.Base())
		}
	}
	for _, effect := range effects {
		if _, done := effect.(lifecycle.Assign); !done {
			s.carryOut(effect)
		}
	}
	s.disown(found)
}

func (s *Supervisor) findSurvivors() survivors {
	owners := []process.Tag{process.NewTag(s.instance.Name, ""), process.NewTag(s.helpers.owner, ""), s.guardTag(lifecycle.ID{})}
	tagged, _ := process.Tagged(func(tag process.Tag) bool { return slices.ContainsFunc(owners, tag.SameOwner) })
	found := survivors{}
	for base, pids := range tagged {
		for _, pid := range pids {
			// A zombie counts only where it is ours to reap, after an upgrade.
			if p, err := proctable.Get(pid); err == nil && (!p.Zombie() || p.Parent == s.info.PID) {
				found[base] = append(found[base], survivor{p, process.TagOf(pid)})
			}
		}
	}
	for _, list := range found {
		slices.SortFunc(list, func(a, b survivor) int { return cmp.Or(cmp.Compare(a.Start, b.Start), a.PID-b.PID) })
	}
	return found
}

func (found survivors) pids(tag process.Tag) (pids []int) {
	for _, p := range found[tag.Base()] {
		pids = append(pids, p.PID)
	}
	return pids
}

// withUnrecorded adds a slot for each of cfg's that has processes and no record.
func (s *Supervisor) withUnrecorded(slots []state.Slot, cfg *config.Config, found survivors) []state.Slot {
	if len(found) == 0 {
		return slots
	}
	index := make(map[lifecycle.ID]int, len(slots))
	for i, sl := range slots {
		index[sl.ID] = i
	}
	for _, p := range cfg.Programs {
		for replica, spec := range p.Replicas {
			id := lifecycle.ID{Program: p.Name, Replica: replica}
			tag := process.NewTag(s.instance.Name, key(id))
			i, recorded := index[id]
			if found[tag] == nil || recorded && slots[i].Tag != process.NoTag {
				continue
			}
			if !recorded {
				i, slots = len(slots), append(slots, state.Slot{})
			}
			sl := &slots[i]
			sl.ID, sl.Tag, sl.Shell, sl.Lease = id, tag, spec.Process.Command.Shell, spec.Process.ClusterLock != ""
		}
	}
	return slots
}

// update corrects a record by what is running.
func (found survivors) update(sl *state.Slot, upgraded bool) {
	list := found[sl.Tag.Base()]
	recorded := proctable.ID{PID: sl.PID, Start: sl.Start}
	switch {
	case len(list) == 0:
		// A job's run may have come and gone unseen, and must not be made again.
		if sl.State == lifecycle.Launching && (upgraded || !sl.Job) {
			sl.State = lifecycle.Stopped
		}
	case sl.PID != 0 && (recorded.Alive() || list[0].tag == sl.Tag):
	default:
		// A run began after the record was written. Its main process, if it
		// lives, is the oldest and leads a session.
		oldest := list[0]
		sl.State, sl.Digest, sl.Cause, sl.Why = lifecycle.Starting, sl.Planned, lifecycle.NoCause, ""
		sl.Tag, sl.Began, sl.PID, sl.Start = oldest.tag, oldest.Started(), 0, 0
		if oldest.Session == oldest.PID {
			sl.PID, sl.Start = oldest.PID, oldest.Start
		}
	}
}

func (s *Supervisor) retag(sl *slot, tag process.Tag) {
	if s.tags[sl.tag.Base()] == sl {
		delete(s.tags, sl.tag.Base())
	}
	sl.tag, s.tags[tag.Base()] = tag, sl
}

func (s *Supervisor) adopt(sl *slot, old state.Slot, found survivors) {
	sl.run = &run{shell: old.Shell}
	if ready := sl.spec.Ready; ready != nil && ready.Log != nil && old.State < lifecycle.Running {
		sl.state = lifecycle.Launching
		s.syncChecks(sl) // before its waiting output is read
	}
	if err := sl.output.Resume(); err != nil && old.PID != 0 && !s.isFront(sl) {
		s.log.report(slog.LevelWarn, sl.name, "its output can't be taken back, until it restarts: "+err.Error())
	}
	if sl.spec.Process.Notify {
		_, _ = s.notifyAt()
	}
	sl.run.tree = s.keeper.Adopt(proctable.ID{PID: old.PID, Start: old.Start}, old.Tag, old.Shell, s.observer(sl))

	if old.Lease {
		var oldGuard *guard.Guard
		if guards := found[s.guardTag(sl.id)]; len(guards) > 0 {
			oldGuard = guard.Inherit(s.keeper, guards[0].ID)
			found[s.guardTag(sl.id)] = guards[1:]
		}
		s.resumeLease(sl, old.Token, oldGuard)
	}
}

// disown sees off the survivors that no slot has claimed: hooks get their time,
// guards are dismissed, and programs that neither the config nor the state
// knows any more are stopped.
func (s *Supervisor) disown(found survivors) {
	for base, list := range found {
		if len(list) == 0 {
			continue
		}
		done := s.helpers.count()
		var tree *process.Tree
		tree = s.keeper.Adopt(list[0].ID, base, false, process.Observer{
			Emptied: func() { s.helpers.track(tree, false); done() },
		})
		s.helpers.track(tree, true)
		switch {
		case base.SameOwner(s.guardTag(lifecycle.ID{})):
			tree.Kill()
		case base.SameOwner(process.NewTag(s.helpers.owner, "")):
			tree.Stop(cascade.Plan{Signal: syscall.SIGTERM, Told: func(proctable.Process) bool { return true }})
			tree.KillIn(hookTime)
		default:
			s.log.warn(fmt.Sprintf("stopping %s, which an earlier tend started and the config no longer has", cascade.Describe(list[0].Process)))
			tree.Stop(cascade.Plan{Signal: syscall.SIGTERM})
			tree.KillIn(config.Defaults().StopTimeout)
		}
	}
}
