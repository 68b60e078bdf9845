package config

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// resources matches limitKeys, item for item. RLIMIT_LOCKS is missing because
// tend tags each process tree with it.
var resources = [...]int{
	unix.RLIMIT_AS, unix.RLIMIT_CORE, unix.RLIMIT_CPU, unix.RLIMIT_DATA, unix.RLIMIT_FSIZE,
	unix.RLIMIT_MEMLOCK, unix.RLIMIT_MSGQUEUE, unix.RLIMIT_NICE, unix.RLIMIT_NOFILE, unix.RLIMIT_NPROC,
	unix.RLIMIT_RSS, unix.RLIMIT_RTPRIO, unix.RLIMIT_RTTIME, unix.RLIMIT_SIGPENDING, unix.RLIMIT_STACK,
}

func readLimits(t table) []Limit {
	var limits []Limit
	for i, name := range limitKeys {
		limit := Limit{Name: name, Resource: resources[i]}
		if t.set(name, &limit, limit.parse) {
			limits = append(limits, limit)
		}
	}
	slices.SortFunc(limits, func(a, b Limit) int { return a.Resource - b.Resource })
	return limits
}

// parse returns l with the amounts in text: one for both, or SOFT:HARD.
func (l Limit) parse(text string) (Limit, error) {
	soft, hard, both := strings.Cut(text, ":")
	if !both {
		hard = soft
	}
	amount := orUnlimited(l.amount, unix.RLIM_INFINITY)
	var err error
	if l.Soft, err = amount(soft); err != nil {
		return l, err
	}
	if l.Hard, err = amount(hard); err == nil && l.Soft > l.Hard {
		err = &badValue{text, "a limit", `in "SOFT:HARD" the soft one can't be higher`}
	}
	return l, err
}

func (l Limit) amount(text string) (uint64, error) {
	if n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64); err == nil {
		return n, nil
	}
	switch l.Name {
	case "as", "core", "data", "fsize", "memlock", "msgqueue", "rss", "stack":
		size, err := ParseSize(text)
		return uint64(size), err
	case "cpu":
		d, err := ParseDuration(text)
		return uint64((d + time.Second - 1) / time.Second), err
	}
	return 0, &badValue{text, "a limit", `use a number, "unlimited" or "SOFT:HARD"`}
}
