package supervisor

import (
	"context"
	"errors"
	"time"

	"tend/supervisor/cluster"
	"tend/supervisor/guard"
	"tend/supervisor/lifecycle"
	"tend/supervisor/process"
)

// resumeTime is how long a tend that has taken a program back tries to take
// its lease back too. The old guard keeps the true deadline meanwhile.
const resumeTime = 5 * time.Second

// A lease is a slot's cluster lock, from Acquire to Release.
type lease struct {
	cancel  context.CancelFunc
	token   int64
	granted *cluster.Lease
	guard   *guard.Guard
}

func (s *Supervisor) guardTag(id lifecycle.ID) process.Tag {
	return process.NewTag(s.instance.Name+" guards", key(id))
}

func (s *Supervisor) acquire(sl *slot, e lifecycle.Acquire) {
	ctx, cancel := context.WithCancel(context.Background())
	sl.lease = &lease{cancel: cancel}
	request := cluster.Request{Slot: e.For, Every: e.Every, Once: e.Once}
	s.obtain(ctx, sl, request, lifecycle.LockGranted{ID: sl.id}, func(err error) lifecycle.Event {
		if sl.spec.Job == nil { // only a job's run can be refused, so this is trouble of our own
			during := s.forLease(sl)
			time.AfterFunc(cluster.RenewInterval, func() {
				during(func() {
					s.release(sl)
					s.acquire(sl, e)
				})
			})
			return lifecycle.LockDelayed{ID: sl.id, Reason: err.Error(), Unreachable: true}
		}
		return lifecycle.LockRefused{ID: sl.id, Reason: err.Error(), Overlap: !errors.Is(err, cluster.ErrTaken)}
	})
}

// resumeLease renews the lease of a program that was taken back, or has it stopped.
func (s *Supervisor) resumeLease(sl *slot, token int64, old *guard.Guard) {
	ctx, cancel := context.WithTimeout(context.Background(), resumeTime)
	sl.lease = &lease{cancel: cancel, token: token, guard: old}
	lost := func(err error) lifecycle.Event {
		within := cluster.StopTime
		if errors.Is(err, cluster.ErrTaken) {
			within = 0
		}
		return lifecycle.LockLost{ID: sl.id, Reason: "it could not be taken back: " + err.Error(), Within: within}
	}
	if token == 0 || sl.spec.Process.ClusterLock == "" {
		s.send(lost(errors.New("there is no record of it")))
		return
	}
	s.obtain(ctx, sl, cluster.Request{Token: token}, lifecycle.TimePassed{}, lost)
}

// obtain gets the lease and sets a guard on it, in the background.
func (s *Supervisor) obtain(ctx context.Context, sl *slot, request cluster.Request, granted lifecycle.Event, refused func(error) lifecycle.Event) {
	request.URL, request.Name = sl.spec.Process.ClusterLock, sl.id.Program
	during, l, id, ward, stop := s.forLease(sl), sl.lease, sl.id, sl.tag, sl.spec.StopSignal
	go func() {
		got, err := s.pool.Acquire(ctx, request, func(reason string, unreachable bool) {
			during(func() { s.step(lifecycle.LockDelayed{ID: id, Reason: reason, Unreachable: unreachable}) })
		})
		if err != nil {
			during(func() { s.step(refused(err)) })
			return
		}
		told := make(chan struct{}) // a loss must not overtake the grant
		defer close(told)
		g, err := guard.Watch(s.keeper, got, s.guardTag(id), ward, stop, func(deadline time.Time, reason string) {
			go func() {
				<-told
				during(func() { s.step(lifecycle.LockLost{ID: id, Reason: reason, Within: time.Until(deadline)}) })
			}()
		})
		s.tasks.Post(func() {
			if sl.lease != l || err != nil {
				g.Dismiss()
				got.Release()
				during(func() { s.step(refused(err)) })
				return
			}
			l.guard.Dismiss()
			l.token, l.granted, l.guard = got.Token, got, g
			s.step(granted)
		})
	}()
}

func (s *Supervisor) release(sl *slot) {
	l := sl.lease
	sl.lease = nil
	l.cancel()
	l.guard.Dismiss()
	if l.granted != nil {
		l.granted.Release()
	}
}
