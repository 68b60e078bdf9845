package cluster

import (
	"maps"
	"slices"
	"time"

	"tend/supervisor/config"
)

// database is the work for one URL. It is done in rounds, each a few statements
// however many locks there are, so no lock ever queues behind the others.
type database struct {
	pool  *Pool
	table table // only for serve
	woken chan struct{}

	// The Pool's lock guards the rest.
	releases map[hold]time.Time // to when the lease has run out anyway
	leases   map[hold]*Lease
	renewAt  time.Time
	claims   map[*claim]time.Time // to when the next try is due
}

// round is the work that is due.
type round struct {
	releases []hold
	leases   map[hold]*Lease
	claims   []*claim
}

func newDatabase(p *Pool, url config.Secret) *database {
	return &database{
		pool:     p,
		table:    table{url: url, host: p.host, timing: p.timing},
		woken:    make(chan struct{}, 1),
		releases: map[hold]time.Time{},
		leases:   map[hold]*Lease{},
		claims:   map[*claim]time.Time{},
	}
}

func (db *database) wake() {
	select {
	case db.woken <- struct{}{}:
	default:
	}
}

func (db *database) release(h hold) {
	delete(db.leases, h)
	db.releases[h] = time.Now().Add(db.pool.timing.lease)
}

// withdraw ends a claim, and gives back what it may have been granted.
func (db *database) withdraw(c *claim) {
	delete(db.claims, c)
	if l := db.leases[c.hold()]; l != nil {
		l.released.Store(true)
		delete(db.leases, l.hold)
	}
	// A lease being resumed stands for a copy that is already running.
	if c.maybeGranted && c.Token == 0 {
		db.release(c.hold())
	}
}

// serve runs rounds until no work is left.
func (db *database) serve() {
	defer db.table.disconnect()
	for db.pool.ctx.Err() == nil {
		r, wait, busy := db.plan(time.Now())
		if !busy {
			return
		}
		if wait <= 0 {
			wait = db.attempt(r)
		}
		select {
		case <-db.pool.ctx.Done():
		case <-db.woken:
		case <-time.After(wait):
		}
	}
}

// plan returns the work that is due, or else how long until some is. With no
// work at all it takes the database out of the Pool.
func (db *database) plan(now time.Time) (r round, wait time.Duration, busy bool) {
	db.pool.mu.Lock()
	defer db.pool.mu.Unlock()
	maps.DeleteFunc(db.releases, func(_ hold, end time.Time) bool { return now.After(end) })
	if len(db.releases)+len(db.leases)+len(db.claims) == 0 {
		delete(db.pool.databases, db.table.url)
		return r, 0, false
	}
	wait = time.Hour
	if len(db.releases) > 0 {
		r.releases, wait = slices.Collect(maps.Keys(db.releases)), 0
	}
	if len(db.leases) > 0 {
		wait = min(wait, db.renewAt.Sub(now))
		if !db.renewAt.After(now) {
			r.leases = maps.Clone(db.leases)
		}
	}
	for c, due := range db.claims {
		wait = min(wait, due.Sub(now))
		// Those nearly due come along, so that standbys fall into step.
		if due.Sub(now) < db.pool.timing.poll {
			r.claims = append(r.claims, c)
		}
	}
	return r, wait, true
}

// attempt runs a round and returns how long to pause after it.
func (db *database) attempt(r round) time.Duration {
	reused := db.table.conn != nil
	err := db.run(r)
	if err == nil {
		return 0
	}
	db.table.disconnect()
	err = unreachable(err)
	for _, l := range r.leases {
		l.renewalFailed(err)
	}
	if reused { // perhaps only the connection was bad
		return 0
	}
	for _, c := range r.claims {
		db.settle(c, c.failed(err, db.pool.timing.poll))
	}
	return db.pool.timing.poll
}

func (db *database) run(r round) error {
	if err := db.table.connect(db.pool.ctx); err != nil {
		return err
	}
	if err := db.renew(r.leases); err != nil {
		return err
	}
	if err := db.giveBack(r.releases); err != nil {
		return err
	}
	return db.try(r.claims)
}

func (db *database) renew(leases map[hold]*Lease) error {
	if len(leases) == 0 {
		return nil
	}
	asked := time.Now()
	kept, err := db.table.renew(db.pool.ctx, slices.Collect(maps.Keys(leases)))
	if err != nil {
		return err
	}
	for h, l := range leases {
		if kept[h.Owner] {
			l.extend(asked)
		} else {
			l.taken()
		}
	}
	db.pool.mu.Lock()
	defer db.pool.mu.Unlock()
	db.renewAt = asked.Add(db.pool.timing.renew)
	return nil
}

func (db *database) giveBack(holds []hold) error {
	if len(holds) == 0 {
		return nil
	}
	if err := db.table.release(db.pool.ctx, holds); err != nil {
		return err
	}
	db.pool.mu.Lock()
	defer db.pool.mu.Unlock()
	for _, h := range holds {
		delete(db.releases, h)
	}
	return nil
}

func (db *database) try(claims []*claim) error {
	if claims = db.stake(claims); len(claims) == 0 {
		return nil
	}
	asked := time.Now()
	standings, err := db.table.claim(db.pool.ctx, claims)
	if err != nil {
		return err
	}
	for _, c := range claims {
		if s := standings[c.owner]; s.Granted != 0 {
			db.settle(c, verdict{lease: newLease(db.pool, c, s.Granted, asked)})
		} else {
			db.settle(c, c.judge(s, db.pool.timing.poll))
		}
	}
	return nil
}

// stake returns the claims that are still wanted, marked as about to be tried.
func (db *database) stake(claims []*claim) (wanted []*claim) {
	db.pool.mu.Lock()
	defer db.pool.mu.Unlock()
	for _, c := range claims {
		if _, ok := db.claims[c]; ok {
			c.maybeGranted = true
			wanted = append(wanted, c)
		}
	}
	return wanted
}

// settle acts on a verdict and passes it to the claim's Acquire.
func (db *database) settle(c *claim, v verdict) {
	db.pool.mu.Lock()
	defer db.pool.mu.Unlock()
	if _, wanted := db.claims[c]; !wanted {
		return
	}
	if !v.unreachable {
		c.maybeGranted = v.lease != nil
	}
	switch {
	case v.lease != nil:
		delete(db.claims, c)
		if len(db.leases) == 0 {
			db.renewAt = time.Now().Add(db.pool.timing.renew)
		}
		db.leases[c.hold()] = v.lease
	case v.refusal != nil:
		db.withdraw(c)
	default:
		db.claims[c] = time.Now().Add(v.wait)
		if v.reason == "" {
			return
		}
	}
	c.tell(v)
}
