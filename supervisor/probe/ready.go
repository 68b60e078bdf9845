package probe

import (
	"context"
	"errors"
	"sync/atomic"
	"syscall"
	"time"

	"tend/supervisor/config"
)

// A try's time limit grows between these, so that a slow check passes in the end.
const (
	firstLimit = 5 * time.Second
	lastLimit  = time.Minute
)

// probing counts the calls of Until in progress.
var probing atomic.Int64

// Until tries check until it passes, and returns nil, or until ctx ends. It
// calls failed whenever a try fails differently from the one before.
func Until(ctx context.Context, check config.Check, exec Exec, failed func(error)) error {
	probing.Add(1)
	defer probing.Add(-1)
	start := time.Now()
	var last error
	for ctx.Err() == nil {
		limit := min(max(firstLimit, time.Since(start).Truncate(firstLimit)), lastLimit)
		err := try(ctx, check, exec, limit)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil && (last == nil || err.Error() != last.Error()) {
			failed(err)
		}
		last = err
		select {
		case <-ctx.Done():
		case <-time.After(pause(check, err, time.Since(start), probing.Load())):
		}
	}
	return ctx.Err()
}

// pause returns how long to wait after a failed try. It is a share of the time
// waited so far, so the delay it adds is small beside the program's own, and it
// grows with the crowd, so a mass start is not starved by its probes.
func pause(check config.Check, err error, waited time.Duration, crowd int64) time.Duration {
	least, share := 20*time.Millisecond, waited/8 // the try cost the program some work
	switch {
	case check.Exec != nil:
		least, share = 50*time.Millisecond, waited/4
	case errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT):
		least, share = 2*time.Millisecond, waited/50
	}
	return min(max(least, share, least*time.Duration(crowd)/4), time.Second)
}
