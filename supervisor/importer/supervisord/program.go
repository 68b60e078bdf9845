package supervisord

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"tend/supervisor/importer/draft"
)

// program is a [[program]], with what it takes to put it in order.
type program struct {
	*reader
	processes int
	rank      [2]int // the group's priority, then its own
	lasting   bool   // it starts by itself and is meant to keep running
	restart   string
	byPlugin  bool // supervisord-dependent-startup starts it
}

// convertProgram adds a section as one program with replicas. Where
// TEND_REPLICA can't give each process its number, it adds one for each.
func (c *converter) convertProgram(sec *section, g group) ([]*program, error) {
	_, name := sec.kind()
	if len(c.groups[sec]) > 1 {
		name = g.name + "-" + name
	}
	p, exact := c.writeProgram(sec, g, nil)
	if exact || p.err != nil {
		return []*program{p}, c.add(name, p)
	}
	var programs []*program
	for i := range min(p.processes, draft.MaxProcesses+1) {
		number := p.copies.first + i
		one, _ := c.writeProgram(sec, g, &number)
		if i == 0 {
			one.note("numprocs", "each of the %d processes is a program of its own, since TEND_REPLICA counts from 0 with no padding", p.processes)
		}
		if err := c.add(fmt.Sprintf("%s-%d", name, number), one); err != nil {
			return nil, err
		}
		programs = append(programs, one)
	}
	return programs, nil
}

func (c *converter) add(name string, p *program) error {
	if p.err != nil {
		return p.err
	}
	if err := c.draft.Add(name, p.table); err != nil {
		return p.sec.Errorf("%w", err)
	}
	if p.table.Name != name {
		p.table.Note(p.sec.Place, "the name %q is taken or not allowed, so this one is %q", name, p.table.Name)
	}
	return nil
}

// writeProgram converts all of a section's processes, or only the one with the
// given number. It gives up if they can be written exactly only one by one.
func (c *converter) writeProgram(sec *section, g group, only *int) (p *program, exact bool) {
	p = &program{reader: c.reader(sec, new(draft.Table))}
	p.group = cmp.Or(g.name, p.group)
	p.readCopies(only)
	p.readEnvironment()
	p.setCommand()
	p.carry(rule{"directory", "", "dir", "", asString})
	if p.copies.inexact && p.copies.count.constant() && p.processes > 0 {
		return p, false
	}
	p.setEnvironment()
	p.carry(rule{"user", "", "user", "", asString}, rule{"umask", "", "umask", "", asUmask})
	if !p.copies.single {
		p.carry(rule{"numprocs", "", "replicas", "", asCount})
	}
	p.setStart(g)
	p.setRestart(c.watchers)
	p.setStop()
	p.setLog(c.watchers.logs)
	if p.copies.inexact {
		p.note("numprocs", "process_num is now TEND_REPLICA, which counts from 0, and any padding stays as it is for one digit: check its uses")
	}
	p.noteName()
	if url := sec.raw("serverurl"); url != "" && !strings.EqualFold(url, "auto") {
		p.note("serverurl", "serverurl is left out: tend has no XML-RPC interface")
	}
	c.noteUnused(p.table, sec)
	return p, true
}

func (p *program) readCopies(only *int) {
	p.processes = 1
	if count, ok := p.text("numprocs"); ok {
		p.copies.count, p.copies.single = count, false
	}
	p.copies.first = p.fixed("numprocs_start", "0", parseInt)
	if only != nil {
		p.copies.first, p.copies.single = *only, true
	} else if p.copies.count.constant() {
		p.processes = p.fixed("numprocs", "1", parseCount)
		p.copies.single = p.processes == 1
	}
}

func (p *program) setCommand() {
	t, ok := p.text("command")
	if !ok {
		p.fail("command", errors.New("it is missing; if another file gives it, import the main file that includes both"))
		return
	}
	words, err := splitCommand(t)
	if err != nil {
		p.fail("command", err)
		return
	}
	if kind, _ := p.sec.kind(); kind == "fcgi-program" {
		p.table.Set("command", draft.String("exec "+shellWords(words)+" <&3"))
		p.setSocket()
	} else {
		p.table.Set("command", commandValue(words))
	}
	first := words[0]
	if len(first) == 1 && !first.constant() && !first[0].quoted {
		p.note("command", "%s is split at white space, but quotes in its value are no longer special", first)
	}
	if first.index("/") > 0 && first[0].variable == "" && p.sec.get("directory") == nil {
		p.note("command", "%s is now relative to this file's folder, not to where the supervisor was started; set dir if they differ", first)
	}
	if strings.Contains(t.String(), "supervisorctl") || strings.Contains(t.String(), "SUPERVISOR_PROCESS_NAME") {
		p.note("command", "the command relies on supervisord: tend has its own commands, and sets TEND_PROGRAM and TEND_REPLICA")
	}
}

// setSocket has tend hold a FastCGI program's socket.
func (p *program) setSocket() {
	socket, _ := p.text("socket")
	scheme, _, _ := strings.Cut(socket.String(), "://")
	if scheme != "tcp" && scheme != "unix" {
		p.fail("socket", errors.New("write tcp://HOST:PORT or unix:///PATH"))
		return
	}
	p.table.Set("listen", draft.List([]draft.Value{socket[len(scheme+"://"):].value()}))
	p.note("socket", "tend passes the socket as descriptor 3, and <&3 makes it the stdin that FastCGI expects")
	for _, key := range []string{"socket_owner", "socket_mode", "socket_backlog"} {
		if p.sec.get(key) != nil {
			p.note(key, "%s is left out: tend has no such setting", key)
		}
	}
}

func (p *program) setStart(g group) {
	priority := p.fixed("priority", "999", parseInt)
	if p.rank = [2]int{priority, priority}; g.name != "" {
		p.rank[0] = g.priority
	}
	p.byPlugin = p.fixed("dependent_startup", "false", parseBool)
	autostart, given := p.text("autostart")
	if p.byPlugin {
		p.sec.get(waitKey) // for orderByPlugin
		return
	}
	p.carry(rule{"autostart", "", "autostart", "true", asBool})
	starts, _ := parseBool(autostart.String())
	p.lasting = starts || !given
}

func parseRestart(s string) (string, error) {
	if strings.EqualFold(s, "unexpected") {
		return "on-failure", nil
	}
	always, err := parseBool(s)
	if err != nil {
		return "", fmt.Errorf("%q is not true, false or unexpected", s)
	} else if always {
		return "always", nil
	}
	return "never", nil
}

func (p *program) setRestart(w watchers) {
	p.restart = p.fixed("autorestart", "unexpected", parseRestart)
	startsecs := p.fixed("startsecs", "1", parseCount)
	retries := p.fixed("startretries", "3", parseCount)
	// With startsecs=0 a start can't fail, which is how people write a one-off task.
	task := startsecs == 0 && p.restart != "always"
	essential := w.endWith(p.sec) && (w.anyExit || !task)
	if essential && w.anyExit {
		p.restart = "never"
	} else if task || p.restart == "never" {
		p.lasting = false
	}

	implied := "always"
	if essential {
		p.table.Set("essential", draft.Bool(true))
		implied = "never"
	}
	if p.restart != implied {
		p.table.Set("restart", draft.String(p.restart))
	}
	p.carry(rule{"exitcodes", "", "success_codes", "[0]", asExitCodes})
	switch {
	case startsecs == 0:
	case p.restart != "never":
		// Even startretries=0 lets supervisord restart a program that had been running.
		p.table.Set("max_restarts", draft.Int(max(retries, 1)))
		// Pauses of 0, 2 and 4 seconds give a program as long to come up as supervisord's 1, 2 and 3.
		p.table.Set("backoff", `{ min = "2s", reset = `+seconds(startsecs)+" }")
		if retries == 0 {
			p.note("startretries", "a failed start is tried once more, since max_restarts = 0 would forbid any restart")
		}
	case retries > 0 && !essential:
		p.note("autorestart", "it is no longer tried again if it ends within startsecs (%ds) of its start", startsecs)
	}
}

func (p *program) setStop() {
	p.carry(
		rule{"stopsignal", "", "stop_signal", `"SIGTERM"`, asSignal},
		rule{"stopwaitsecs", "10", "stop_timeout", `"30s"`, asSeconds},
	)
	if p.fixed("stopasgroup", "false", parseBool) {
		p.table.Set("stop_scope", draft.String("tree"))
	}
	if !p.fixed("killasgroup", "true", parseBool) {
		p.note("killasgroup", "killasgroup=false is left out: tend never leaves a program's children running")
	}
}

// noteName reports a process_name that is more than the name and a number.
func (p *program) noteName() {
	name := p.sec.raw("process_name")
	if name != "" && !strings.Contains(name, "%(program_name)s") {
		p.note("process_name", "process_name is left out: the processes go by the program's name")
	}
}
