// Command benchmark measures tend beside other supervisors, and prints a
// Markdown table. Run it through scripts/bench, which builds what it needs and
// gives it namespaces of its own.
//
// It measures from outside. Every contender runs the same tiny program
// (payload.go), which reports its start and its end with the time; memory and
// wake-ups come from /proc, and log files are counted line by line. cases.go
// lists what is measured, and contenders.go says how each tool is configured.
//
// It exits with 1 if a cell failed. A missed target is no failure.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	var (
		l lab
		p plan
	)
	flag.IntVar(&p.rounds, "n", 0, "the number of `ROUNDS` (default 3, or 1 for a case that watches for seconds)")
	flag.Func("sizes", "a `LIST` of sizes in place of each case's own, such as 10,400", p.setSizes)
	flag.Func("only", "a `LIST` of contenders, such as tend,s6", p.setOnly)
	flag.DurationVar(&l.limit, "limit", 90*time.Second, "the time that one contender has for one round of a case")
	flag.StringVar(&l.tend, "tend", "", "the tend `BINARY`, which scripts/bench gives")
	flag.StringVar(&l.bare, "bare", "", "the bare loop's `BINARY`, which scripts/bench gives")
	dir := flag.String("dir", "/var/tmp", "the `FOLDER` under which state and up to 1 GB of logs are written, and removed")
	list := flag.Bool("list", false, "name the cases")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "Usage: scripts/bench [flags] [CASE|main|scale|wide]...")
		flag.PrintDefaults()
	}
	flag.Parse()
	if *list {
		printCases(os.Stdout)
		return nil
	}
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"main"}
	}
	cases, err := choose(names)
	if err != nil {
		return err
	}

	if os.Getpid() != 1 {
		return errors.New("this needs namespaces of its own: run scripts/bench")
	}
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("bringing up lo: %w", err)
	}
	defer func() { _ = os.RemoveAll(l.root) }()
	if err := l.open(*dir); err != nil {
		return err
	}
	return l.runAll(cases, p)
}

// runAll prints the table, also of what there is after an interrupt.
func (l *lab) runAll(cases []benchCase, p plan) error {
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGPIPE)
	defer stop()
	machine := l.describe()
	var lines []*line
	for _, c := range cases {
		if c, rounds := p.apply(c); ctx.Err() == nil {
			lines = append(lines, l.runCase(ctx, c, rounds, os.Stderr)...)
		}
	}
	if len(lines) == 0 {
		return errors.New("-only names no contender in these cases: -list shows them")
	}
	fmt.Printf("%s\nFigures are medians. A ratio above 1× is in tend's favour.\n\n", machine)
	printTable(os.Stdout, lines)
	if slices.ContainsFunc(lines, func(l *line) bool { return len(l.failed) > 0 }) {
		return errors.New("some cells failed: the lines before the table say why")
	}
	return context.Cause(ctx)
}

func (p *plan) setSizes(list string) error {
	for word := range strings.SplitSeq(list, ",") {
		size, err := strconv.Atoi(word)
		if err != nil || size < 1 || size > 10000 {
			return fmt.Errorf("%q is not a number from 1 to 10000", word)
		}
		p.sizes = append(p.sizes, size)
	}
	return nil
}

func (p *plan) setOnly(list string) error {
	known := slices.Concat(supervisors, wrappers)
	for word := range strings.SplitSeq(list, ",") {
		if !slices.Contains(known, contender(word)) {
			return fmt.Errorf("%q is not one of %v", word, known)
		}
		p.only = append(p.only, contender(word))
	}
	return nil
}

func printCases(w io.Writer) {
	for _, g := range groups() {
		fmt.Fprintln(w, g.name)
		for _, c := range g.cases {
			fmt.Fprintf(w, "  %-13s %v", c.name, c.who)
			if c.sizes != nil {
				fmt.Fprintf(w, ", N in %v", c.sizes)
			}
			fmt.Fprintln(w)
			for _, r := range c.rows {
				fmt.Fprintf(w, "%16s%s\n", "", strings.ReplaceAll(r.label, "{n}", "N"))
			}
		}
	}
}
