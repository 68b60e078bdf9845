package config

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"reflect"
	"slices"
)

// Changes is the difference between two configs, by program name.
type Changes struct {
	Added     []string
	Restarted []string // a replica that both have would see the change
	Updated   []string // in any other way, the number of replicas too
	Removed   []string
	Settings  bool // a top-level setting changed
}

// Diff returns what it takes to go from one config to another.
func Diff(from, to *Config) Changes {
	c := Changes{Settings: !reflect.DeepEqual(from.settings(), to.settings())}
	left := make(map[string]*Program, len(from.Programs))
	for _, p := range from.Programs {
		left[p.Name] = p
	}
	for _, p := range to.Programs {
		switch old := left[p.Name]; {
		case old == nil:
			c.Added = append(c.Added, p.Name)
		case !sameReplicas(old, p, func(a, b *Spec) bool { return a.Process.Equal(&b.Process) }):
			c.Restarted = append(c.Restarted, p.Name)
		case old.Autostart != p.Autostart, !slices.Equal(old.DependsOn, p.DependsOn),
			len(old.Replicas) != len(p.Replicas), !sameReplicas(old, p, (*Spec).Equal):
			c.Updated = append(c.Updated, p.Name)
		}
		delete(left, p.Name)
	}
	for _, p := range from.Programs {
		if left[p.Name] != nil {
			c.Removed = append(c.Removed, p.Name)
		}
	}
	return c
}

func (c *Config) settings() Config {
	settings := *c
	settings.Path, settings.Programs = "", nil
	return settings
}

// sameReplicas compares the replicas that both programs have.
func sameReplicas(a, b *Program, equal func(a, b *Spec) bool) bool {
	for i := range min(len(a.Replicas), len(b.Replicas)) {
		compared := i > 0 && a.Replicas[i] == a.Replicas[0] && b.Replicas[i] == b.Replicas[0]
		if !compared && !equal(a.Replicas[i], b.Replicas[i]) {
			return false
		}
	}
	return true
}

// Equal reports whether two specs are the same in every way.
func (s *Spec) Equal(other *Spec) bool {
	if s == other || s == nil || other == nil {
		return s == other
	}
	a, aSchedule := s.apartFromSchedule()
	b, bSchedule := other.apartFromSchedule()
	return aSchedule == bSchedule && reflect.DeepEqual(&a, &b)
}

// apartFromSchedule exists because a time zone holds a cache of when it was
// loaded, so schedules can be compared only as text.
func (s *Spec) apartFromSchedule() (rest Spec, schedule string) {
	if s.Job == nil || s.Job.Schedule == nil {
		return *s, ""
	}
	rest, job := *s, *s.Job
	rest.Job, job.Schedule = &job, nil
	return rest, s.Job.Schedule.String()
}

// Equal reports whether a running process could not tell the two apart. How the
// command and dir were spelled doesn't count.
func (p *Process) Equal(other *Process) bool {
	if p == other || p == nil || other == nil {
		return p == other
	}
	return bytes.Equal(p.encode(), other.encode())
}

// Digest returns a short hash of what Equal compares. It is the same in every
// release, since a later one reads it from the state file.
func (p *Process) Digest() string { return shortHash(p.encode()) }

// EnvID returns a short hash of the declared environment: Env and Command.Env.
// Like Digest, it is the same in every release.
func (p *Process) EnvID() string { return shortHash(p.encodeEnv(nil)) }

func shortHash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// encode writes tagged fields and leaves out the unset ones, so that a field
// added later doesn't change the digest of a process that makes no use of it.
func (p *Process) encode() []byte {
	b := p.encodeEnv(make([]byte, 0, 256))
	b = appendTexts(b, 'a', p.Command.Args...)
	b = appendTexts(b, 'd', p.Dir)
	if u := p.User; u != nil {
		b = appendTexts(b, 'u', u.Name, u.Home)
		b = appendNumbers(b, 'i', u.UID, u.GID)
		b = appendNumbers(b, 'g', u.Groups...)
	}
	if p.Umask != nil {
		b = appendNumbers(b, 'm', *p.Umask)
	}
	if p.Nice != nil {
		b = appendNumbers(b, 'n', *p.Nice)
	}
	for _, limit := range p.Limits {
		b = appendNumbers(b, 'l', uint64(limit.Resource), limit.Soft, limit.Hard)
	}
	for _, addr := range p.Listen {
		b = appendTexts(b, 's', addr.Network, addr.Addr)
	}
	if p.Notify {
		b = append(b, 'N')
	}
	if p.ClusterLock != "" {
		b = appendTexts(b, 'c', string(p.ClusterLock))
	}
	return b
}

func (p *Process) encodeEnv(b []byte) []byte {
	return appendTexts(b, 'e', overlay(p.Env, sortEnv(slices.Clone(p.Command.Env)))...)
}

func appendTexts[S ~string](b []byte, tag byte, texts ...S) []byte {
	for _, text := range texts {
		b = append(appendNumbers(b, tag, len(text)), text...)
	}
	return b
}

func appendNumbers[N ~int | ~uint32 | ~uint64](b []byte, tag byte, numbers ...N) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(append(b, tag), uint64(n))
	}
	return b
}
