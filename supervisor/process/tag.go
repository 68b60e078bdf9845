package process

import (
	"crypto/sha256"
	"encoding/binary"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"tend/proctable"
)

// A Tag marks every process of a tree. It is the soft value of RLIMIT_LOCKS,
// which Linux does not enforce and which, unlike a session or an environment,
// is inherited through setsid, a double fork, su and a rewritten title.
//
// The high bits name the tend that set it, so a successor can tell its
// predecessor's processes from all others with no record at all.
type Tag uint64

// NoTag leaves a process with the limit that tend has.
const NoTag Tag = 0

const (
	tagMark  = 0b01 << 62 // neither a real limit nor infinity begins so
	markMask = 0b11 << 62
	treeMask = 1<<38 - 1
	runMask  = 0b11
)

// NewTag returns the tag of the tree that the tend named owner knows as name.
func NewTag(owner, name string) Tag {
	hash := func(s string) Tag {
		sum := sha256.Sum256([]byte(s))
		return Tag(binary.BigEndian.Uint64(sum[:]))
	}
	return tagMark | hash(owner)&^(markMask|treeMask) | hash(name)&treeMask&^runMask
}

// Next returns another tag of the same owner, for when two names collide.
func (t Tag) Next() Tag { return t&^treeMask | (t+runMask+1)&treeMask }

// NextRun returns the tag for the run after t's, of the same name. A successor
// can so tell a run that began after the last record from an earlier one's leftovers.
func (t Tag) NextRun() Tag { return t&^runMask | (t+1)&runMask }

// Base returns what NewTag did, whichever run t is for.
func (t Tag) Base() Tag { return t &^ runMask }

// SameOwner reports whether one tend, or its successor, set both tags.
func (t Tag) SameOwner(other Tag) bool { return t&^treeMask == other&^treeMask }

// TagOf returns the tag of a process, or NoTag.
func TagOf(pid int) Tag {
	limit, err := proctable.SoftLimit(pid, unix.RLIMIT_LOCKS)
	if err != nil || limit&markMask != tagMark {
		return NoTag
	}
	return Tag(limit)
}

// Tagged lists by Base the processes whose tag is wanted, among those that this
// process may signal: anyone can copy a tag.
func Tagged(wanted func(Tag) bool) (map[Tag][]int, error) {
	pids, err := proctable.PIDs()
	found := map[Tag][]int{}
	self := syscall.Getpid()
	for _, pid := range pids {
		if tag := TagOf(pid); tag != NoTag && wanted(tag) && pid != self && syscall.Kill(pid, 0) == nil {
			found[tag.Base()] = append(found[tag.Base()], pid)
		}
	}
	return found, err
}

// wardrobe lets one fork at a time have tend wear its tag.
var wardrobe sync.Mutex

// wear gives tend itself the tag until undo is called, for a fork to inherit.
// Under a finite hard limit it cannot, and a tree is known by its session alone.
func (t Tag) wear() (undo func()) {
	wardrobe.Lock()
	var own unix.Rlimit
	if t == NoTag || unix.Getrlimit(unix.RLIMIT_LOCKS, &own) != nil ||
		unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(t), Max: own.Max}) != nil {
		return wardrobe.Unlock
	}
	return func() {
		_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &own)
		wardrobe.Unlock()
	}
}
