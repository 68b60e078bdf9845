package config

import (
	"slices"
	"strings"
)

// The keys of each table. A test holds the schema and the manual to them.
var (
	topKeys     = []string{"program", "defaults", "include", "auto_reload", "shutdown_timeout", "log_format", "log_level", "metrics"}
	programKeys = []string{
		"name", "command", "dir", "env", "env_file", "user", "umask", "nice", "limits", "listen",
		"autostart", "replicas", "depends_on", "oneshot", "essential",
		"restart", "success_codes", "backoff", "max_restarts", "on_failure", "restart_on_change",
		"stop_signal", "stop_timeout", "stop_scope", "stop_command", "forward_signals",
		"on_duplicate", "duplicate_match", "cluster_lock", "ready", "health", "max_memory",
		"every", "schedule", "timezone", "max_runtime", "overlap", "catch_up", "finish_timeout", "log",
	}
	backoffKeys = []string{"min", "max", "reset"}
	readyKeys   = []string{"tcp", "unix", "http", "exec", "log", "after", "notify", "timeout"}
	healthKeys  = []string{"tcp", "unix", "http", "exec", "interval", "timeout", "failures"}
	logKeys     = []string{"file", "max_size", "keep", "compress", "format"}
	limitKeys   = []string{
		"as", "core", "cpu", "data", "fsize", "memlock", "msgqueue", "nice",
		"nofile", "nproc", "rss", "rtprio", "rttime", "sigpending", "stack",
	}
)

// keyHint says what to write in place of an unknown key of the table that
// prefix names.
func keyHint(prefix, key string, known []string) string {
	inProgram := slices.Contains(known, "command")
	switch {
	case inProgram && foreignKey(key) != "":
		return " (" + foreignKey(key) + ")"
	case prefix != "" && DidYouMean(key, known) != "":
		return DidYouMean(key, known)
	case slices.Contains(topKeys, key):
		return " (it is a top-level key: move it above the first table)"
	case slices.Contains(programKeys, key) && prefix == "":
		return " (it belongs in a [[program]] or in [defaults])"
	case slices.Contains(programKeys, key):
		return " (it is a key of the program itself: move it out of " + strings.TrimSuffix(prefix, ".") + ")"
	case prefix != "":
		return " (use " + oneOf(known) + ")"
	}
	return DidYouMean(key, known)
}

// foreignKey translates the keys of supervisord and a few of its kin.
func foreignKey(key string) string {
	switch key {
	case "autorestart":
		return `use restart = "always", "on-failure" or "never"`
	case "directory", "cwd", "workdir", "working_dir":
		return `use "dir"`
	case "cmd", "args", "script":
		return `use "command"`
	case "environment":
		return `use env = { KEY = "value" }`
	case "numprocs", "instances":
		return `use "replicas"`
	case "process_name", "numprocs_start":
		return "replicas are named NAME:0, NAME:1 and so on"
	case "priority", "after", "requires":
		return `order programs with "depends_on"`
	case "startsecs":
		return `use ready = { after = "5s" }`
	case "startretries":
		return `use "max_restarts"`
	case "exitcodes":
		return `use "success_codes"`
	case "stopsignal":
		return `use "stop_signal"`
	case "stopwaitsecs":
		return `use "stop_timeout"`
	case "stopasgroup":
		return `use stop_scope = "tree"`
	case "killasgroup":
		return "leave it out: the whole tree is always killed"
	case "redirect_stderr":
		return "leave it out: a log file takes both streams"
	case "stdout_logfile", "stderr_logfile", "logfile", "log_file":
		return `use "log.file"`
	case "stdout_logfile_maxbytes", "stderr_logfile_maxbytes":
		return `use "log.max_size"`
	case "stdout_logfile_backups", "stderr_logfile_backups":
		return `use "log.keep"`
	case "cron":
		return `use "schedule"`
	case "healthcheck":
		return `use "health"`
	case "group":
		return `use user = "name:group"`
	}
	return ""
}
