package supervisord

import (
	"slices"
	"strings"

	"tend/supervisor/importer/draft"
)

// sink is where a stream's output ends up. Of two, the greater is kept.
type sink int

const (
	nowhere   sink = iota
	automatic      // a temporary file, for which tend's console stands
	file
	console // where a container's logs are read
)

type stream struct {
	name string // stdout or stderr
	sink sink
	path text
}

// readStream finds out where a stream goes. With relayed, a listener prints
// the output that is sent to it as events.
func (p *program) readStream(name string, relayed bool) stream {
	path, _ := p.text(name + "_logfile")
	s := stream{name: name, path: path}
	written := path.String()
	switch lower := strings.ToLower(written); {
	case lower == "none" || lower == "off" || written == "/dev/null":
		s.sink = nowhere
	case lower == "" || lower == "auto" || lower == "syslog":
		s.sink = automatic
	case isConsole(written):
		s.sink = console
	case strings.HasPrefix(written, "~/"):
		s.sink, s.path = file, append(variable("HOME"), path[1:]...)
	default:
		s.sink = file
	}
	syslog := p.fixed(name+"_syslog", "false", parseBool) || strings.EqualFold(written, "syslog")
	if syslog {
		p.note(name+"_syslog", "output no longer goes to syslog; under systemd, tend's own output reaches the journal")
	}
	events := p.fixed(name+"_events_enabled", "false", parseBool)
	if events && relayed && s.sink == file {
		p.note(name+"_events_enabled", "output goes to the log file only, not to the console as well")
	} else if s.sink == nowhere && (syslog || events && relayed) {
		s.sink = automatic
	}
	if size := p.sec.raw(name + "_capture_maxbytes"); size != "" && size != "0" {
		p.note(name+"_capture_maxbytes", "%s_capture_maxbytes is left out: tend has no capture mode", name)
	}
	p.sec.get(name + "_logfile_maxbytes") // these matter only for the file that is kept
	p.sec.get(name + "_logfile_backups")
	return s
}

func isConsole(path string) bool {
	if strings.HasPrefix(path, "/dev/") || strings.HasPrefix(path, "/proc/") {
		for _, end := range []string{"/dev/stdout", "/dev/stderr", "/dev/console", "/dev/tty", "/fd/1", "/fd/2"} {
			if strings.HasSuffix(path, end) {
				return true
			}
		}
	}
	return false
}

// setLog picks one place for both streams, which tend keeps together.
func (p *program) setLog(relayed bool) {
	kept, other := p.readStream("stdout", relayed), p.readStream("stderr", relayed)
	if p.fixed("redirect_stderr", "false", parseBool) {
		other = kept
	}
	if other.sink > kept.sink {
		kept, other = other, kept
	}
	if (other.sink == file || other.sink == nowhere && kept.sink != nowhere) && !slices.Equal(other.path, kept.path) {
		p.note(other.name+"_logfile", "%s_logfile=%s is left out: tend keeps both streams together", other.name, other.path)
	}
	switch kept.sink {
	case nowhere:
		p.table.Set("log", draft.Bool(false))
	case file:
		p.table.Set("log.file", kept.path.value())
		p.table.Set("log.format", draft.String("raw")) // whatever reads the file expects no timestamps
		p.carry(rule{kept.name + "_logfile_maxbytes", "", "log.max_size", `"50MB"`, asSize})
		if p.sec.raw(kept.name+"_logfile_maxbytes") != "0" {
			p.carry(rule{kept.name + "_logfile_backups", "10", "log.keep", "5", asCount})
		}
	}
}
