package supervisor

import (
	"fmt"
	"log/slog"
	"syscall"

	"tend/proctable"
	"tend/supervisor/cascade"
	"tend/supervisor/config"
	"tend/supervisor/guard"
	"tend/supervisor/lifecycle"
	"tend/supervisor/process"
	"tend/supervisor/state"
)

// takeBack applies the first config. The process table, not the state file, is
// the judge of what is running: the file may lag, or be lost.
func (s *Supervisor) takeBack(cfg *config.Config, stored state.State, handed *handover) {
	if stored.Epoch == "" || stored.Epoch != proctable.Epoch() {
		stored = stored.Lasting()
	}
	found := s.findSurvivors(stored.Slots)
	if len(found) == 0 && handed == nil {
		forgive(stored.Slots)
	}
	past := s.reconstruct(stored.Slots, s.front.join(cfg), found)
	records := make([]lifecycle.Record, len(past))
	for i, r := range past {
		records[i] = r.Record
	}

	// Slots must have their trees before any effect on those is carried out.
	var later []lifecycle.Effect
	for _, effect := range s.configure(cfg, records) {
		if e, ok := effect.(lifecycle.Assign); ok {
			s.assign(e)
		} else {
			later = append(later, effect)
		}
	}
	for _, r := range past {
		sl := s.slots[r.ID]
		if sl == nil {
			continue
		}
		if r.Tag != process.NoTag {
			s.retag(sl, r.Tag)
		}
		if r.Live() {
			s.adopt(sl, r, found)
		}
		if r.Live() || r.State == lifecycle.Backoff && r.Want == lifecycle.Up {
			s.sockets.Recover(sl.id, sl.spec.Process.Listen, stored.Sockets, handed.sockets(), found.claim(r.Tag))
		}
	}
	for _, effect := range later {
		s.carryOut(effect)
	}
	for _, tree := range found {
		s.seeOff(eldest(tree))
	}
}

// forgive is for when nothing is left of the earlier tend: its last troubles
// are not this one's, so what had failed or was running simply starts.
func forgive(records []state.Slot) {
	for i := range records {
		if r := &records[i]; !r.Job && r.State != lifecycle.Done {
			r.State = lifecycle.Stopped
		}
	}
}

// reconstruct returns the records as the earlier tend would write them now.
func (s *Supervisor) reconstruct(records []state.Slot, cfg *config.Config, found survivors) []state.Slot {
	records = s.withUnrecorded(records, cfg, found)
	if len(records) == 0 {
		return nil
	}
	specs := map[lifecycle.ID]*config.Spec{}
	for _, p := range cfg.Programs {
		for replica, spec := range p.Replicas {
			specs[lifecycle.ID{Program: p.Name, Replica: replica}] = spec
		}
	}
	for i := range records {
		r := &records[i]
		spec, missed := specs[r.ID], found.correct(r)
		if spec == nil {
			continue
		}
		if missed {
			r.Shell, r.Lease = spec.Process.Command.Shell, spec.Process.ClusterLock != ""
		}
		s.spareIfIrreplaceable(r, spec)
	}
	return records
}

// withUnrecorded adds the slots of cfg that have a past and no record of it:
// those with processes, and new replicas of a program that was stopped by hand.
func (s *Supervisor) withUnrecorded(records []state.Slot, cfg *config.Config, found survivors) []state.Slot {
	if len(records) == 0 && len(found) == 0 {
		return nil
	}
	index, wants := make(map[lifecycle.ID]int, len(records)), map[string]lifecycle.Want{}
	for i, r := range records {
		index[r.ID] = i
		if want, ok := wants[r.Program]; !ok || r.Want < want {
			wants[r.Program] = r.Want
		}
	}
	for _, p := range cfg.Programs {
		for replica := range p.Replicas {
			id := lifecycle.ID{Program: p.Name, Replica: replica}
			tag := s.firstTag(id)
			want, known := wants[p.Name]
			switch i, recorded := index[id]; {
			case !recorded && (known || found[tag] != nil):
				records = append(records, state.Slot{ID: id, Want: want, Tag: tag})
			case !recorded:
			case records[i].Want == lifecycle.Gone:
				records[i].Want = want // it is back in the config
			case records[i].Tag == process.NoTag:
				records[i].Tag = tag
			}
		}
	}
	return records
}

// spareIfIrreplaceable does as a reload would: a process is not stopped for a
// command that can't be run.
func (s *Supervisor) spareIfIrreplaceable(r *state.Slot, spec *config.Spec) {
	working := r.State == lifecycle.Starting || r.State == lifecycle.Running
	if !working || r.Job || r.Digest == "" || r.Digest == spec.Process.Digest() {
		return
	}
	if err := runnable(r.ID, spec, s.environ); err != nil {
		r.Digest = ""
		s.log.report(slog.LevelWarn, r.Program, fmt.Sprintf("keeps its old process, as its new command can't be run (%v): mend that, then restart it", err))
	}
}

func (s *Supervisor) retag(sl *slot, tag process.Tag) {
	if s.tags[sl.tag.Base()] == sl {
		delete(s.tags, sl.tag.Base())
	}
	sl.tag, s.tags[tag.Base()] = tag, sl
}

// adopt gives a slot the run that r describes: its output, its tree and its lease.
func (s *Supervisor) adopt(sl *slot, r state.Slot, found survivors) {
	sl.run = &run{shell: r.Shell}
	if ready := sl.spec.Ready; ready != nil && ready.Log != nil && r.State < lifecycle.Running {
		sl.state = lifecycle.Launching
		s.syncChecks(sl) // before its waiting output is read
	}
	if err := sl.output.Resume(); err != nil && r.Main().Alive() && !s.isFront(sl) {
		s.log.report(slog.LevelWarn, sl.name, "its output can't be taken back, until it restarts: "+err.Error())
	}
	if sl.spec.Process.Notify {
		_, _ = s.notifyAt()
	}
	sl.run.tree = s.keeper.Adopt(r.Main(), r.Tag, r.Shell, s.observer(sl))
	if r.Lease {
		s.resumeLease(sl, r.Token, s.inheritGuard(sl.id, found))
	}
}

// inheritGuard returns nil if the slot's guard has not survived.
func (s *Supervisor) inheritGuard(id lifecycle.ID, found survivors) *guard.Guard {
	tag := s.guardTag(id)
	guards := found[tag]
	if len(guards) == 0 {
		return nil
	}
	if found[tag] = guards[1:]; len(guards) == 1 {
		delete(found, tag)
	}
	return guard.Inherit(s.keeper, guards[0].ID)
}

// seeOff ends a tree that no slot has claimed.
func (s *Supervisor) seeOff(first survivor) {
	done, gone := s.helpers.count(), func() {}
	var tree *process.Tree
	tree = s.keeper.Adopt(first.ID, first.tag, false, process.Observer{Emptied: func() {
		s.helpers.track(tree, false)
		gone()
		done()
	}})
	s.helpers.track(tree, true)
	switch {
	case s.tagsGuard(first.tag):
		tree.Kill()
	case s.tagsHelper(first.tag): // a hook, which gets its time
		tree.Stop(cascade.Plan{Signal: syscall.SIGTERM, Told: func(proctable.Process) bool { return true }})
		tree.KillIn(hookTime)
	default:
		// With no record to tell, it may be any program under an old name.
		s.log.warn(fmt.Sprintf("stopping %s before anything starts: an earlier tend started it, and the config no longer has it", cascade.Describe(first.Process)))
		gone = s.holdStarts()
		tree.Stop(cascade.Plan{Signal: syscall.SIGTERM})
		tree.KillIn(config.Defaults().StopTimeout)
	}
}
