package cluster

import (
	"context"
	"time"
)

// Each statement stands alone and takes all its locks in one JSON parameter, so
// a connection cut part way leaves no transaction holding rows. They use now(),
// which is never before the statement was sent and never after the present.
const (
	// owner is empty and expires is the run's end once a lease is released.
	createSQL = `
CREATE TABLE IF NOT EXISTS tend_locks (
	name    text PRIMARY KEY,
	token   bigint NOT NULL DEFAULT 0,
	host    text NOT NULL DEFAULT '',
	owner   text NOT NULL DEFAULT '',
	expires timestamptz NOT NULL DEFAULT 'epoch',
	slot    timestamptz NOT NULL DEFAULT 'epoch'
)`

	// The order keeps two hosts from waiting for each other.
	addSQL = `
INSERT INTO tend_locks (name)
SELECT json_array_elements_text($1) ORDER BY 1
ON CONFLICT DO NOTHING`

	renewSQL = `
WITH renewed AS (
	UPDATE tend_locks l SET expires = greatest(l.expires, now() + make_interval(secs => $2))
	FROM json_to_recordset($1) AS h(name text, owner text)
	WHERE l.name = h.name AND l.owner = h.owner
	RETURNING l.owner
)
SELECT coalesce(json_object_agg(owner, true), '{}') FROM renewed`

	releaseSQL = `
UPDATE tend_locks l SET owner = '', expires = now()
FROM json_to_recordset($1) AS h(name text, owner text)
WHERE l.name = h.name AND l.owner = h.owner`

	// A try that fails writes nothing and waits for nobody. Tokens keep up with
	// the clock, so they go on growing after the table is dropped or restored.
	claimSQL = `
WITH wanted AS (
	SELECT * FROM json_to_recordset($1) AS w(name text, owner text, slot timestamptz, every float8, token bigint)
), free AS (
	SELECT w.* FROM wanted w JOIN tend_locks l USING (name)
	WHERE l.owner = w.owner OR CASE
		WHEN w.token <> 0 THEN l.token = w.token
		ELSE (l.owner = '' AND w.every = 0 OR l.expires + make_interval(secs => w.every) <= now())
			AND (w.slot IS NULL OR w.slot > l.slot AND w.slot <= now())
	END
	FOR UPDATE OF l SKIP LOCKED
), granted AS (
	UPDATE tend_locks l SET
		token = CASE WHEN l.owner = f.owner OR f.token <> 0 THEN l.token
			ELSE greatest(l.token + 1, (extract(epoch FROM now()) * 1000)::bigint) END,
		host = $3::json #>> '{}',
		owner = f.owner,
		expires = greatest(l.expires, now() + make_interval(secs => $2)),
		slot = greatest(l.slot, f.slot)
	FROM free f WHERE l.name = f.name
	RETURNING l.owner, l.token
)
SELECT coalesce(json_object_agg(w.owner, json_build_object(
	'Granted', g.token,
	'Token', l.token,
	'Host', l.host,
	'Held', l.owner NOT IN ('', w.owner) AND l.expires > now(),
	'SlotTaken', l.owner <> w.owner AND w.slot <= l.slot,
	'UntilSlot', extract(epoch FROM w.slot - now()),
	'UntilRested', CASE WHEN l.owner <> w.owner AND w.every > 0 THEN extract(epoch FROM l.expires - now()) + w.every END
)), '{}')
FROM wanted w JOIN tend_locks l USING (name) LEFT JOIN granted g ON g.owner = w.owner`
)

type seconds float64

// wanted is a claim as claimSQL takes it.
type wanted struct {
	hold
	Slot  time.Time `json:"slot,omitzero"`
	Every seconds   `json:"every"`
	Token int64     `json:"token"`
}

// standing is claimSQL's answer: a new token, or how the lock stood.
type standing struct {
	Granted, Token         int64
	Host                   string
	Held, SlotTaken        bool
	UntilSlot, UntilRested seconds
}

// renew returns the owners whose leases were still theirs.
func (t *table) renew(ctx context.Context, holds []hold) (kept map[string]bool, err error) {
	err = t.query(ctx, renewSQL, &kept, holds, t.timing.lease.Seconds())
	return kept, err
}

func (t *table) release(ctx context.Context, holds []hold) error {
	return t.query(ctx, releaseSQL, nil, holds)
}

// claim tries for each lock and returns the standings by owner. A lock never
// seen before has none, and is added for the next try.
func (t *table) claim(ctx context.Context, claims []*claim) (standings map[string]standing, err error) {
	locks := make([]wanted, len(claims))
	for i, c := range claims {
		locks[i] = wanted{c.hold(), c.Slot.UTC(), seconds(c.Every.Seconds()), c.Token}
	}
	if err := t.query(ctx, claimSQL, &standings, locks, t.timing.lease.Seconds(), t.host); err != nil {
		return nil, err
	}
	var unseen []string
	for _, lock := range locks {
		if _, ok := standings[lock.Owner]; !ok {
			unseen = append(unseen, lock.Name)
		}
	}
	if unseen != nil {
		err = t.query(ctx, addSQL, nil, unseen)
	}
	return standings, err
}
