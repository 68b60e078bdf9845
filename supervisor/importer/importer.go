// Package importer turns a supervisord.conf, a Procfile or a crontab into a
// tend config. It reads files and runs nothing.
package importer

import (
	"fmt"
	"path/filepath"
	"strings"

	"tend/supervisor/importer/draft"
	"tend/supervisor/importer/supervisord"
)

// Kind is a format, by the name that --from takes.
type Kind string

// The formats. Crontab leaves it to the file's entries whether they have a
// user column, as those of a SystemCrontab do.
const (
	Supervisord   Kind = "supervisord"
	Procfile      Kind = "procfile"
	Crontab       Kind = "crontab"
	UserCrontab   Kind = "user-crontab"
	SystemCrontab Kind = "system-crontab"
)

// Kinds lists the formats.
func Kinds() []string {
	return []string{string(Supervisord), string(Procfile), string(Crontab), string(UserCrontab), string(SystemCrontab)}
}

// Import converts src. With an empty kind it tells the format from the text.
// An error is always one of the input, and names the place.
func Import(src draft.Source, kind Kind) (*draft.Draft, error) {
	if kind == "" {
		kind = detect(src)
	}
	switch kind {
	case Supervisord:
		return supervisord.Import(src)
	case Procfile:
		return importProcfile(src)
	case Crontab, UserCrontab, SystemCrontab:
		return importCrontab(src, kind)
	case "":
		return nil, fmt.Errorf("%s: found no supervisord section, Procfile process or crontab entry; if there is one, name the format with --from", src.Name)
	}
	return nil, fmt.Errorf("unknown format %q: --from takes %s", kind, strings.Join(Kinds(), ", "))
}

// detect goes by the first line that only one format could hold.
func detect(src draft.Source) Kind {
	if strings.HasPrefix(filepath.Base(src.Name), "Procfile") {
		return Procfile
	}
	for _, line := range src.Lines {
		text := strings.TrimSpace(line.Text)
		if _, _, ok := cutProcess(text); ok {
			return Procfile
		}
		if strings.HasPrefix(text, "[") {
			return Supervisord
		}
		if startsEntry(text) {
			return Crontab
		}
	}
	return ""
}

// statement is a line of a Procfile or a crontab, with the comments right above it.
type statement struct {
	draft.Line
	comments []string
}

const longestCommand = 128 << 10

func statements(src draft.Source) ([]statement, error) {
	var all []statement
	var comments []string
	for _, line := range src.Lines {
		line.Text = strings.TrimSpace(line.Text)
		if comment, ok := strings.CutPrefix(line.Text, "#"); ok {
			comments = append(comments, strings.TrimSpace(comment))
			continue
		}
		if err := line.CheckText(); err != nil {
			return nil, err
		}
		if len(line.Text) > longestCommand {
			return nil, line.Errorf("longer than the 128 KB that Linux passes to a shell; move the command into a script")
		}
		if line.Text != "" {
			all = append(all, statement{line, comments})
		}
		comments = nil
	}
	return all, nil
}
