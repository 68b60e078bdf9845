package supervisor

import (
	"log/slog"
	"strings"
	"testing"

	"tend/supervisor/config"
)

// People grep these lines, so their form must not change with the library's.
func TestJournalLines(t *testing.T) {
	const odd = "no /a\x1b]b\xff: next step"
	for _, tc := range []struct {
		level      slog.Level
		color      bool
		text, want string
	}{
		{slog.LevelDebug, false, "x", " DEBU web: x\n"},
		{slog.LevelInfo, false, "x", " INFO web: x\n"},
		{slog.LevelWarn, false, "x", " WARN web: x\n"},
		{slog.LevelError, false, "x", " ERRO web: x\n"},
		{slog.LevelError, false, odd, " ERRO web: " + odd + "\n"},
		{slog.LevelError, true, "x", " \x1b[1;91mERRO\x1b[m web: x\n"},
	} {
		var out strings.Builder
		j := newJournal(&out, tc.color)
		j.configure(&config.Config{LogLevel: slog.LevelDebug})
		j.report(tc.level, "web", tc.text)
		if got := strings.TrimLeft(out.String(), "0123456789-: "); " "+got != tc.want {
			t.Errorf("logged %q, want a time and %q", out.String(), tc.want)
		}
	}
}
