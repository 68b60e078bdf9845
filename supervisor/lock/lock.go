// Package lock makes "never twice" exact among the starts of tend and tend solo.
//
// A scan of the process table alone races: two starters may both find nothing.
// So a starter claims the command's key, looks at who holds it, spawns, records
// the new process and releases the claim. What holds the place from then on is
// the record, for exactly as long as that process lives. No descriptor stays
// open, so there is nothing for children to inherit or for a crash to leak, and
// nothing to do when a run ends.
package lock

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"tend/proctable"
)

var (
	// ErrBusy means that another starter kept its claim for too long.
	ErrBusy = errors.New("another start is holding the lock")
	// ErrNowhere means that no lock can be kept here. The scan has to do alone.
	ErrNowhere = errors.New("nowhere to keep locks")
)

// patience is far longer than a scan and a spawn take.
const patience = 5 * time.Second

// A Holder is a process that holds a key's place for as long as it lives.
type Holder struct {
	proctable.ID
	EnvID string // tells apart declared environments, in at most 16 bytes; empty for solo
}

// A Lock is a claim on one key. Keys share bucket files, and a claim locks the
// whole bucket: so hold it only to check and spawn, and never let its release
// wait for another claim.
type Lock struct {
	fd     int
	key    digest
	slots  []record // the bucket, slot by slot
	stored int      // how many slots the file has
	taken  int      // the slots before this one are known to be in use
	mine   func(pid int) bool
}

// Claim locks key among uid's programs. Only root can claim for another user.
// It waits up to five seconds for other claimants, then returns [ErrBusy].
func Claim(uid uint32, key string) (*Lock, error) {
	return claim(uid, key, patience)
}

func claim(uid uint32, key string, patience time.Duration) (*Lock, error) {
	sum := sha256.Sum256([]byte(key))
	fd, err := openBucket(uid, sum[0])
	if err != nil {
		return nil, err
	}
	l := &Lock{fd: fd, key: digest(sum[1:])}
	if err = flock(fd, patience); err == nil {
		l.slots, err = readRecords(fd)
	}
	if err != nil {
		l.Release()
		return nil, err
	}
	l.stored = len(l.slots)
	return l, nil
}

// flock polls, because a blocking flock can't be given a deadline.
func flock(fd int, patience time.Duration) error {
	deadline := time.Now().Add(patience)
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return os.NewSyscallError("flock", err)
		}
		if time.Now().After(deadline) {
			return ErrBusy
		}
		time.Sleep(pause)
	}
}

// Holders returns the key's recorded processes that are still alive, and
// forgets the dead. It leaves out, without looking at them, those that mine
// returns true for. Mine may be nil; later calls of Add use it too.
func (l *Lock) Holders(mine func(pid int) bool) []Holder {
	l.mine = mine
	var holders []Holder
	for i, r := range l.slots {
		switch {
		case r.free() || r.key() != l.key || l.isMine(r.pid()):
		case r.holder().Alive():
			holders = append(holders, r.holder())
		default:
			l.slots[i] = record{}
			l.taken = min(l.taken, i)
		}
	}
	return holders
}

// Add records a holder, at once: it holds even if the caller dies before Release.
func (l *Lock) Add(h Holder) error {
	r, err := newRecord(l.key, h)
	if err != nil {
		return err
	}
	// Taking over any key's dead slot keeps a bucket no larger than the most
	// processes it has had alive together.
	for l.taken < len(l.slots) && l.inUse(&l.slots[l.taken]) {
		l.taken++
	}
	if _, err := unix.Pwrite(l.fd, r[:], int64(l.taken)*recordSize); err != nil {
		return fmt.Errorf("record pid %d in its lock: %w", h.PID, err)
	}
	if l.taken == len(l.slots) {
		l.slots = append(l.slots, r)
	}
	l.slots[l.taken] = r
	l.taken++
	l.stored = len(l.slots)
	return nil
}

// inUse asks only whether the pid exists, which is far cheaper than a look at
// /proc. A reused pid merely keeps the slot a while longer.
func (l *Lock) inUse(r *record) bool {
	return !r.free() && (l.isMine(r.pid()) || !errors.Is(unix.Kill(r.pid(), 0), unix.ESRCH))
}

func (l *Lock) isMine(pid int) bool { return l.mine != nil && l.mine(pid) }

// Release ends the claim. The holders stay. A second call does nothing.
func (l *Lock) Release() {
	if l.fd < 0 {
		return
	}
	used := len(l.slots)
	for _, r := range slices.Backward(l.slots) {
		if !r.free() {
			break
		}
		used--
	}
	if used < l.stored {
		_ = unix.Ftruncate(l.fd, int64(used)*recordSize) // It only saves space.
	}
	// Closing alone would leave it locked while any fork has yet to exec.
	_ = unix.Flock(l.fd, unix.LOCK_UN)
	unix.Close(l.fd)
	*l = Lock{fd: -1}
}
