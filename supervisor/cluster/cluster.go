// Package cluster keeps a program to one host at a time, with leases in a
// PostgreSQL table.
//
// A lease runs out by the database's clock. Its holder counts from before it
// asked, on its own monotonic clock, so it always gives up first, whatever the
// hosts think the time is. Each database is served by one goroutine and one
// connection, which exist only while a lease is held or wanted.
//
// Callbacks must not block.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"tend/supervisor/config"
)

// The durations of a lease. A standby takes over at most LeaseTime and
// PollInterval after the holder's death.
const (
	LeaseTime     = 13 * time.Second       // how long the database honours a renewal
	RenewInterval = 2 * time.Second        // between renewals
	Margin        = time.Second            // from the holder's deadline to the lease's end
	StopTime      = 4 * time.Second        // from giving a lease up to the deadline
	PollInterval  = 500 * time.Millisecond // between a standby's tries, and after a failure
	CallTimeout   = 2 * time.Second        // for one statement, or connecting to one host
)

// maxName keeps a name well within what a PostgreSQL index can hold.
const maxName = 2000

// Acquire's errors wrap one of these, unless ctx ended or the name is unfit.
var (
	ErrTaken       = errors.New("the run is taken")
	ErrHeld        = errors.New("the lock is held")
	ErrUnreachable = errors.New("the database is unreachable")
	ErrClosed      = errors.New("cluster locks are closed")
)

// Request says which lease is wanted. With just URL and Name it is a service's.
type Request struct {
	URL  config.Secret
	Name string
	// Slot is the time that a scheduled run is for. It is granted once at
	// most, not before the database's clock reaches it, and not after a later one.
	Slot time.Time
	// Every holds the lease back for that long after the last run's end.
	Every time.Duration
	// Once fails rather than wait for anything but a few tries at the database.
	Once bool
	// Token resumes the lease that had it, if nobody has had the lock since.
	// Slot and Every are then ignored.
	Token int64
}

// timing is the exported durations, in a form that tests can shorten.
type timing struct{ lease, renew, margin, stop, poll, call time.Duration }

// Pool holds this host's leases.
type Pool struct {
	timing timing
	host   string
	ctx    context.Context // ends with Close
	cancel context.CancelFunc

	mu        sync.Mutex // also guards the databases' lists
	databases map[config.Secret]*database
	closing   bool
	serving   sync.WaitGroup
}

// NewPool returns a Pool. It connects to nothing until a lease is wanted.
func NewPool() *Pool {
	host, _ := os.Hostname() // only ever shown
	ctx, cancel := context.WithCancel(context.Background())
	return &Pool{
		timing:    timing{LeaseTime, RenewInterval, Margin, StopTime, PollInterval, CallTimeout},
		host:      host,
		ctx:       ctx,
		cancel:    cancel,
		databases: map[config.Secret]*database{},
	}
}

// Acquire blocks until the lease is granted or refused, or ctx ends. Meanwhile
// it calls waiting, if any, whenever the reason for the wait changes.
//
// A Slot is refused with ErrTaken if some host has had it, and with ErrHeld
// while an earlier run is going. A Token is refused with ErrTaken. With Once,
// what would be a wait is ErrHeld, ErrUnreachable, or ErrTaken if it is too early.
func (p *Pool) Acquire(ctx context.Context, req Request, waiting func(reason string, unreachable bool)) (*Lease, error) {
	if len(req.Name) > maxName || strings.ContainsRune(req.Name, 0) {
		return nil, fmt.Errorf("a cluster lock's name must be text of at most %d bytes", maxName)
	}
	c := &claim{Request: req, owner: rand.Text(), news: make(chan verdict, 1)}
	if !p.update(req.URL, func(db *database) { db.claims[c] = time.Time{} }) {
		return nil, ErrClosed
	}
	for reason := ""; ; {
		select {
		case <-ctx.Done():
			p.update(req.URL, func(db *database) { db.withdraw(c) })
			return nil, ctx.Err()
		case <-p.ctx.Done():
			return nil, ErrClosed
		case v := <-c.news:
			if v.lease != nil || v.refusal != nil {
				return v.lease, v.refusal
			}
			if v.reason != reason && waiting != nil {
				reason = v.reason
				waiting(reason, v.unreachable)
			}
		}
	}
}

// update edits the work for a database, and has it served. It reports false if
// the Pool is closed.
func (p *Pool) update(url config.Secret, edit func(*database)) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closing {
		return false
	}
	db := p.databases[url]
	if db == nil {
		db = newDatabase(p, url)
		p.databases[url] = db
		p.serving.Go(db.serve)
	}
	edit(db)
	db.wake()
	return true
}

// Close waits, for CallTimeout at most, until the releases so far have reached
// their databases. Other leases stay granted, for a later tend to resume, but
// are no longer renewed.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closing = true
	for _, db := range p.databases {
		for c := range db.claims {
			db.withdraw(c)
		}
		clear(db.leases)
		db.wake()
	}
	p.mu.Unlock()

	defer p.cancel()
	defer time.AfterFunc(p.timing.call, p.cancel).Stop()
	p.serving.Wait()
}
