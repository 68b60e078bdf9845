package output

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	reportPeriod     = time.Minute
	reportsPerPeriod = 20 // one full disk can fail thousands of files
)

// reporter rations reports of trouble.
type reporter struct {
	tell func(string)

	mu    sync.Mutex
	since time.Time
	count int
}

func (r *reporter) allow() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) > reportPeriod {
		r.since, r.count = time.Now(), 0
	}
	r.count++
	return r.count <= reportsPerPeriod
}

// alarm tracks one thing that can fail and recover, and tells of a failure at
// most once a period. Its owner serialises calls to raise and clear.
type alarm struct {
	cause  atomic.Pointer[string] // nil while all is well
	told   bool
	toldAt time.Time
}

func (a *alarm) raise(r *reporter, cause, consequence string) {
	a.cause.Store(&cause)
	if !a.told && time.Since(a.toldAt) > reportPeriod && r.allow() {
		a.told, a.toldAt = true, time.Now()
		r.tell(cause + "; " + consequence)
	}
}

func (a *alarm) clear(r *reporter, subject string) {
	a.cause.Store(nil)
	if a.told {
		a.told = false
		r.tell(subject + " works again")
	}
}
