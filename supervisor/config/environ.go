package config

import (
	"slices"
	"strconv"
	"strings"
)

// Environ returns the whole environment of a process, each name once. Each of
// these wins over those before it: base, which is tend's own; what tend sets;
// Env; and Command.Env.
func (p *Process) Environ(base []string, program string, replica int) []string {
	n := len(base) + len(p.Env) + len(p.Command.Env) + 12 // with room for the caller's own
	env, index := make([]string, 0, n), make(map[string]int, n)
	put := func(entry string, override bool) {
		name := nameOf(entry)
		if i, ok := index[name]; !ok {
			index[name] = len(env)
			env = append(env, entry)
		} else if override {
			env[i] = entry
		}
	}
	for _, entry := range base {
		if !addressedToTend(nameOf(entry)) {
			put(entry, false) // getenv finds the first
		}
	}
	if u := p.User; u != nil {
		put("HOME="+u.Home, true)
		put("USER="+u.Name, true)
		put("LOGNAME="+u.Name, true)
	}
	if p.Dir != "" {
		put("PWD="+p.Dir, true)
	}
	put("TEND_PROGRAM="+program, true)
	put("TEND_REPLICA="+strconv.Itoa(replica), true)
	put("PYTHONUNBUFFERED=1", false)
	for _, declared := range [][]Secret{p.Env, p.Command.Env} {
		for _, entry := range declared {
			put(string(entry), true)
		}
	}
	return env
}

// addressedToTend reports whether a variable in tend's environment is from
// whatever started tend, and would mislead a program.
func addressedToTend(name string) bool {
	return name == "NOTIFY_SOCKET" || name == "TEND_ENV_ID" || name == "TEND_LOCK_TOKEN" ||
		slices.Contains(systemdNames, name)
}

// systemdNames are listed in full, since LISTEN_ADDR and the like are the user's.
var systemdNames = []string{"LISTEN_FDS", "LISTEN_PID", "LISTEN_PIDFDID", "LISTEN_FDNAMES", "WATCHDOG_PID", "WATCHDOG_USEC"}

// setAtRunTime reports whether a variable gets its value only at a spawn.
func setAtRunTime(name string) bool {
	switch name {
	case "TEND_PID", "TEND_EXIT", "TEND_EXIT_CODE", "TEND_FAILURES", "TEND_REASON":
		return true
	}
	return addressedToTend(name)
}

func nameOf[S ~string](entry S) string {
	name, _, _ := strings.Cut(string(entry), "=")
	return name
}

// getenv looks a name up in entries that are sorted by name.
func getenv(entries []Secret, name string) (string, bool) {
	i, ok := slices.BinarySearchFunc(entries, name, func(e Secret, name string) int { return strings.Compare(nameOf(e), name) })
	if !ok {
		return "", false
	}
	return string(entries[i][len(name)+1:]), true
}

// overlay returns the entries of over, and those of under with other names. All
// three are sorted by name, and may share memory.
func overlay(under, over []Secret) []Secret {
	if len(over) == 0 {
		return under
	} else if len(under) == 0 {
		return over
	}
	all := make([]Secret, 0, len(under)+len(over))
	for _, entry := range over {
		name := nameOf(entry)
		for ; len(under) > 0 && nameOf(under[0]) <= name; under = under[1:] {
			if nameOf(under[0]) != name {
				all = append(all, under[0])
			}
		}
		all = append(all, entry)
	}
	return append(all, under...)
}

// sortEnv sorts entries by name, in place, and keeps the last of each name.
func sortEnv(entries []Secret) []Secret {
	slices.Reverse(entries)
	slices.SortStableFunc(entries, func(a, b Secret) int { return strings.Compare(nameOf(a), nameOf(b)) })
	return slices.Clip(slices.CompactFunc(entries, func(a, b Secret) bool { return nameOf(a) == nameOf(b) }))
}
