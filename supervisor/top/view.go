package top

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"tend/supervisor/config"
	"tend/supervisor/show"
)

const (
	help = "↑↓ select  s start  x stop  r restart  / filter  o order  enter log  q quit"

	// frameLines are the title, the headings, the rule and the footer.
	frameLines = 4
	whyLines   = 3 // at most
	figures    = " %7s %7s %8s %5s %8s %7s"
	stateWidth = len("scheduled")
	// besideName is the width of all columns but the name.
	besideName = 2 + 1 + stateWidth + 6 + 7 + 7 + 8 + 5 + 8 + 7
)

// fit cuts or pads text to a width in cells.
func fit(text string, width int) string {
	text = ansi.Truncate(text, width, "…")
	return text + strings.Repeat(" ", max(width-ansi.StringWidth(text), 0))
}

// tableRoom is how many rows show. The log gets the rest, a third at least.
func (m *model) tableRoom() int {
	if m.zoomed {
		return 1
	}
	return max(min(len(m.all), (m.height-frameLines)*2/3-1), 1)
}

func (m *model) View() tea.View {
	lines := append([]string{m.title()}, m.table()...)
	lines = append(lines, m.pane(m.height-len(lines)-1)...)
	screen := make([]string, max(m.height, 1))
	copy(screen, lines)
	screen[len(screen)-1] = m.footer()
	for i, line := range screen {
		screen[i] = ansi.Truncate(line, m.width, "…")
	}
	view := tea.NewView(strings.Join(screen, "\n"))
	view.AltScreen = true
	return view
}

func (m *model) title() string {
	switch {
	case m.at.IsZero():
		return "waiting for tend to answer"
	case m.lost:
		return show.Red.On("tend has not answered since " + m.at.Format(time.TimeOnly) + "; waiting for it")
	}
	running, troubled := 0, 0
	for _, r := range m.all {
		if r.Down || r.Flapping {
			troubled++
		} else if r.State == "running" {
			running++
		}
	}
	title := fmt.Sprintf("%s  %d of %d running", show.Bold.On("tend"), running, len(m.all))
	if troubled > 0 {
		title += ", " + show.Red.On(fmt.Sprint(troubled, " in trouble"))
	}
	switch s := m.status; {
	case s.ConfigError != "":
		return title + "  " + show.Red.On("config not applied: "+show.Line(s.ConfigError))
	case s.Unapplied != nil:
		return title + "  " + show.Yellow.On(`an edit waits for "tend reload"`)
	case len(s.Warnings) > 0:
		return title + "  " + show.Yellow.On(show.Line(s.Warnings[0]))
	}
	return title + "  " + show.Faint.On(show.Line(m.status.Config))
}

func (m *model) table() []string {
	longest := len("NAME")
	for _, r := range m.all {
		longest = max(longest, len(r.Name))
	}
	nameWidth := min(longest, max(m.width-besideName, 12))
	cpu, memory := "CPU%", "MEMORY"
	switch m.order {
	case byCPU:
		cpu = "↓" + cpu
	case byMemory:
		memory = "↓" + memory
	}
	lines := make([]string, 1+m.tableRoom())
	lines[0] = show.Bold.On("  " + fit("NAME", nameWidth) + " " + fit("STATE", stateWidth) +
		fmt.Sprintf(figures, "PID", "UPTIME", "RESTARTS", cpu, memory, "NEXT"))
	for i, r := range m.rows[m.topmost:min(m.topmost+m.tableRoom(), len(m.rows))] {
		name, state := fit(show.Line(r.Name), nameWidth)+" ", fit(r.Label(), stateWidth)
		switch {
		case m.topmost+i == m.cursor:
			lines[1+i] = show.Reverse.On(fit("> "+name+state+m.figures(r), m.width))
		case m.lost:
			lines[1+i] = show.Faint.On("  " + name + state + m.figures(r))
		default:
			lines[1+i] = "  " + name + r.Colour().On(state) + m.figures(r)
		}
	}
	if len(m.rows) == 0 && m.filter != "" {
		lines[1] = "  no name or state matches; esc clears the filter"
	}
	return lines
}

func (m *model) figures(r row) string {
	pid, uptime, cpu, memory, next := "-", "-", "-", "-", "-"
	if r.PID != 0 {
		pid, uptime = strconv.Itoa(r.PID), show.Span(m.at.Sub(r.Since))
	}
	if r.Usage != nil {
		cpu, memory = fmt.Sprintf("%.0f", 100*r.load), config.Size(r.memory()).String()
	}
	if !r.Next.IsZero() {
		next = show.Span(r.Next.Sub(m.at))
	}
	return fmt.Sprintf(figures, pid, uptime, strconv.Itoa(r.Restarts), cpu, memory, next)
}

// pane says why the selected process is as it is, over the end of its log.
func (m *model) pane(room int) []string {
	r, ok := m.selected()
	if !ok {
		return nil
	}
	rule := fmt.Sprintf("── %s ── %d of %d ", show.Line(r.Name), m.cursor+1, len(m.rows))
	lines := []string{show.Bold.On(rule + strings.Repeat("─", max(m.width-ansi.StringWidth(rule), 0)))}
	if r.Reason != "" {
		why := strings.Split(ansi.Wrap(r.Label()+": "+show.Line(r.Reason), m.width, ""), "\n")
		for _, line := range why[:min(len(why), whyLines)] {
			lines = append(lines, show.Yellow.On(line))
		}
	}
	switch log := m.log.lines; {
	case m.log.name != r.Name:
	case len(log) == 0:
		lines = append(lines, show.Faint.On("no output yet"))
	default:
		for _, line := range log[len(log)-max(min(room-len(lines), len(log)), 0):] {
			lines = append(lines, show.Faint.On(line.Time.Local().Format(time.TimeOnly))+" "+show.Line(line.Text))
		}
	}
	return lines
}

func (m *model) footer() string {
	switch {
	case m.typing:
		return "/" + m.filter + show.Reverse.On(" ") + show.Faint.On("  part of a name, or a state; enter keeps it, esc clears it")
	case m.notice.failed:
		return show.Red.On(m.notice.text)
	case m.notice.text != "":
		return m.notice.text
	case m.filter != "":
		return "/" + m.filter + show.Faint.On("  esc clear  s start  x stop  r restart  enter log  q quit")
	}
	return show.Faint.On(help)
}
