package draft

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"
)

// Place is where in an imported file something was written.
type Place struct {
	File string
	Line int // zero for the whole file
}

func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Errorf returns an error that begins with the place.
func (p Place) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// Line is one line of an imported file, without its ending.
type Line struct {
	Place
	Text string
}

// CheckText refuses a line that TOML can't hold. Callers strip comments first,
// since those may be in any encoding.
func (l Line) CheckText() error {
	if !utf8.ValidString(l.Text) {
		return l.Errorf("this line is not UTF-8; convert the file with iconv")
	}
	return nil
}

// Source is a file to import.
type Source struct {
	Name  string
	Lines []Line
}

// ReadFile reads the source at path.
func ReadFile(path string) (Source, error) {
	f, err := os.Open(path)
	if err != nil {
		return Source{}, err
	}
	defer f.Close()
	return Read(path, f)
}

// Read reads a source, which messages will call by name.
func Read(name string, r io.Reader) (Source, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if err != nil {
		return Source{}, err
	}
	if len(data) > maxSize {
		return Source{}, fmt.Errorf("%s: larger than 8 MB, the most that a config may be", name)
	}
	text := strings.TrimPrefix(string(data), "\uFEFF")
	if strings.Contains(text, "\x00") {
		return Source{}, fmt.Errorf("%s: not UTF-8 text; if it is UTF-16, convert it with iconv", name)
	}
	src := Source{Name: name}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		src.Lines = append(src.Lines, Line{Place{name, i + 1}, line})
	}
	return src, nil
}
