package main

import (
	"fmt"
	"math"
)

// A target is what tend's figure in one line of the table should reach.
type target struct {
	text  string
	judge func(*line) verdict
}

// A verdict says whether a target is met. They are in order, from bad to good.
type verdict int

const (
	missed  verdict = iota
	unknown         // a figure that it needs was not measured
	met
)

func (v verdict) String() string { return [...]string{"**no**", "?", "yes"}[v] }

func atLeast(have, want float64) verdict {
	switch {
	case math.IsNaN(have) || math.IsNaN(want):
		return unknown
	case have >= want:
		return met
	default:
		return missed
	}
}

// targets gives a row's target at each size that has one.
type targets map[int]target

func atMost(limit float64, u unit) target {
	return target{"≤ " + u.format(limit), func(l *line) verdict { return atLeast(limit, l.median(tend)) }}
}

// beats wants tend to be so many times as good as another.
func beats(other contender, times float64) target {
	return target{fmt.Sprintf("%g× %s", times, other), func(l *line) verdict { return atLeast(l.lead(other), times) }}
}

// within lets tend be so many times as bad as another.
func within(other contender, times float64) target {
	return target{fmt.Sprintf("within %g× of %s", times, other), func(l *line) verdict { return atLeast(l.lead(other), 1/times) }}
}

func either(a, b target) target {
	return target{a.text + ", or " + b.text, func(l *line) verdict { return max(a.judge(l), b.judge(l)) }}
}

// linear lets the cost of a program grow by half from the case's first size.
func linear() target {
	return target{"per program, ≤ 1.5× the first size", func(l *line) verdict { return atLeast(1.5, l.growth()) }}
}
