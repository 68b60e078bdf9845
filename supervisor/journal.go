package supervisor

import (
	"io"
	"log/slog"
	"time"

	"github.com/charmbracelet/log"
	"github.com/muesli/termenv"

	"tend/supervisor/config"
)

// A journal is tend's own log.
type journal struct {
	logger   *log.Logger
	terminal bool
	json     bool
}

// newJournal takes a plain writer and is told about colour, as the library
// would otherwise question the terminal, and wait for one that never answers.
func newJournal(w io.Writer, color bool) *journal {
	logger := log.NewWithOptions(w, log.Options{ReportTimestamp: true})
	logger.SetColorProfile(termenv.Ascii)
	if color {
		logger.SetColorProfile(termenv.ANSI)
	}
	return &journal{logger: logger, terminal: color}
}

func (j *journal) configure(cfg *config.Config) {
	j.json = cfg.LogFormat == config.JSON
	formatter, stamp := log.TextFormatter, time.DateTime
	switch {
	case j.json:
		formatter, stamp = log.JSONFormatter, time.RFC3339Nano
	case j.terminal:
		stamp = time.TimeOnly
	}
	j.logger.SetFormatter(formatter)
	j.logger.SetTimeFormat(stamp)
	j.logger.SetLevel(log.Level(cfg.LogLevel))
}

// report logs text about the named process, or about tend if name is empty.
func (j *journal) report(level slog.Level, name, text string) {
	switch {
	case name == "":
		j.logger.Log(log.Level(level), text)
	case j.json:
		j.logger.Log(log.Level(level), text, "program", name)
	default:
		j.logger.Log(log.Level(level), name+": "+text)
	}
}

func (j *journal) debug(text string) { j.report(slog.LevelDebug, "", text) }
func (j *journal) info(text string)  { j.report(slog.LevelInfo, "", text) }
func (j *journal) warn(text string)  { j.report(slog.LevelWarn, "", text) }
