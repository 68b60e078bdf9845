package supervisord

import (
	"slices"
	"strings"
)

// watchers is what the event listeners do, as far as their sections show. They
// speak supervisord's protocol, so none of them can be run.
type watchers struct {
	logs    bool            // one prints the programs' output
	fatal   bool            // one ends supervisord when it gives up on a program
	anyExit bool            // or as soon as a program exits
	only    map[string]bool // the titles of the programs that it names, if any
}

// endWith reports whether the end of a program ends supervisord.
func (w watchers) endWith(sec *section) bool {
	return w.fatal && (len(w.only) == 0 || w.only[sec.title])
}

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

func (c *converter) convertListener(sec *section) {
	_, name := sec.kind()
	command := sec.raw("command")
	about := strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name + " " + command))
	events := strings.ToUpper(strings.Join(strings.Fields(sec.raw("events")), "")) + ","
	exits := containsAny(events, "PROCESS_STATE_EXITED")
	watchesEnds := exits || containsAny(events, "PROCESS_STATE_FATAL", "PROCESS_STATE,")

	advice := "tend has no event listeners"
	switch {
	case strings.Contains(about, "dependentstartup"):
		advice = "depends_on does its work"
	case strings.Contains(about, "memmon"):
		advice = "set max_memory on the programs it watched"
	case strings.Contains(about, "httpok"):
		advice = "set health.http on the programs it watched"
	case watchesEnds && containsAny(about, "mail", "slack", "sms", "notif", "alert"):
		advice = "set on_failure to a command that sends the alert"
	case watchesEnds && containsAny(about, "kill", "shutdown", "terminate", "stopsupervisor", "quit", "exiton", "stopon", "dieon", "abort"):
		advice = "it seems to end supervisord when a program fails, which essential now does"
		c.watchers.fatal, c.watchers.anyExit = true, c.watchers.anyExit || exits
		c.readWatched(command)
	case watchesEnds:
		advice = "if it ends supervisord when a program fails, set essential on that program; to run a command, set on_failure"
	case strings.Contains(events, "PROCESS_LOG"):
		advice = "tend prints the programs' output itself"
		c.watchers.logs = true
	case strings.Contains(events, "TICK"):
		advice = "for periodic work, use a program's health check or a job with every"
	}
	c.draft.Top.Note(sec.Place, "[%s] is left out: %s", sec.title, advice)
}

// readWatched takes the programs that a listener's command names for the only ones it watches.
func (c *converter) readWatched(command string) {
	if c.watchers.only == nil {
		c.watchers.only = map[string]bool{}
	}
	words := strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(blanks+`'",:=`, r) })
	for i, word := range words {
		if title := "program:" + word; i > 0 && c.ini.byTitle[title] != nil {
			c.watchers.only[title] = true
		}
	}
}
