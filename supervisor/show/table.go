package show

import (
	"strings"
	"unicode/utf8"
)

// A Colour is an ANSI foreground colour or style.
type Colour string

// The colours that tend uses.
const (
	Plain   Colour = ""
	Bold    Colour = "1"
	Faint   Colour = "2"
	Reverse Colour = "7"
	Red     Colour = "31"
	Green   Colour = "32"
	Yellow  Colour = "33"
)

// Paint returns text in the colour, or as it is unless on.
func (c Colour) Paint(text string, on bool) string {
	if !on {
		return text
	}
	return c.On(text)
}

// On returns text in the colour.
func (c Colour) On(text string) string {
	if c == Plain {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// A Cell is one entry of a Table.
type Cell struct {
	Text   string
	Colour Colour
}

// A Table lines up columns by their text, which text/tabwriter can't tell from
// their colour.
type Table struct {
	rows   [][]Cell
	widths []int
}

// Head adds a row of titles.
func (t *Table) Head(titles ...string) {
	var row []Cell
	for _, title := range titles {
		row = append(row, Cell{title, Bold})
	}
	t.Add(row...)
}

// Add adds a row.
func (t *Table) Add(row ...Cell) {
	for len(row) > 0 && row[len(row)-1].Text == "" {
		row = row[:len(row)-1]
	}
	for i, c := range row {
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], utf8.RuneCountInString(c.Text))
	}
	t.rows = append(t.rows, row)
}

// Print writes the rows.
func (t *Table) Print(out *strings.Builder, coloured bool) {
	for _, row := range t.rows {
		for i, c := range row {
			out.WriteString(c.Colour.Paint(c.Text, coloured))
			if i < len(row)-1 {
				out.WriteString(strings.Repeat(" ", t.widths[i]+2-utf8.RuneCountInString(c.Text)))
			}
		}
		out.WriteByte('\n')
	}
}
