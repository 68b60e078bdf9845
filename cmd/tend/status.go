package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tend/supervisor/config"
	"tend/supervisor/control"
	"tend/supervisor/show"
)

func statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status [NAME…]",
		Short: "Show what is running and, with names, why",
		Long: `Show a table of the processes. With names or globs, also show why each is as it
is: its last runs and output, what it waits for, its tree, and stray copies.

The exit code is 3 if something that should be up is down or flapping, so this
serves as a container's health check.`,
		ValidArgsFunction: completeNames,
		RunE: connected(func(cmd *cobra.Command, client control.Client, names []string) error {
			status, err := client.Status(cmd.Context(), control.Query{Names: names, Detail: len(names) > 0})
			if err != nil {
				return err
			}
			out := bufio.NewWriterSize(os.Stdout, 64<<10)
			if asJSON {
				encoder := json.NewEncoder(out)
				encoder.SetIndent("", "  ")
				encoder.SetEscapeHTML(false)
				_ = encoder.Encode(status)
			} else {
				statusPrinter{out, show.WantsColor(os.Stdout), time.Now()}.print(status)
			}
			if err := out.Flush(); err != nil || status.Healthy() {
				return err
			}
			return exitWith(exitUnhealthy, nil)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

type statusPrinter struct {
	out      *bufio.Writer
	coloured bool
	now      time.Time
}

func (s statusPrinter) print(status control.Status) {
	var rows table
	rows.add(cell{"NAME", bold}, cell{"STATE", bold}, cell{"PID", bold}, cell{"FOR", bold}, cell{"RESTARTS", bold}, cell{"WHY", bold})
	for _, p := range status.Programs {
		pid := "-"
		if p.PID != 0 {
			pid = strconv.Itoa(p.PID)
		}
		rows.add(cell{text: p.Name}, cell{p.Label(), stateColour(p)}, cell{text: pid}, cell{text: show.Span(s.now.Sub(p.Since))},
			cell{text: strconv.Itoa(p.Restarts)}, cell{text: show.Line(p.Reason)})
	}
	rows.print(s.out, s.coloured)

	for _, p := range status.Programs {
		if p.Detail != nil {
			s.detail(p)
		}
	}
	if status.ConfigError != "" {
		fmt.Fprintf(s.out, "\n%s\n%s\n", red.paint("The config on disk is not applied:", s.coloured), status.ConfigError)
	}
	if status.Unapplied != nil {
		fmt.Fprintf(s.out, "\n%s %s\n", yellow.paint(`An edit is not applied yet ("tend reload" applies it):`, s.coloured), status.Unapplied)
	}
	for _, warning := range status.Warnings {
		fmt.Fprintf(s.out, "\n%s %s\n", yellow.paint("Warning:", s.coloured), warning)
	}
}

func stateColour(p control.Program) colour {
	switch {
	case p.Flapping, p.State == "failed", p.State == "backoff":
		return red
	case p.Down, p.State == "stopping":
		return yellow
	case p.State == "running":
		return green
	case p.State == "stopped", p.State == "done":
		return faint
	}
	return plain
}

func (s statusPrinter) detail(p control.Program) {
	fmt.Fprintf(s.out, "\n%s\n", bold.paint(p.Name, s.coloured))
	var rows table
	field := func(label string, lines ...cell) {
		for _, line := range lines {
			if line.text != "" {
				rows.add(cell{"  " + label, faint}, cell{show.Line(line.text), line.colour})
				label = ""
			}
		}
	}
	d := p.Detail
	field("command", cell{text: strings.Join(strings.Fields(d.Command), " ")})
	field("schedule", cell{text: d.Schedule})
	field("depends on", cell{text: strings.Join(d.DependsOn, ", ")})
	field("log file", cell{text: d.LogFile})
	field("says", cell{text: d.Says})
	if !p.Next.IsZero() {
		field("next start", cell{text: s.clock(p.Next)})
	}
	if !p.LastSuccess.IsZero() {
		field("last success", cell{text: s.clock(p.LastSuccess)})
	}
	if u := p.Usage; u != nil {
		field("tree", cell{text: processList(d.Tree)})
		field("uses", cell{text: fmt.Sprintf("%s of memory, %.2fs of CPU", config.Size(u.MemoryBytes), u.CPUSeconds)})
	}
	field("stray copies", cell{processList(d.Copies), yellow})

	var runs, output []cell
	for _, r := range d.Runs {
		runs = append(runs, cell{text: s.clock(r.Began) + "  " + r.Text})
		if r.Failed {
			runs[len(runs)-1].colour = red
		}
	}
	for _, line := range d.Output {
		output = append(output, cell{text: s.clock(line.Time) + "  " + line.Text})
	}
	field("recent runs", runs...)
	field("last output", output...)
	rows.print(s.out, s.coloured)
}

func (s statusPrinter) clock(t time.Time) string {
	if t = t.Local(); t.Format(time.DateOnly) == s.now.Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format(time.DateTime)
}

func processList(processes []control.Process) string {
	var names []string
	for _, p := range processes {
		names = append(names, fmt.Sprintf("%s (pid %d)", p.Name, p.PID))
	}
	return show.List(names, 8)
}
