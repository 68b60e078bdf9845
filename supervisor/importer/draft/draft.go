// Package draft is what the importers share: the lines they read, and the
// config they write, with notes on whatever could not be carried over.
package draft

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// The limits of a config. Inherited keys make a draft larger than its source,
// so they are checked as it grows.
const (
	maxSize      = 8 << 20
	maxName      = 128
	MaxProcesses = 10_000
)

// Draft is a config being written. The zero value is empty and ready.
type Draft struct {
	Top, Defaults Table

	blocks []*Table       // programs, and the notes between them
	taken  map[string]int // program names, each with the last suffix tried for it
	size   int
}

// Table is a run of keys, in the order they were set, and the notes on them.
type Table struct {
	Comments []string // the source's own, to go above it
	Name     string   // of a program; set by [Draft.Add]
	entries  []entry
	notes    []note
}

type entry struct {
	key   string
	value Value
}

type note struct {
	at   Place
	text string
}

// Set adds a key, which may be dotted. The table must not have it yet.
func (t *Table) Set(key string, v Value) {
	t.entries = append(t.entries, entry{key, v})
}

// Note records something that was left out, or that works differently now.
func (t *Table) Note(at Place, format string, args ...any) {
	t.notes = append(t.notes, note{at, printable(fmt.Sprintf(format, args...))})
}

// Note adds a note that stands where a program would have.
func (d *Draft) Note(at Place, format string, args ...any) {
	t := new(Table)
	t.Note(at, format, args...)
	d.blocks = append(d.blocks, t)
}

// Add appends a program, under the valid and unused name nearest to name.
func (d *Draft) Add(name string, t *Table) error {
	t.Name = d.claim(name)
	d.blocks = append(d.blocks, t)
	for _, e := range t.entries {
		d.size += len(e.key) + len(e.value)
	}
	if d.size > maxSize || len(d.taken) > MaxProcesses {
		return errors.New("the config would pass tend's limit of 8 MB or 10,000 processes; split the file")
	}
	return nil
}

func (d *Draft) claim(wanted string) string {
	base := strings.TrimLeft(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_.@+", r) {
			return r
		}
		return '-'
	}, wanted), "-.@+")
	base = strings.ToValidUTF8(base[:min(len(base), maxName-len("-10000"))], "")
	switch base {
	case "all":
		base = "all-program"
	case "":
		base = "program"
	}
	if d.taken == nil {
		d.taken = map[string]int{}
	}
	name := base
	for d.taken[name] > 0 {
		d.taken[base]++
		name = fmt.Sprintf("%s-%d", base, d.taken[base])
	}
	d.taken[name] = 1
	return name
}

// Empty reports whether the draft has no program.
func (d *Draft) Empty() bool { return len(d.taken) == 0 }

// Share moves the commonest value of each key to [defaults], if every program
// sets that key and several agree on it.
func (d *Draft) Share(keys ...string) {
	for _, key := range keys {
		var commonest Value
		counts, total := map[Value]int{}, 0
		for _, t := range d.blocks {
			if i := slices.IndexFunc(t.entries, func(e entry) bool { return e.key == key }); i >= 0 {
				v := t.entries[i].value
				total++
				if counts[v]++; counts[v] > counts[commonest] {
					commonest = v
				}
			}
		}
		if total < len(d.taken) || counts[commonest] < 2 {
			continue
		}
		d.Defaults.Set(key, commonest)
		for _, t := range d.blocks {
			t.entries = slices.DeleteFunc(t.entries, func(e entry) bool { return e.key == key && e.value == commonest })
		}
	}
}

// Notes returns each note with its place, in the order of the TOML.
func (d *Draft) Notes() []string {
	var notes []string
	for _, t := range append([]*Table{&d.Top, &d.Defaults}, d.blocks...) {
		for _, n := range t.notes {
			notes = append(notes, printable(n.at.String())+": "+n.text)
		}
	}
	return notes
}

// TOML returns the config, with each note as a comment.
func (d *Draft) TOML() string {
	var b strings.Builder
	d.Top.write(&b, "")
	d.Defaults.write(&b, "[defaults]\n")
	for _, t := range d.blocks {
		if t.Name == "" {
			t.write(&b, "")
		} else {
			t.write(&b, fmt.Sprintf("[[program]]\nname = %s\n", String(t.Name)))
		}
	}
	return b.String()
}

func (t *Table) write(b *strings.Builder, header string) {
	if len(t.entries)+len(t.notes) == 0 {
		return
	}
	if b.Len() > 0 {
		b.WriteByte('\n')
	}
	for _, c := range t.Comments {
		b.WriteString(strings.TrimSpace("# "+printable(c)) + "\n")
	}
	b.WriteString(header)
	for _, e := range t.entries {
		fmt.Fprintf(b, "%s = %s\n", e.key, e.value)
	}
	for _, n := range t.notes {
		writeWrapped(b, "NOTE: "+n.text)
	}
}

func writeWrapped(b *strings.Builder, comment string) {
	const width = 100
	line := "#"
	for word := range strings.FieldsSeq(comment) {
		if len(line)+len(word) >= width && line != "#" {
			b.WriteString(line + "\n")
			line = "#"
		}
		line += " " + word
	}
	b.WriteString(line + "\n")
}

// printable keeps a source's text from ending a comment or driving a terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, s)
}
