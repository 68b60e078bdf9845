package main

import (
	"bufio"
	"strings"
	"unicode/utf8"
)

// A colour is an ANSI foreground colour.
type colour string

const (
	plain  colour = ""
	bold   colour = "1"
	faint  colour = "2"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

func (c colour) paint(text string, on bool) string {
	if !on || c == plain {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

type cell struct {
	text   string
	colour colour
}

// A table lines up columns by their text, which text/tabwriter can't tell from
// their colour.
type table struct {
	rows   [][]cell
	widths []int
}

func (t *table) add(row ...cell) {
	for len(row) > 0 && row[len(row)-1].text == "" {
		row = row[:len(row)-1]
	}
	for i, c := range row {
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], utf8.RuneCountInString(c.text))
	}
	t.rows = append(t.rows, row)
}

func (t *table) print(out *bufio.Writer, coloured bool) {
	for _, row := range t.rows {
		for i, c := range row {
			_, _ = out.WriteString(c.colour.paint(c.text, coloured))
			if i < len(row)-1 {
				_, _ = out.WriteString(strings.Repeat(" ", t.widths[i]+2-utf8.RuneCountInString(c.text)))
			}
		}
		_ = out.WriteByte('\n')
	}
}
