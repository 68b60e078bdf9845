package probe

import (
	"context"
	"sync"
	"time"

	"tend/supervisor/config"
)

// memoryInterval is long because measuring PSS walks a tree's page tables.
const memoryInterval = 2 * time.Second

// Monitor tries h.Check every h.Interval until it is stopped. It calls result
// for each failure, and with nil for the first pass after one. The failure that
// makes h.Failures in a row is reported as sick, and ends the monitor.
func Monitor(h config.Health, exec Exec, result func(err error, sick bool)) (stop func()) {
	failures := 0
	return repeat(h.Interval, func(ctx context.Context) bool {
		err := try(ctx, h.Check, exec, h.Timeout)
		switch {
		case ctx.Err() != nil:
		case err != nil:
			failures++
			sick := failures >= h.Failures
			result(err, sick)
			return !sick
		case failures > 0:
			failures = 0
			result(nil, false)
		}
		return true
	})
}

// Memory calls measure every two seconds until it is stopped, or until the
// bytes measured pass limit, which it reports once.
func Memory(limit config.Size, measure func() int64, exceeded func(used config.Size)) (stop func()) {
	return repeat(memoryInterval, func(ctx context.Context) bool {
		used := config.Size(measure())
		if used > limit && ctx.Err() == nil {
			exceeded(used)
		}
		return used <= limit
	})
}

// repeat calls step about every interval, for as long as it returns true. In
// between it holds only a timer, set when a step ends, so steps never overlap.
func repeat(interval time.Duration, step func(context.Context) bool) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var (
		mu    sync.Mutex
		timer *time.Timer
		arm   func()
	)
	run := func() {
		if ctx.Err() == nil && step(ctx) {
			arm()
		}
	}
	arm = func() {
		mu.Lock()
		defer mu.Unlock()
		if ctx.Err() == nil {
			timer = time.AfterFunc(aligned(time.Now(), interval), run)
		}
	}
	arm()
	return func() {
		mu.Lock()
		defer mu.Unlock()
		cancel()
		timer.Stop()
	}
}

// aligned stretches or shrinks interval to end on a beat that all monitors
// share: waking up costs more than a probe does.
func aligned(now time.Time, interval time.Duration) time.Duration {
	beat := interval
	if interval%time.Second == 0 {
		beat = time.Second
	}
	return now.Add(interval).Round(beat).Sub(now)
}
