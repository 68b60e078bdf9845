package supervisord

import (
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"tend/supervisor/importer/draft"
)

// ini is the merged sections of a file and its includes, as Python's
// configparser reads them with the options that supervisord gives it.
type ini struct {
	sections []*section // in order of first appearance, without [DEFAULT]
	byTitle  map[string]*section
	defaults *section
}

type section struct {
	draft.Place
	title    string
	here     string // the folder of the file it first appeared in
	keys     []string
	settings map[string]*setting
	defaults *section
}

type setting struct {
	draft.Place
	key   string
	lines []string
	here  string
	used  bool // it was looked at, so it needs no note of its own
}

func (s *setting) value() string { return strings.TrimSpace(strings.Join(s.lines, "\n")) }

func newINI() *ini {
	defaults := &section{title: "DEFAULT", settings: map[string]*setting{}}
	return &ini{byTitle: map[string]*section{defaults.title: defaults}, defaults: defaults}
}

// read merges a file in: sections of one title are one, and the last key wins.
func (f *ini) read(src draft.Source) error {
	here, err := filepath.Abs(filepath.Dir(src.Name))
	if err != nil {
		return err
	}
	var sec *section
	var last *setting
	level := 0
	for _, line := range src.Lines {
		indent := utf8.RuneCountInString(line.Text) - utf8.RuneCountInString(strings.TrimLeftFunc(line.Text, unicode.IsSpace))
		code, commented := cutComment(line.Text)
		line.Text = strings.TrimSpace(code)
		if err := line.CheckText(); err != nil {
			return err
		}
		if last != nil && (line.Text == "" && !commented || line.Text != "" && indent > level) {
			last.lines = append(last.lines, line.Text)
			continue
		}
		if line.Text == "" {
			continue
		}
		level = indent
		if end := strings.LastIndexByte(line.Text, ']'); line.Text[0] == '[' && end > 1 {
			sec, last = f.open(line.Text[1:end], line.Place, here), nil
			continue
		}
		split := strings.IndexAny(line.Text, "=:")
		if sec == nil {
			return line.Errorf("text before the first [section]; start a comment with ;")
		} else if split < 1 {
			return line.Errorf("neither a [section] nor key=value; if it continues the line above, indent it")
		}
		key := strings.ToLower(strings.TrimSpace(line.Text[:split]))
		if sec.settings[key] == nil {
			sec.keys = append(sec.keys, key)
		}
		last = &setting{Place: line.Place, key: key, lines: []string{line.Text[split+1:]}, here: here}
		sec.settings[key] = last
	}
	return nil
}

func (f *ini) open(title string, at draft.Place, here string) *section {
	if f.byTitle[title] == nil {
		sec := &section{Place: at, title: title, here: here, settings: map[string]*setting{}, defaults: f.defaults}
		f.byTitle[title] = sec
		f.sections = append(f.sections, sec)
	}
	return f.byTitle[title]
}

// cutComment drops a comment, which starts at a ; or # that is first on the
// line or follows white space. configparser tries the first of both marks, then
// the second of both, and so on, which is not always the leftmost.
func cutComment(line string) (code string, found bool) {
	for from := [2]int{}; min(from[0], from[1]) < len(line); {
		start := len(line)
		for i, mark := range []byte(";#") {
			n := strings.IndexByte(line[from[i]:], mark)
			if n < 0 {
				from[i] = len(line)
				continue
			}
			n += from[i]
			from[i] = n + 1
			if before, _ := utf8.DecodeLastRuneInString(line[:n]); n == 0 || unicode.IsSpace(before) {
				start = min(start, n)
			}
		}
		if start < len(line) {
			return line[:start], true
		}
	}
	return line, false
}

// kind splits a title such as "program:web".
func (s *section) kind() (kind, name string) {
	kind, name, _ = strings.Cut(s.title, ":")
	return kind, strings.TrimSpace(name)
}

// get returns the section's own or inherited setting, or nil.
func (s *section) get(key string) *setting {
	if own := s.settings[key]; own != nil {
		own.used = true
		return own
	}
	if s.defaults == nil || s.defaults.get(key) == nil {
		return nil
	}
	inherited := *s.defaults.settings[key]
	inherited.here = s.here
	return &inherited
}

// raw returns a value as it was written, or "".
func (s *section) raw(key string) string {
	if set := s.get(key); set != nil {
		return set.value()
	}
	return ""
}

// unused returns the section's own settings that nothing has looked at.
func (s *section) unused() []*setting {
	var left []*setting
	for _, key := range s.keys {
		if !s.settings[key].used {
			left = append(left, s.settings[key])
		}
	}
	return left
}
