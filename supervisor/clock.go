package supervisor

import (
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"tend/supervisor/lifecycle"
)

// A clock tells the core the time, and rings when the core asked to be woken.
type clock struct {
	origin time.Time
	ring   func()

	timer *time.Timer
	mono  time.Duration // what timer is set to

	// A Go timer would miss a suspend or a step of the wall clock. This is a
	// timerfd, which the kernel fires at a wall time and whenever that is set.
	alarm *os.File
	wall  time.Time
	// spent has the alarm set anew. The same time may be asked for again, if
	// the clock was set back just after it rang.
	spent atomic.Bool
}

func newClock(ring func()) *clock {
	c := &clock{origin: time.Now(), ring: ring, mono: lifecycle.Never}
	c.timer = time.AfterFunc(lifecycle.Never, ring)
	c.timer.Stop()
	return c
}

func (c *clock) now() lifecycle.Now {
	t := time.Now()
	return lifecycle.Now{Mono: t.Sub(c.origin), Wall: t.Round(0)}
}

func (c *clock) wakeAt(mono time.Duration, wall time.Time) {
	if (c.spent.Swap(false) || !wall.Equal(c.wall)) && !c.setAlarm(wall) {
		// Short of descriptors: look at the wall clock now and then instead.
		mono = min(mono, c.now().Mono+min(time.Until(wall), time.Minute))
	}
	switch mono {
	case c.mono:
	case lifecycle.Never:
		c.timer.Stop()
	default:
		c.timer.Reset(mono - c.now().Mono)
	}
	c.mono = mono
}

func (c *clock) setAlarm(wall time.Time) bool {
	if c.alarm == nil {
		fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
		if err != nil {
			return false
		}
		c.alarm = os.NewFile(uintptr(fd), "alarm")
		go func() {
			for count := make([]byte, 8); ; c.ring() {
				_, _ = c.alarm.Read(count) // fails, once, when the clock was set
				c.spent.Store(true)
			}
		}()
	}
	var when unix.ItimerSpec
	if !wall.IsZero() {
		when.Value = unix.NsecToTimespec(wall.UnixNano())
	}
	raw, _ := c.alarm.SyscallConn()
	_ = raw.Control(func(fd uintptr) {
		_ = unix.TimerfdSettime(int(fd), unix.TFD_TIMER_ABSTIME|unix.TFD_TIMER_CANCEL_ON_SET, &when, nil)
	})
	c.wall = wall
	return true
}
