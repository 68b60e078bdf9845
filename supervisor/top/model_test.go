package top

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"tend/supervisor/control"
	"tend/supervisor/lifecycle"
	"tend/supervisor/output"
)

// A desk is a model on an 80×24 screen, and the supervisor that it talks to.
type desk struct {
	t        *testing.T
	model    *model
	programs []control.Program
	log      []string
	absent   error
	answer   control.Progress
	orders   []string
}

func (d *desk) Status(context.Context, control.Query) (control.Status, error) {
	return control.Status{Programs: slices.Clone(d.programs)}, d.absent
}

func (d *desk) Logs(_ context.Context, q control.LogQuery, tell func(output.Line)) error {
	for _, text := range d.log {
		tell(output.Line{Text: q.Names[0] + " says " + text})
	}
	return d.absent
}

func (d *desk) Command(_ context.Context, verb lifecycle.Verb, names []string, tell func(control.Progress)) error {
	d.orders = append(d.orders, fmt.Sprint(verb, names))
	tell(d.answer)
	return d.absent
}

// story runs on fake time, with a running program for each name.
func story(t *testing.T, names []string, tell func(*testing.T, *desk)) {
	synctest.Test(t, func(t *testing.T) {
		d := &desk{t: t, log: []string{"hello"}}
		for i, name := range names {
			d.programs = append(d.programs, control.Program{Name: name, State: "running", PID: 100 + i, Since: time.Now()})
		}
		d.model = &model{tend: d}
		d.send(tea.WindowSizeMsg{Width: 80, Height: 24})
		d.run(d.model.Init())
		tell(t, d)
	})
}

func fleet(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("job:", i))
	}
	return names
}

func (d *desk) send(msg tea.Msg) {
	_, cmd := d.model.Update(msg)
	d.run(cmd)
}

// run carries a command out, and stops short of the next refresh.
func (d *desk) run(cmd tea.Cmd) {
	if cmd == nil {
		return
	}
	switch msg := cmd().(type) {
	case nil, pauseEnded:
	case tea.BatchMsg:
		for _, cmd := range msg {
			d.run(cmd)
		}
	default:
		d.send(msg)
	}
}

func (d *desk) refresh() { d.send(pauseEnded{}) }

func (d *desk) press(keys ...rune) {
	for _, code := range keys {
		key := tea.KeyPressMsg{Code: code}
		if ' ' <= code && code <= '~' {
			key.Text = string(code)
		}
		d.send(key)
	}
}

// screen has one space for every run of them.
func (d *desk) screen() string {
	var screen strings.Builder
	for line := range strings.Lines(ansi.Strip(d.model.View().Content)) {
		screen.WriteString(strings.Join(strings.Fields(line), " ") + "\n")
	}
	return screen.String()
}

func (d *desk) shows(texts ...string) {
	d.t.Helper()
	for _, text := range texts {
		if !strings.Contains(d.screen(), text) {
			d.t.Errorf("the screen lacks %q:\n%s", text, d.screen())
		}
	}
}

func (d *desk) hides(text string) {
	d.t.Helper()
	if strings.Contains(d.screen(), text) {
		d.t.Errorf("the screen has %q:\n%s", text, d.screen())
	}
}

func TestTheTableHasEveryFigureOverTheSelectedOnesWhyAndLog(t *testing.T) {
	story(t, []string{"web", "report"}, func(_ *testing.T, d *desk) {
		d.programs[0].Restarts = 3
		d.programs[0].Usage = &control.Usage{CPUSeconds: 0.25, MemoryBytes: 50 << 20}
		d.programs[1] = control.Program{Name: "report", State: "backoff", Down: true, Reason: "it crashed", Next: time.Now().Add(90 * time.Second)}
		d.refresh()
		d.shows("1 of 2 running, 1 in trouble", "> web running 100 1s 3 25 50MB -", "report backoff - - 0 - - 1m30s", "web says hello")
		d.press(tea.KeyDown)
		d.shows("> report", "backoff: it crashed", "report says hello")
		d.hides("web says")
	})
}

func TestCPUIsOfTheLastMomentAndStartsOverWithANewProcess(t *testing.T) {
	story(t, []string{"web"}, func(_ *testing.T, d *desk) {
		for _, look := range []struct {
			pid     int
			seconds float64
			want    string
		}{{100, 1, "100"}, {100, 1.5, "50"}, {100, 1.25, "0"}, {200, 0.1, "10"}} {
			d.programs[0].PID, d.programs[0].Since = look.pid, time.Now().Add(-time.Second)
			d.programs[0].Usage = &control.Usage{CPUSeconds: look.seconds, MemoryBytes: 1024}
			d.refresh()
			d.shows(" " + look.want + " 1KB")
		}
	})
}

func TestKeysActOnTheSelectedProcessEvenAfterTheRowsMove(t *testing.T) {
	story(t, []string{"db", "web"}, func(t *testing.T, d *desk) {
		d.press('j')
		slices.Reverse(d.programs)
		d.refresh()
		d.answer = control.Progress{OK: true, State: "stopped"}
		d.press('r', 'x')
		d.shows("stop web: stopped")
		d.answer = control.Progress{Text: "no such command"}
		d.press('s')
		d.shows("start web failed: no such command")
		web := []string{"web"}
		if want := []string{fmt.Sprint(lifecycle.Restart, web), fmt.Sprint(lifecycle.Halt, web), fmt.Sprint(lifecycle.Start, web)}; !slices.Equal(d.orders, want) {
			t.Errorf("ordered %q, want %q", d.orders, want)
		}
	})
}

func TestTheFilterTakesANameOrAStateAndItsLettersAreNoOrders(t *testing.T) {
	story(t, []string{"web", "Sqrx", "db"}, func(t *testing.T, d *desk) {
		d.programs[2].State = "failed"
		d.refresh()
		d.press([]rune("/sqrx")...)
		d.press('!', tea.KeyEnter, 'x')
		d.shows("no name or state matches")
		d.press('/', tea.KeyBackspace, tea.KeyEnter)
		d.shows("> Sqrx")
		d.hides("web")
		d.press(tea.KeyEscape)
		d.shows("> Sqrx", "web")
		d.press([]rune("/failed")...)
		d.shows("> db", "1 of 1")
		if len(d.orders) > 0 {
			t.Errorf("ordered %q", d.orders)
		}
	})
}

func TestFiveHundredProgramsScrollAndSort(t *testing.T) {
	story(t, fleet(500), func(_ *testing.T, d *desk) {
		d.press(tea.KeyUp, tea.KeyPgDown)
		d.shows("> job:12 ")
		d.press(tea.KeyEnd, tea.KeyDown)
		d.shows("> job:499 ", "job:488 ", "500 of 500 ─")

		d.programs[77].Usage = &control.Usage{CPUSeconds: 1}
		d.programs[333].Usage = &control.Usage{MemoryBytes: 1 << 30}
		d.refresh()
		d.press('o')
		d.shows("↓CPU%", "> job:77 ")
		d.press('o')
		d.shows("↓MEMORY", "> job:333 ")

		d.press('o', tea.KeyEnd)
		d.programs = d.programs[:2]
		d.refresh()
		d.shows("job:0 ", "> job:1 ")
	})
}

func TestEnterGivesTheLogTheScreen(t *testing.T) {
	story(t, fleet(50), func(_ *testing.T, d *desk) {
		d.log = fleet(24)
		d.refresh()
		d.shows("says job:23\n")
		d.hides("says job:5\n")
		d.press(tea.KeyEnter)
		d.shows("says job:5\n", "says job:23\n")
	})
}

func TestTheLastTableStaysWhileTendIsAway(t *testing.T) {
	story(t, []string{"web"}, func(_ *testing.T, d *desk) {
		d.absent = errors.New("no tend is running")
		d.refresh()
		d.press('s')
		d.shows("has not answered", "> web running", "web says hello", "start web failed: no tend is running")
		d.absent, d.programs[0].PID = nil, 777
		d.refresh()
		d.shows("> web running 777")
		d.hides("has not answered")
	})
}

func TestAnyTextFitsAnyScreenAndGivesTheTerminalNoOrders(t *testing.T) {
	wild := strings.Repeat("日本語\a\x1b]0;title\a\x1b[2J\r\n\t", 50)
	for _, names := range [][]string{nil, {wild}, fleet(40)} {
		story(t, names, func(t *testing.T, d *desk) {
			d.log = []string{wild, wild}
			for i := range d.programs {
				d.programs[i].Reason = wild
			}
			d.refresh()
			for _, size := range [][2]int{{0, 0}, {1, 1}, {5, 3}, {30, 6}, {80, 24}, {300, 100}} {
				d.send(tea.WindowSizeMsg{Width: size[0], Height: size[1]})
				content := d.model.View().Content
				lines := strings.Split(content, "\n")
				tooWide := slices.ContainsFunc(lines, func(line string) bool { return ansi.StringWidth(line) > size[0] })
				if tooWide || len(lines) != max(size[1], 1) || strings.ContainsAny(content, "\a\r\t") || strings.Contains(content, "\x1b[2J") {
					t.Errorf("on %v: %q", size, content)
				}
			}
		})
	}
}
