package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const defaultRounds = 3

// A plan is how the command line narrows the cases. Its zero value leaves each as it is.
type plan struct {
	rounds int
	sizes  []int
	only   []contender
}

func (p plan) apply(c benchCase) (_ benchCase, rounds int) {
	switch {
	case c.sizes == nil:
		c.sizes = []int{1}
	case p.sizes != nil:
		c.sizes = p.sizes
	}
	if p.only != nil {
		c.who = slices.DeleteFunc(slices.Clone(c.who), func(who contender) bool { return !slices.Contains(p.only, who) })
	}
	switch {
	case p.rounds > 0:
		return c, p.rounds
	case c.once:
		return c, 1
	default:
		return c, defaultRounds
	}
}

// runCase returns a case's lines, row by row. It tells progress of each trial's figures or failure.
func (l *lab) runCase(ctx context.Context, c benchCase, rounds int, progress io.Writer) []*line {
	if len(c.who) == 0 {
		return nil
	}
	lines := make([]*line, len(c.rows)*len(c.sizes))
	for s, size := range c.sizes {
		atSize := make([]*line, len(c.rows))
		for r, row := range c.rows {
			atSize[r] = &line{row: row, size: size, samples: map[contender][]float64{}, failed: map[contender]bool{}}
			atSize[r].first = lines[r*len(c.sizes)]
			lines[r*len(c.sizes)+s] = atSize[r]
		}
		out := map[contender]bool{} // so that a failure costs its time limit only once
		for round := range rounds {
			for turn := range c.who {
				who := c.who[(round+turn)%len(c.who)] // each round, another goes first
				if out[who] || ctx.Err() != nil {
					continue
				}
				figures, err := l.try(ctx, c.measure, who, size)
				out[who] = err != nil
				fmt.Fprintf(progress, "%s %d, round %d, %s: %s\n", c.name, size, round+1, who, enter(atSize, who, figures, err))
			}
		}
	}
	return lines
}

// enter puts a trial's outcome in its lines, and describes it. The figures from before a failure stand.
func enter(lines []*line, who contender, figures []float64, err error) string {
	var words []string
	for i, l := range lines {
		if i < len(figures) {
			l.samples[who] = append(l.samples[who], figures[i])
			words = append(words, l.unit.format(figures[i]))
		}
		// An error after the last figure, such as an early exit, casts doubt on all of them.
		if err != nil && !errors.Is(err, errUnable) && (i >= len(figures) || len(figures) == len(lines)) {
			l.failed[who] = true
		}
	}
	if err != nil {
		words = append(words, strings.ReplaceAll(err.Error(), "\n", ": "))
	}
	return strings.Join(words, ", ")
}
