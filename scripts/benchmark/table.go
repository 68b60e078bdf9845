package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

type unit string

const (
	ms      unit = " ms"
	mb      unit = " MB"
	mbps    unit = " MB/s" // the only one compared with peers in which more is better
	percent unit = "%"
	count   unit = ""
)

// format gives about three digits, and no exponent. NaN stands for no figure.
func (u unit) format(figure float64) string {
	if math.IsNaN(figure) {
		return ""
	}
	if figure >= 100 {
		return strconv.FormatFloat(figure, 'f', 0, 64) + string(u)
	}
	scale := 100.0
	if figure >= 10 {
		scale = 10
	}
	return strconv.FormatFloat(math.Round(figure*scale)/scale, 'f', -1, 64) + string(u)
}

// A row is one figure that a case measures.
type row struct {
	label   string // with {n} for the size
	unit    unit
	targets targets
}

// A line is a row at one size, with its results.
type line struct {
	row
	size    int
	first   *line // the same row at the case's first size, if that is another
	samples map[contender][]float64
	failed  map[contender]bool
}

func median(samples []float64) float64 {
	if len(samples) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// median is NaN for a contender that did not run, or that failed in any round.
func (l *line) median(who contender) float64 {
	if l.failed[who] {
		return math.NaN()
	}
	return median(l.samples[who])
}

// lead says how many times as good as another tend is.
func (l *line) lead(other contender) float64 {
	ours, theirs := l.median(tend), l.median(other)
	switch {
	case ours == theirs: // both may be 0
		return 1
	case l.unit == mbps:
		return ours / theirs
	default:
		return theirs / ours
	}
}

// growth is tend's cost of a program, against that at the first size.
func (l *line) growth() float64 {
	if l.first == nil {
		return math.NaN()
	}
	return l.median(tend) / float64(l.size) / (l.first.median(tend) / float64(l.first.size))
}

func (l *line) cell(who contender) string {
	if l.failed[who] {
		return "failed"
	}
	return l.unit.format(l.median(who))
}

// wrapperCell gathers the contenders that are in too few lines to have columns.
func (l *line) wrapperCell() string {
	var parts []string
	for _, who := range wrappers {
		if cell := l.cell(who); cell != "" {
			parts = append(parts, string(who)+" "+cell)
		}
	}
	return strings.Join(parts, ", ")
}

func (l *line) leadCell() string {
	cell, least := "", math.Inf(1)
	for _, who := range slices.Concat(supervisors, wrappers) {
		if lead := l.lead(who); who != tend && who != bare && lead < least {
			cell, least = count.format(lead)+"× "+string(who), lead
		}
	}
	return cell
}

func (l *line) targetCells() []string {
	target, ok := l.targets[l.size]
	if !ok {
		return []string{"", ""}
	}
	verdict := target.judge(l).String()
	if growth := l.growth(); target.text == linear().text && !math.IsNaN(growth) {
		verdict += " (" + count.format(growth) + "×)"
	}
	return []string{target.text, verdict}
}

// printTable writes the lines as Markdown, without the columns that none of them fills.
func printTable(w io.Writer, lines []*line) {
	header := []string{"Case"}
	for _, who := range supervisors {
		header = append(header, string(who))
	}
	header = append(header, "others", "tend against the best peer", "target", "met")

	filled := make([]bool, len(header))
	table := [][]string{header, slices.Repeat([]string{"---"}, len(header))}
	for _, l := range lines {
		cells := []string{strings.ReplaceAll(l.label, "{n}", strconv.Itoa(l.size))}
		for _, who := range supervisors {
			cells = append(cells, l.cell(who))
		}
		cells = append(append(cells, l.wrapperCell(), l.leadCell()), l.targetCells()...)
		for i, cell := range cells {
			filled[i] = filled[i] || cell != ""
		}
		table = append(table, cells)
	}
	for _, cells := range table {
		for i, cell := range cells {
			if filled[i] {
				fmt.Fprintf(w, "| %s ", cell)
			}
		}
		fmt.Fprintln(w, "|")
	}
}
