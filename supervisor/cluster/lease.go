package cluster

import (
	"sync"
	"sync/atomic"
	"time"

	"tend/supervisor/config"
)

// Lease is a granted lock. It renews itself until it is released or lost.
type Lease struct {
	// Token is greater than that of every earlier lease of the same name.
	Token int64

	pool     *Pool
	url      config.Secret
	hold     hold
	released atomic.Bool

	mu       sync.Mutex // keeps the callbacks in order
	deadline time.Time
	alarm    *time.Timer // gives the lease up in time for the deadline
	trouble  error       // why the last renewal failed
	loss     string      // why the lease was lost, once it is
	renewed  func(time.Time)
	lost     func(time.Time, string)
}

// hold identifies one grant of a lock.
type hold struct {
	Name  string `json:"name"`
	Owner string `json:"owner"`
}

func newLease(p *Pool, c *claim, token int64, asked time.Time) *Lease {
	l := &Lease{
		Token: token, pool: p, url: c.URL, hold: c.hold(),
		renewed: func(time.Time) {}, lost: func(time.Time, string) {},
	}
	l.extend(asked)
	return l
}

// Watch follows the lease. A deadline is the time by which this host's copy of
// the program must be dead.
//
// Watch calls renewed before it returns, and again after each renewal. It calls
// lost once: StopTime before the deadline if renewals keep failing, or with a
// deadline of now if the lock turns out to be another's. A lost lease is never
// renewed again, and should still be released when the program has ended.
func (l *Lease) Watch(renewed func(deadline time.Time), lost func(deadline time.Time, reason string)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewed, l.lost = renewed, lost
	renewed(l.deadline)
	if l.loss != "" {
		lost(l.deadline, l.loss)
	}
}

// Release gives the lock back, in the background. It is ahead of any later
// Acquire, and may be called more than once.
func (l *Lease) Release() {
	if !l.released.Swap(true) {
		l.pool.update(l.url, func(db *database) { db.release(l.hold) })
	}
}

// ifLive runs f with the lease locked, unless the lease is over.
func (l *Lease) ifLive(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.loss == "" && !l.released.Load() && l.pool.ctx.Err() == nil {
		f()
	}
}

// extend records a grant or renewal that was asked for at the given time.
func (l *Lease) extend(asked time.Time) {
	l.ifLive(func() {
		t := l.pool.timing
		l.deadline, l.trouble = asked.Add(t.lease-t.margin), nil
		if l.alarm != nil {
			l.alarm.Stop()
		}
		l.alarm = time.AfterFunc(time.Until(l.deadline)-t.stop, l.expire)
		l.renewed(l.deadline)
	})
}

func (l *Lease) renewalFailed(err error) { l.ifLive(func() { l.trouble = err }) }

func (l *Lease) expire() {
	l.ifLive(func() {
		switch {
		case time.Until(l.deadline) > l.pool.timing.stop: // renewed as the alarm went off
		case l.trouble != nil:
			l.lose(l.trouble.Error())
		default:
			l.lose("the lock was not renewed in time")
		}
	})
}

func (l *Lease) taken() {
	l.ifLive(func() {
		l.deadline = time.Now()
		l.lose("the database no longer has this host as the holder")
	})
}

func (l *Lease) lose(reason string) {
	l.loss = reason
	l.pool.update(l.url, func(db *database) { delete(db.leases, l.hold) })
	l.lost(l.deadline, reason)
}
