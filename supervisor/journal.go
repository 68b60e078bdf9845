package supervisor

import (
	"io"
	"log/slog"
	"strings"
	"time"

	"charm.land/lipgloss/v2"
	"charm.land/log/v2"
	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"

	"tend/supervisor/config"
)

// A journal is tend's own log.
type journal struct {
	logger   *log.Logger
	terminal bool
	json     bool
}

func newJournal(w io.Writer, color bool) *journal {
	logger := log.NewWithOptions(w, log.Options{ReportTimestamp: true})
	logger.SetStyles(levelStyles(color))
	// Every other profile filters whole lines, and loses what follows a stray ESC.
	logger.SetColorProfile(colorprofile.TrueColor)
	return &journal{logger: logger, terminal: color}
}

// levelStyles names each level in four letters, and leaves all else plain.
func levelStyles(color bool) *log.Styles {
	styles := &log.Styles{Levels: map[log.Level]lipgloss.Style{}}
	for level, hue := range map[log.Level]ansi.BasicColor{
		log.DebugLevel: ansi.BrightBlue,
		log.InfoLevel:  ansi.BrightCyan,
		log.WarnLevel:  ansi.BrightYellow,
		log.ErrorLevel: ansi.BrightRed,
	} {
		style := lipgloss.NewStyle().SetString(strings.ToUpper(level.String()[:4]))
		if color {
			style = style.Bold(true).Foreground(hue)
		}
		styles.Levels[level] = style
	}
	return styles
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
