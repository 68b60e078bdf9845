package control

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"tend/supervisor/config"
	"tend/supervisor/show"
)

// A Report is a Status as "tend status" prints it. The supervisor lays it out,
// which is quicker than for a new process to decode one.
type Report struct {
	Text    string `json:"text"`
	Healthy bool   `json:"healthy"`
}

func (s Status) report(coloured bool) Report {
	var text strings.Builder
	statusPrinter{&text, coloured, time.Now()}.print(s)
	return Report{text.String(), s.Healthy()}
}

type cell = show.Cell

type statusPrinter struct {
	out      *strings.Builder
	coloured bool
	now      time.Time
}

func (s statusPrinter) print(status Status) {
	var rows show.Table
	rows.Head("NAME", "STATE", "PID", "FOR", "RESTARTS", "WHY")
	for _, p := range status.Programs {
		pid := "-"
		if p.PID != 0 {
			pid = strconv.Itoa(p.PID)
		}
		rows.Add(cell{Text: p.Name}, cell{Text: p.Label(), Colour: p.Colour()}, cell{Text: pid}, cell{Text: show.Span(s.now.Sub(p.Since))},
			cell{Text: strconv.Itoa(p.Restarts)}, cell{Text: show.Line(p.Reason)})
	}
	rows.Print(s.out, s.coloured)

	for _, p := range status.Programs {
		if p.Detail != nil {
			s.detail(p)
		}
	}
	if status.ConfigError != "" {
		fmt.Fprintf(s.out, "\n%s\n%s\n", show.Red.Paint("The config on disk is not applied:", s.coloured), status.ConfigError)
	}
	if status.Unapplied != nil {
		fmt.Fprintf(s.out, "\n%s %s\n", show.Yellow.Paint(`An edit is not applied yet ("tend reload" applies it):`, s.coloured), status.Unapplied)
	}
	for _, warning := range status.Warnings {
		fmt.Fprintf(s.out, "\n%s %s\n", show.Yellow.Paint("Warning:", s.coloured), warning)
	}
}

// Colour is that of the Label.
func (p Program) Colour() show.Colour {
	switch {
	case p.Flapping, p.State == "failed", p.State == "backoff":
		return show.Red
	case p.Down, p.State == "stopping":
		return show.Yellow
	case p.State == "running":
		return show.Green
	case p.State == "stopped", p.State == "done":
		return show.Faint
	}
	return show.Plain
}

func (s statusPrinter) detail(p Program) {
	fmt.Fprintf(s.out, "\n%s\n", show.Bold.Paint(p.Name, s.coloured))
	var rows show.Table
	field := func(label string, lines ...cell) {
		for _, line := range lines {
			if line.Text != "" {
				rows.Add(cell{Text: "  " + label, Colour: show.Faint}, cell{Text: show.Line(line.Text), Colour: line.Colour})
				label = ""
			}
		}
	}
	d := p.Detail
	field("command", cell{Text: strings.Join(strings.Fields(d.Command), " ")})
	field("schedule", cell{Text: d.Schedule})
	field("depends on", cell{Text: strings.Join(d.DependsOn, ", ")})
	field("log file", cell{Text: d.LogFile})
	field("says", cell{Text: d.Says})
	if !p.Next.IsZero() {
		field("next start", cell{Text: s.clock(p.Next)})
	}
	if !p.LastSuccess.IsZero() {
		field("last success", cell{Text: s.clock(p.LastSuccess)})
	}
	if u := p.Usage; u != nil {
		field("tree", cell{Text: processList(d.Tree)})
		field("uses", cell{Text: fmt.Sprintf("%s of memory, %.2fs of CPU", config.Size(u.MemoryBytes), u.CPUSeconds)})
	}
	field("stray copies", cell{Text: processList(d.Copies), Colour: show.Yellow})

	var runs, output []cell
	for _, r := range d.Runs {
		runs = append(runs, cell{Text: s.clock(r.Began) + "  " + r.Text})
		if r.Failed {
			runs[len(runs)-1].Colour = show.Red
		}
	}
	for _, line := range d.Output {
		output = append(output, cell{Text: s.clock(line.Time) + "  " + line.Text})
	}
	field("recent runs", runs...)
	field("last output", output...)
	rows.Print(s.out, s.coloured)
}

func (s statusPrinter) clock(t time.Time) string {
	if t = t.Local(); t.Format(time.DateOnly) == s.now.Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format(time.DateTime)
}

func processList(processes []Process) string {
	var names []string
	for _, p := range processes {
		names = append(names, fmt.Sprintf("%s (pid %d)", p.Name, p.PID))
	}
	return show.List(names, 8)
}
