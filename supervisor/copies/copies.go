// Package copies keeps the promise "never twice". It puts the scan of the
// process table, which sees any copy but races, together with the lock, which
// is exact but knows only the starts of tend and tend solo.
package copies

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"tend/proctable"
	"tend/supervisor/config"
	"tend/supervisor/lock"
	"tend/supervisor/process"
)

// MarkVariable is set in each process that tend starts, for other tends to read.
const MarkVariable = "TEND_ENV_ID"

const (
	soloMark  = "solo"
	envLength = 8 // of a mark; the rest, if any, stands for its dir
)

// An Identity is what a copy has in common with a program.
type Identity struct {
	command proctable.Command
	// Mark tells apart programs with one command and different declared
	// environments or dirs. It is the value for MarkVariable.
	Mark string
}

// OfProgram returns the identity of a program that runs path with env.
func OfProgram(spec *config.Spec, path string, env []string) Identity {
	p := &spec.Process
	args := p.Command.Args
	if inner := p.Command.Redirected; inner != nil {
		if found, err := process.Find(inner[0], p.Dir, env); err == nil {
			path, args = found, inner
		}
	}
	id := Identity{
		command: proctable.Command{Path: path, Args: args, Dir: p.Dir, UID: uint32(os.Geteuid()), Match: spec.DuplicateMatch},
		Mark:    p.EnvID()[:envLength],
	}
	if p.User != nil {
		id.command.UID = p.User.UID
	}
	if p.DirGiven {
		dir := sha256.Sum256([]byte(p.Dir))
		id.Mark += fmt.Sprintf("%x", dir[:4])
	} else {
		id.command.AnyDir = id.command.GivesPath()
	}
	return id
}

// OfSolo returns the identity of a command that tend solo runs in dir.
func OfSolo(path string, args []string, dir string) Identity {
	command := proctable.Command{Path: path, Args: args, Dir: dir, UID: uint32(os.Geteuid())}
	command.AnyDir = command.GivesPath()
	return Identity{command, soloMark}
}

// A Key names a lock.
type Key struct {
	uid  uint32
	name string
}

// Key returns the lock that all starts of the command share. Where the command
// gives a path the dir is left to the mark, as a crontab sets none.
func (id Identity) Key() Key {
	command := id.command
	command.AnyDir = command.AnyDir || command.GivesPath()
	return Key{command.UID, command.Key()}
}

// differ reports whether two marks are those of different programs.
func differ(a, b string) bool {
	return a != soloMark && b != soloMark && !strings.HasPrefix(a, b) && !strings.HasPrefix(b, a)
}

// A Search finds copies with one scan, made when it is first needed.
type Search struct {
	// Started and Owns pick the caller's own processes, which are no copies.
	// Started is the quick one, and need not know them all. Both may be nil.
	Started, Owns func(pid int) bool

	table   *proctable.Table
	scanned bool
	err     error
}

// Scanned reports whether the scan has been made.
func (s *Search) Scanned() bool { return s.scanned }

// Running lists the copies that the process table shows, oldest first. Where
// there is no process table it lists none.
func (s *Search) Running(id Identity) ([]proctable.Process, error) {
	if !s.scanned {
		s.scanned = true
		s.table, s.err = proctable.Scan(s.Started)
	}
	switch {
	case errors.Is(s.err, proctable.ErrUnavailable):
		return nil, nil
	case s.err != nil:
		return nil, fmt.Errorf("looking for copies: %w", s.err)
	}
	return slices.DeleteFunc(s.table.Copies(id.command), func(p proctable.Process) bool {
		if s.Owns != nil && s.Owns(p.PID) {
			return true
		}
		mark, marked := proctable.Getenv(p.PID, MarkVariable)
		if mark == soloMark {
			return p.Forked // a background child that a run of solo has left
		}
		return marked && id.Mark != soloMark && len(mark) >= envLength && mark[:envLength] != id.Mark[:envLength] && isProgram(p)
	}), nil
}

// isProgram reports whether p is what another tend started: a session's leader,
// or the command of a shell that is. The rest have only inherited the mark,
// perhaps through an sshd.
func isProgram(p proctable.Process) bool {
	if p.Parent != p.Session {
		return p.PID == p.Session
	}
	shell, _ := proctable.Args(p.Parent)
	return len(shell) == 3 && shell[0] == "/bin/sh" && shell[1] == "-c"
}

// A Claim is the right to check for copies of one Key and to start it, with no
// other start in between.
type Claim struct {
	lock    *lock.Lock // nil with nowhere to keep it
	holders []lock.Holder
}

// Claim takes the lock of key. Its release must not wait for another claim.
func (s *Search) Claim(key Key) (*Claim, error) {
	l, err := lock.Claim(key.uid, key.name)
	switch {
	case errors.Is(err, lock.ErrNowhere), errors.Is(err, proctable.ErrUnavailable):
		return &Claim{}, nil
	case err != nil:
		return nil, err
	}
	holders := slices.DeleteFunc(l.Holders(s.Started), func(h lock.Holder) bool { return s.Owns != nil && s.Owns(h.PID) })
	return &Claim{l, holders}, nil
}

// Copy returns the first running copy that wanted accepts, if there is one.
// wanted may be nil.
func (c *Claim) Copy(search *Search, id Identity, wanted func(proctable.ID) bool) (found proctable.ID, ok bool, err error) {
	for _, h := range c.holders {
		if !differ(h.EnvID, id.Mark) && (wanted == nil || wanted(h.ID)) {
			return h.ID, true, nil
		}
	}
	running, err := search.Running(id)
	for _, p := range running {
		if wanted == nil || wanted(p.ID) {
			return p.ID, true, nil
		}
	}
	return proctable.ID{}, false, err
}

// Record has a new process hold the place for as long as it lives. If that
// can't be written, the scan is what is left.
func (c *Claim) Record(id Identity, holder proctable.ID) {
	if c.lock != nil && holder.Start != 0 {
		_ = c.lock.Add(lock.Holder{ID: holder, EnvID: id.Mark})
	}
}

// Release ends the claim.
func (c *Claim) Release() {
	if c.lock != nil {
		c.lock.Release()
	}
}
