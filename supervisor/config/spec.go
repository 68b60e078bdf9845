package config

import (
	"strings"
	"syscall"
	"time"
)

// Defaults returns the Spec of a service that sets nothing.
func Defaults() Spec {
	return Spec{
		SuccessCodes: []int{0},
		Backoff:      Backoff{Min: 100 * time.Millisecond, Max: 30 * time.Second, Reset: 10 * time.Second},
		MaxRestarts:  Unlimited,
		StopSignal:   syscall.SIGTERM,
		StopTimeout:  30 * time.Second,
		Log:          Log{MaxSize: 50 << 20, Keep: 5},
	}
}

// readSpec reads one replica's Spec.
func readSpec(t table) *Spec {
	s := t.defaults
	readProcess(t, &s.Process)
	readKind(t, &s)
	readRestart(t, &s)
	readStop(t, &s)
	readDuplicates(t, &s)
	s.Ready, s.Health = readReady(t, &s), readHealth(t, &s)
	s.Process.Notify = s.Ready != nil && s.Ready.Notify
	t.set("max_memory", &s.MaxMemory, orUnlimited(parseMemory, 0))
	t.setList("restart_on_change", &s.RestartOnChange, t.origin("restart_on_change").glob)
	readLog(t, &s.Log)
	return &s
}

func readProcess(t table, p *Process) {
	p.Env = t.readEnv()
	p.User = t.readUser()
	p.Dir, p.DirGiven = t.readDir(), t.get("dir").given()
	if c := t.command("command"); c != nil {
		p.Command = *c
	} else if v := t.get("command"); v.given() {
		t.failf(v, "it is empty: say what to run")
	} else {
		t.problem(t.layers[0], `no command: add command = "..."`)
	}
	t.set("umask", &p.Umask, pointer(parseUmask))
	t.set("nice", &p.Nice, pointer(between(-20, 19)))
	if t.get("limits").given() {
		p.Limits = readLimits(t.table("limits", limitKeys, "nofile = 4096"))
	}
	t.setList("listen", &p.Listen, t.origin("listen").listenAddress)
}

// runsToEnd reports whether s is a job or a oneshot.
func (s *Spec) runsToEnd() bool { return s.Job != nil || s.Oneshot }

func readRestart(t table, s *Spec) {
	t.set("essential", &s.Essential, parseBool)
	if s.Essential || s.runsToEnd() {
		s.Restart = RestartNever
	}
	t.set("restart", &s.Restart, enum[RestartPolicy](restartWords))
	if s.Restart == RestartAlways && s.runsToEnd() {
		s.Restart = RestartNever
		t.refuse(t.get("restart"), `a job or a oneshot is meant to end: use "on-failure" or "never"`)
	}
	t.setList("success_codes", &s.SuccessCodes, between(0, 255))
	t.set("max_restarts", &s.MaxRestarts, orUnlimited(atLeast(0), Unlimited))
	readBackoff(t.table("backoff", backoffKeys, `min = "1s", max = "1m"`), &s.Backoff)
	s.OnFailure = t.command("on_failure")
}

// refuse reports a key that can't work in this program. One that comes from
// [defaults] is meant for the others, and passes.
func (s *scope) refuse(v value, reason string) {
	if v.own() {
		s.failf(v, "%s", reason)
	}
}

func readBackoff(t table, b *Backoff) {
	t.set("min", &b.Min, parsePause)
	t.set("max", &b.Max, parsePause)
	t.set("reset", &b.Reset, parsePause)
	// Of two bounds that cross, the one that was set further away gives way.
	switch low, high := t.get("min"), t.get("max"); {
	case b.Min <= b.Max:
	case !high.given() || low.given() && low.layer < high.layer:
		b.Max = b.Min
	case !low.given() || high.layer < low.layer:
		b.Min = b.Max
	default:
		t.failf(low, "it can't be longer than backoff.max")
	}
}

func readStop(t table, s *Spec) {
	t.set("stop_signal", &s.StopSignal, ParseSignal)
	t.set("stop_timeout", &s.StopTimeout, ParseDuration)
	t.set("stop_scope", &s.StopScope, enum[StopScope](scopeWords))
	s.StopCommand = t.command("stop_command")
	t.setList("forward_signals", &s.ForwardSignals, parseForwarded)
}

func readDuplicates(t table, s *Spec) {
	t.set("on_duplicate", &s.OnDuplicate, enum[DuplicatePolicy](duplicateWords))
	if t.get("duplicate_match").data != "" {
		t.set("duplicate_match", &s.DuplicateMatch, cached(t.regexps, parseRegexp))
	}
	// A variable that is empty by accident must not turn the lock off.
	parse := ParseClusterLock
	if written, _ := t.get("cluster_lock").data.(string); written == "" || strings.HasSuffix(written, ":-}") {
		parse = orEmpty(parse)
	}
	t.set("cluster_lock", &s.Process.ClusterLock, parse)
}

func readLog(program table, log *Log) {
	t, short := program.sub("log", logKeys)
	if file := t.get("file"); file.given() && (!short.given() || file.layer < short.layer) {
		t.set("file", &log.File, orEmpty(t.origin("file").path))
	} else if short.given() {
		log.File, _ = t.read(short, t.scope.origin(short).logShorthand)
		if log.File == devNull && t.above(short) {
			log.File = "" // a table turns on what [defaults] turned off
		}
	}
	t.set("max_size", &log.MaxSize, orUnlimited(ParseSize, 0))
	t.set("keep", &log.Keep, atLeast(0))
	t.set("compress", &log.Compress, parseBool)
	t.set("format", &log.Format, enum[Format](formatWords))
	switch log.File { // none of these can be rotated
	case devNull:
		log.File, log.Discard = "", true
	case "/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2", "/proc/self/fd/1", "/proc/self/fd/2":
		log.File = ""
	}
}

const devNull = "/dev/null"

// logShorthand reads a log that isn't a table: a switch, or the file.
func (o origin) logShorthand(text string) (string, error) {
	switch on, err := parseBool(text); {
	case on || text == "":
		return "", nil
	case err == nil:
		return devNull, nil
	}
	switch keyword(text) {
	case "stdout", "stderr", "none", "text", "json", "raw":
		return "", &badValue{text, "clearly a file", `use true, false, { file = "..." } or { format = "..." }`}
	}
	return o.path(text)
}
