package config

import "time"

func readReady(program table, s *Spec) *Ready {
	t, way := probeTable(program, s, "ready", readyKeys, readyKeys[:7])
	if !way.given() {
		return nil
	}
	r := &Ready{Timeout: time.Minute}
	switch way.key {
	case "log":
		t.set("log", &r.Log, cached(t.regexps, parseRegexp))
	case "after":
		t.set("after", &r.After, ParseDuration)
		if r.After >= r.Timeout {
			r.Timeout += r.After
		}
	case "notify":
		t.set("notify", &r.Notify, parseBool)
	default:
		r.Check = readCheck(t, way)
	}
	if t.set("timeout", &r.Timeout, parsePause) && r.Timeout <= r.After {
		t.refuse(t.get("timeout"), "it must be longer than ready.after")
	}
	if *r == (Ready{Timeout: r.Timeout}) { // notify = false, or after = 0
		return nil
	}
	return r
}

func readHealth(program table, s *Spec) *Health {
	t, way := probeTable(program, s, "health", healthKeys, healthKeys[:4])
	if !way.given() {
		return nil
	}
	h := &Health{Check: *readCheck(t, way), Interval: 10 * time.Second, Timeout: 5 * time.Second, Failures: 3}
	t.set("interval", &h.Interval, parsePause)
	t.set("timeout", &h.Timeout, parsePause)
	t.set("failures", &h.Failures, atLeast(1))
	return h
}

// probeTable returns the table under key, and the one of ways that it names, if
// the program is to be probed. [defaults] may hold just the timings.
func probeTable(program table, s *Spec, key string, known, ways []string) (table, value) {
	t, other := program.sub(key, known)
	if other.given() && other.data != false {
		t.failf(other, "expected false or a table, as in %s = { tcp = 8000 }", key)
	}
	if !t.above(other) {
		return t, value{}
	}
	if s.runsToEnd() {
		t.refuse(t.layers[0], "a job or a oneshot is judged by its exit code: remove it")
		return t, value{}
	}
	way := t.pick(ways...)
	if !way.given() {
		t.refuse(t.layers[0], "it needs one of "+oneOf(ways))
	}
	return t, way
}

func readCheck(t table, way value) *Check {
	c := &Check{}
	switch way.key {
	case "tcp":
		c.Dial = new(Address)
		t.set("tcp", c.Dial, parseTCP)
	case "unix":
		c.Dial = new(Address)
		t.set("unix", c.Dial, t.origin("unix").unixSocket)
	case "http":
		t.set("http", &c.HTTP, parseHTTP)
	case "exec":
		if c.Exec = t.command("exec"); c.Exec == nil {
			t.failf(way, "it is empty: say what to run")
		}
	}
	return c
}
