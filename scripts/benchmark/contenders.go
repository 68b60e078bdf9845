package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A contender is a tool that is measured.
//
// All supervisors run the same payload, directly, with no shell between. Each
// trial gives them a fresh folder for their state, on one file system. Their own
// messages go to a file, and so does their programs' output: through a pipe for
// each program in tend, supervisord and bare, and by inheritance in s6 and runit,
// which is cheaper. Those two get a logger for each program only in the log cases.
type contender string

const (
	tend        contender = "tend"
	supervisord contender = "supervisord"
	runit       contender = "runit"
	s6          contender = "s6"
	bare        contender = "bare" // a yardstick, not a peer
	tini        contender = "tini"
	flock       contender = "flock"
	perl        contender = "perl"
)

var (
	supervisors = []contender{tend, supervisord, runit, s6, bare}
	wrappers    = []contender{tini, flock, perl}
)

// A format is how programs' output is logged.
type format int

const (
	console    format = iota // to the supervisor's stdout
	stamped                  // from here on, to rotating files in logs/NAME
	raw                      // as it is
	jsonLines                // tend only
	compressed               // tend only
)

// Files rotate at tend's default size, and enough are kept to count every line afterwards.
const (
	maxLogSize = 50 << 20
	keptLogs   = 100
)

// A fleet is what a supervisor is asked to run.
type fleet struct {
	programs []program
	format   format
	keys     string // top-level lines of TOML, in cases that only tend runs
}

// A setup is a supervisor's files, and the commands that use them. Paths are relative to the trial's folder.
type setup struct {
	files        map[string]string
	argv, status []string
	stop         unix.Signal
}

// errUnable marks a cell that is left empty, without being a failure.
var errUnable = errors.New("beyond what it can do")

func (t *trial) setupFor(f fleet) (setup, error) {
	switch t.who {
	case supervisord:
		return t.supervisordSetup(f), nil
	case runit:
		if len(f.programs) > 1000 { // runsvdir's limit
			return setup{}, errUnable
		}
		return t.runitSetup(f), nil
	case s6:
		return t.s6Setup(f), nil
	case bare:
		return t.bareSetup(f), nil
	default:
		return t.tendSetup(f), nil
	}
}

// tend has its default settings.
func (t *trial) tendSetup(f fleet) setup {
	var config strings.Builder
	fmt.Fprintln(&config, f.keys)
	if f.format != console {
		fmt.Fprintf(&config, "[defaults.log]\nfile = \"logs/${TEND_PROGRAM}/log\"\nkeep = %d\n%s\n", keptLogs,
			map[format]string{raw: `format = "raw"`, jsonLines: `format = "json"`, compressed: "compress = true"}[f.format])
	}
	for _, p := range f.programs {
		fmt.Fprintf(&config, "[[program]]\nname = %q\ncommand = [%q, %q]\n%s\n", p.name, t.payload, p.arg, p.keys)
	}
	return setup{
		files:  map[string]string{"tend.toml": config.String()},
		argv:   []string{t.tend, "run"},
		status: []string{t.tend, "status"},
		stop:   unix.SIGTERM,
	}
}

// supervisord gets one pipe for a program's output, no wait before a start counts,
// and one group of all, since it stops groups one after another. It keeps the
// default minfds, as each of its children closes that many descriptors.
func (t *trial) supervisordSetup(f fleet) setup {
	var config strings.Builder
	config.WriteString(`[supervisord]
nodaemon=true
silent=true
logfile=%(here)s/own.log
pidfile=%(here)s/pid
childlogdir=%(here)s
[unix_http_server]
file=%(here)s/socket
[supervisorctl]
serverurl=unix://%(here)s/socket
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
`)
	var names []string
	for _, p := range f.programs {
		names = append(names, p.name)
		file, size := "/dev/stdout", 0
		if f.format != console {
			file, size = "logs/"+p.name+"/log", maxLogSize
		}
		fmt.Fprintf(&config, "[program:%s]\ncommand=%s %s\nstartsecs=0\nautorestart=true\nredirect_stderr=true\n"+
			"stdout_logfile=%s\nstdout_logfile_maxbytes=%d\nstdout_logfile_backups=%d\n",
			p.name, t.payload, p.arg, file, size, keptLogs)
	}
	fmt.Fprintf(&config, "[group:every]\nprograms=%s\n", strings.Join(names, ","))
	return setup{
		files:  map[string]string{"supervisord.conf": config.String()},
		argv:   []string{"supervisord", "-c", t.path("supervisord.conf")},
		status: []string{"supervisorctl", "-c", t.path("supervisord.conf"), "status"},
		stop:   unix.SIGTERM,
	}
}

// serviceDirs lays out a scan folder for runit or s6. A run file names the
// payload in its #! line, which spares them the usual shell.
func (t *trial) serviceDirs(f fleet, logger string) map[string]string {
	files := map[string]string{}
	for _, p := range f.programs {
		files["service/"+p.name+"/run"] = fmt.Sprintf("#!%s %s\n", t.payload, p.arg)
		if f.format != console {
			files["service/"+p.name+"/log/run"] = fmt.Sprintf("#!/bin/sh\nexec %s '%s'\n", logger, t.path("logs", p.name))
		}
	}
	return files
}

// svlogd reads 64 KB at a time instead of 1 KB. Like s6-log, and unlike the others, it syncs each file that it rotates.
func (t *trial) runitSetup(f fleet) setup {
	s := setup{
		files:  t.serviceDirs(f, "svlogd -b 65536"+map[format]string{stamped: " -tt"}[f.format]),
		argv:   []string{"runsvdir", "service"},
		status: []string{"sv", "status"},
		stop:   unix.SIGHUP, // TERM would leave the programs running
	}
	for _, p := range f.programs {
		s.status = append(s.status, "./service/"+p.name)
		if f.format != console {
			s.files["logs/"+p.name+"/config"] = fmt.Sprintf("s%d\nn%d\n", maxLogSize, keptLogs)
		}
	}
	return s
}

// s6-log keeps long lines whole and, like the others, makes a fast writer wait.
// s6 has no one command for the status of all.
func (t *trial) s6Setup(f fleet) setup {
	logger := fmt.Sprintf("s6-log -b -l 0 n%d s%d%s", keptLogs, maxLogSize, map[format]string{stamped: " T"}[f.format])
	return setup{
		files: t.serviceDirs(f, logger),
		argv:  []string{"s6-svscan", "-c", strconv.Itoa(max(500, 2*len(f.programs))), "service"},
		stop:  unix.SIGTERM,
	}
}

func (t *trial) bareSetup(f fleet) setup {
	run := []string{t.bare, "-stamp=" + strconv.FormatBool(f.format != raw)}
	if f.format != console {
		run = append(run, "-logs=logs")
	}
	run = append(run, t.payload)
	for _, p := range f.programs {
		run = append(run, p.name+"="+p.arg)
	}
	return setup{argv: run, stop: unix.SIGTERM}
}

// write puts the files in dir. It makes them look an hour old, as a config at
// boot is: runsvdir sleeps for a second when its folder has just changed.
func (s setup) write(dir string) error {
	old := time.Now().Add(-time.Hour)
	for name, text := range s.files {
		file := filepath.Join(dir, name)
		top, _, _ := strings.Cut(name, "/")
		if err := errors.Join(
			os.MkdirAll(filepath.Dir(file), 0o755),
			os.WriteFile(file, []byte(text), 0o755),
			os.Chtimes(filepath.Join(dir, top), old, old),
		); err != nil {
			return err
		}
	}
	return nil
}

// perlGuard is the check that scripts carry to keep from running twice, without the module's slow search for terminals.
const perlGuard = `
for my $p (@{Proc::ProcessTable->new(enable_ttys => 0)->table}) {
	exit 75 if $p->pid != $$ && $p->cmndline eq "@ARGV";
}
exec @ARGV`

// asInit returns the command line that runs command under a tiny init.
func (t *trial) asInit(command ...string) []string {
	if t.who == tini {
		return append([]string{"tini-static", "-s", "--"}, command...)
	}
	return append([]string{t.tend, "--"}, command...)
}

// guarded returns the command line that runs command unless a copy is running.
func (t *trial) guarded(command string) []string {
	switch t.who {
	case flock:
		return []string{"flock", "-n", "/run/bench.lock", command}
	case perl:
		return []string{"perl", "-MProc::ProcessTable", "-e", perlGuard, command}
	default:
		return []string{t.tend, "solo", "--", command}
	}
}
