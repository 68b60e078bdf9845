package top

import (
	"cmp"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"tend/supervisor/control"
	"tend/supervisor/lifecycle"
)

// An order is what the rows are sorted by.
type order int

const (
	byConfig order = iota
	byCPU
	byMemory
	orders
)

// A row is a process, with what takes two statuses to know.
type row struct {
	control.Program
	load float64 // cores in use since the status before
}

func (r row) memory() int64 {
	if r.Usage == nil {
		return 0
	}
	return r.Usage.MemoryBytes
}

type model struct {
	tend          Supervisor
	width, height int

	status control.Status
	at     time.Time // when status came
	lost   bool      // the latest question got no answer
	all    []row
	log    logCame
	notice commandEnded

	filter  string
	typing  bool // keys go to the filter
	order   order
	zoomed  bool  // the log has the table's room
	rows    []row // all, filtered and sorted
	cursor  int   // in rows
	topmost int   // the first of rows on the screen
}

func (m *model) Init() tea.Cmd { return askStatus(m.tend) }

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	before, _ := m.selected()
	stale := false
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height, stale = msg.Width, msg.Height, true
	case pauseEnded:
		cmd = askStatus(m.tend)
	case statusCame:
		if m.lost = msg.err != nil; !m.lost {
			m.take(msg)
		}
		cmd, stale = tea.Tick(pause, func(time.Time) tea.Msg { return pauseEnded{} }), true
	case logCame:
		if msg.name == before.Name {
			m.log = msg
		}
	case commandEnded:
		m.notice = msg
	case tea.KeyPressMsg:
		cmd = m.press(msg)
	}
	m.scroll()
	if now, ok := m.selected(); ok && !m.lost && (stale || now.Name != before.Name) {
		cmd = tea.Batch(cmd, askLog(m.tend, now.Name, m.height))
	}
	return m, cmd
}

func (m *model) selected() (row, bool) {
	if m.cursor >= len(m.rows) {
		return row{}, false
	}
	return m.rows[m.cursor], true
}

func (m *model) take(came statusCame) {
	earlier := make(map[string]control.Program, len(m.status.Programs))
	for _, p := range m.status.Programs {
		earlier[p.Name] = p
	}
	m.all = m.all[:0]
	for _, p := range came.status.Programs {
		m.all = append(m.all, row{p, load(earlier[p.Name], m.at, p, came.at)})
	}
	m.status, m.at = came.status, came.at
	m.arrange()
}

// load is the cores that a tree used between two looks, or since its start if
// the earlier look was at another run.
func load(old control.Program, then time.Time, p control.Program, now time.Time) float64 {
	if p.Usage == nil {
		return 0
	}
	used, took := p.Usage.CPUSeconds, now.Sub(p.Since)
	if old.Usage != nil && old.PID == p.PID {
		used, took = used-old.Usage.CPUSeconds, now.Sub(then)
	}
	// CPU time comes in ticks, which over a moment would look like many cores.
	return max(used, 0) / max(took, pause).Seconds()
}

// arrange filters and sorts the rows, and keeps the cursor on its process.
func (m *model) arrange() {
	selected, _ := m.selected()
	filter := strings.ToLower(m.filter)
	m.rows = slices.DeleteFunc(slices.Clone(m.all), func(r row) bool {
		return !strings.Contains(strings.ToLower(r.Name), filter) && r.Label() != filter
	})
	switch m.order {
	case byCPU:
		slices.SortStableFunc(m.rows, func(a, b row) int { return cmp.Compare(b.load, a.load) })
	case byMemory:
		slices.SortStableFunc(m.rows, func(a, b row) int { return cmp.Compare(b.memory(), a.memory()) })
	}
	if i := slices.IndexFunc(m.rows, func(r row) bool { return r.Name == selected.Name }); i >= 0 {
		m.cursor = i
	}
}

// scroll keeps the cursor on a row, that row on the screen, and the screen full.
func (m *model) scroll() {
	room := m.tableRoom()
	m.cursor = max(min(m.cursor, len(m.rows)-1), 0)
	m.topmost = max(min(m.topmost, m.cursor, len(m.rows)-room), m.cursor-room+1, 0)
}

func (m *model) press(key tea.KeyPressMsg) tea.Cmd {
	m.notice = commandEnded{}
	if m.typing && m.edit(key) {
		return nil
	}
	switch key.String() {
	case "q", "ctrl+c":
		return tea.Quit
	case "ctrl+z":
		return tea.Suspend
	case "up", "k":
		m.cursor--
	case "down", "j":
		m.cursor++
	case "pgup":
		m.cursor -= m.tableRoom()
	case "pgdown":
		m.cursor += m.tableRoom()
	case "home", "g":
		m.cursor = 0
	case "end", "G":
		m.cursor = len(m.rows)
	case "enter":
		m.zoomed = !m.zoomed
	case "/":
		m.typing = true
	case "esc":
		m.filter, m.typing, m.zoomed = "", false, false
		m.arrange()
	case "o":
		m.order = (m.order + 1) % orders
		m.arrange()
		m.cursor = 0
	case "s":
		return m.act(lifecycle.Start, "start")
	case "x":
		return m.act(lifecycle.Halt, "stop")
	case "r":
		return m.act(lifecycle.Restart, "restart")
	}
	return nil
}

// edit reports whether the key was one for the filter.
func (m *model) edit(key tea.KeyPressMsg) bool {
	switch letters := []rune(m.filter); {
	case key.Code == tea.KeyEnter:
		m.typing = false
	case key.Code == tea.KeyBackspace:
		m.filter = string(letters[:max(len(letters)-1, 0)])
	case key.Text != "":
		m.filter += key.Text
	default:
		return false
	}
	m.arrange()
	return true
}

func (m *model) act(verb lifecycle.Verb, word string) tea.Cmd {
	r, ok := m.selected()
	if !ok {
		return nil
	}
	m.notice.text = word + " " + r.Name + "…"
	return command(m.tend, verb, word, r.Name)
}
