package cluster

import (
	"fmt"
	"time"
)

// rematch is the pause after finding a lock free but not getting it: another
// host was at the row, and the next look tells who won.
const rematch = 20 * time.Millisecond

// onceTries keeps a run from being skipped for one lost packet or slow login.
const onceTries = 3

// claim is an Acquire in progress.
type claim struct {
	Request
	// owner is unique, so a grant whose answer got lost is known on the next try.
	owner string
	news  chan verdict // holds the latest
	// maybeGranted is set while a try may have succeeded. The Pool's lock guards it.
	maybeGranted bool
	unanswered   int // tries; only for serve
}

func (c *claim) hold() hold { return hold{c.Name, c.owner} }

// verdict is the outcome of one try: a lease, a refusal, or else a wait.
type verdict struct {
	lease   *Lease
	refusal error

	wait        time.Duration
	reason      string // empty for a wait not worth a mention
	unreachable bool
}

// tell replaces any news that Acquire has not read. There is only one sender.
func (c *claim) tell(v verdict) {
	select {
	case <-c.news:
	default:
	}
	c.news <- v
}

// judge says what follows from a try that did not get the lock.
func (c *claim) judge(s standing, poll time.Duration) verdict {
	switch {
	case c.Token != 0 && s.Token != c.Token:
		return verdict{refusal: fmt.Errorf("%w: the lock has changed hands", ErrTaken)}
	case c.Token != 0:
		return verdict{wait: rematch}
	case s.SlotTaken:
		return verdict{refusal: fmt.Errorf("%w by %s", ErrTaken, s.Host)}
	case s.UntilSlot > 0:
		return c.early(s.UntilSlot, poll, "the database's clock has not reached the scheduled time")
	case s.Held && (c.Once || !c.Slot.IsZero()):
		return verdict{refusal: fmt.Errorf("%w by %s", ErrHeld, s.Host)}
	case s.Held:
		return verdict{wait: poll, reason: "held by " + s.Host}
	case s.UntilRested > 0:
		return c.early(s.UntilRested, poll, "pausing after a run on "+s.Host)
	}
	return verdict{wait: rematch}
}

func (c *claim) early(by seconds, poll time.Duration, reason string) verdict {
	// Looking again now and then catches a clock that was set.
	wait := time.Duration(min(float64(by), time.Minute.Seconds()) * float64(time.Second))
	switch {
	case c.Once:
		return verdict{refusal: fmt.Errorf("%w: %s", ErrTaken, reason)}
	case wait < poll:
		return verdict{wait: wait}
	}
	return verdict{wait: wait, reason: reason}
}

// failed says what follows from a try that got no answer.
func (c *claim) failed(err error, poll time.Duration) verdict {
	c.unanswered++
	switch {
	case !c.Once:
		return verdict{wait: poll, reason: err.Error(), unreachable: true}
	case c.unanswered < onceTries:
		return verdict{wait: poll, unreachable: true}
	}
	return verdict{refusal: err, unreachable: true}
}
