package chaos

import (
	"bufio"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"tend/proctable"
	"tend/supervisor/control"
)

// A worker is one life of testdata/chaos/worker.go, as it has told it.
type worker struct {
	proctable.ID
	born          int64 // in Unix nanoseconds; it also marks its lines
	slot, version string
	signalled     bool
	done          int64 // when it ended by itself
	lines         int   // that it had printed by then
	dead          bool

	doomed bool      // the test has had it killed
	asked  time.Time // no later than the start of its stop
}

func (k worker) program() string { return k.slot[:strings.IndexByte(k.slot, ':')] }

func (k worker) String() string { return fmt.Sprintf("%s (pid %d, born %d)", k.slot, k.PID, k.born) }

// A witness hears from all workers, and judges each birth and death.
type witness struct {
	fail func(check, format string, args ...any)

	mu      sync.Mutex
	workers []*worker
	living  []*worker
	ending  bool // tend has been told to shut down
}

func (wi *witness) serve(l *net.UnixListener) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return
		}
		go wi.hear(conn)
	}
}

func (wi *witness) hear(conn *net.UnixConn) {
	defer conn.Close()
	k, twin, said := new(worker), false, bufio.NewScanner(conn)
	said.Scan()
	if _, err := fmt.Sscanln(strings.TrimPrefix(said.Text(), "born"), &k.born, &k.slot, &k.version, &twin); err != nil {
		return // killed at birth
	}
	if peer, err := control.Peer(conn); err == nil {
		p, _ := proctable.Get(int(peer.Pid))
		k.ID = proctable.ID{PID: int(peer.Pid), Start: p.Start}
	}
	wi.locked(func() {
		wi.workers, wi.living = append(wi.workers, k), append(wi.living, k)
		if twin {
			wi.fail("twin", "%v found its lock taken", k)
		}
	})
	for said.Scan() {
		wi.locked(func() { wi.note(k, said.Text()) })
	}
	wi.locked(func() { wi.bury(k) })
}

func (wi *witness) note(k *worker, news string) {
	if news != "signalled" {
		_, _ = fmt.Sscanf(news, "done %d %d", &k.done, &k.lines)
		return
	}
	k.signalled = true
	if k.program() == "job" || k.program() == "bystander" && !wi.ending {
		wi.fail("untouched", "%v was signalled", k)
	}
}

// bury can only be late in seeing a death, so a busy machine raises no false alarm.
func (wi *witness) bury(k *worker) {
	k.dead = true
	wi.living = slices.DeleteFunc(wi.living, func(other *worker) bool { return other == k })
	switch {
	case k.done != 0 || k.doomed:
	case k.asked.IsZero():
		wi.fail("early-kill", "%v was killed with time to spare (signalled: %t)", k, k.signalled)
	case time.Since(k.asked) < stubbornTimeout:
		wi.fail("early-kill", "%v was killed %v into a stop_timeout of %v", k, time.Since(k.asked), stubbornTimeout)
	}
}

func (wi *witness) locked(do func()) {
	wi.mu.Lock()
	defer wi.mu.Unlock()
	do()
}

func (wi *witness) copyOf(list *[]*worker) (copies []worker) {
	wi.locked(func() {
		for _, k := range *list {
			copies = append(copies, *k)
		}
	})
	return copies
}

func (wi *witness) all() []worker   { return wi.copyOf(&wi.workers) }
func (wi *witness) alive() []worker { return wi.copyOf(&wi.living) }

// each calls do for the living workers of a program, and reports whether there were any.
func (wi *witness) each(program string, do func(*worker)) (found bool) {
	wi.locked(func() {
		for _, k := range wi.living {
			if k.program() == program {
				do(k)
				found = true
			}
		}
	})
	return found
}

func (wi *witness) thaw() {
	for _, k := range wi.alive() {
		_ = k.Signal(syscall.SIGCONT)
	}
}

func (k *worker) kill() {
	k.doomed = true
	_ = k.Signal(syscall.SIGKILL)
}
