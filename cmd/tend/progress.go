package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"tend/supervisor/control"
	"tend/supervisor/show"
)

// When stderr is a log, a command speaks up only once it is slower than an
// ordinary start, and then seldom.
const (
	firstNotice    = 2 * time.Second
	noticeInterval = 10 * time.Second
)

// progress prints each process's outcome on stdout and, while it waits, what
// for on stderr: on a terminal in one line that is drawn over.
type progress struct {
	terminal bool
	began    time.Time
	drawn    bool
	spoke    map[string]time.Time
	lastDraw time.Time
	failed   bool
}

// withProgress shows a command's progress, and fails if it did for any process.
func withProgress(command func(tell func(control.Progress)) error) error {
	p := &progress{terminal: show.IsTerminal(os.Stderr) && os.Getenv("TERM") != "dumb", began: time.Now(), spoke: map[string]time.Time{}}
	err := command(p.tell)
	p.erase()
	if p.failed {
		return exitWith(exitFailed, err)
	}
	return err
}

func wording(news control.Progress) string {
	if news.Done && !news.OK && news.Text != "" {
		return news.Name + ": " + show.Line(news.Text)
	}
	text := news.Name + ": " + news.State
	if news.PID != 0 {
		text += fmt.Sprint(", pid ", news.PID)
	}
	if news.Text != "" && !strings.HasPrefix(news.Text, news.State+" by") {
		text += "; " + show.Line(news.Text)
	}
	return text
}

func (p *progress) tell(news control.Progress) {
	text := wording(news)
	switch {
	case news.Done && news.OK:
		p.erase()
		fmt.Println(text)
	case news.Done:
		p.erase()
		p.failed = true
		fmt.Fprintln(os.Stderr, show.Red.Paint(text, show.WantsColor(os.Stderr)))
	case !p.terminal:
		if time.Since(p.began) >= firstNotice && time.Since(p.spoke[news.Name]) >= noticeInterval {
			p.spoke[news.Name] = time.Now()
			fmt.Fprintln(os.Stderr, text)
		}
	case !p.drawn || time.Since(p.lastDraw) > 100*time.Millisecond: // the first of each round
		p.drawn, p.lastDraw = true, time.Now()
		// Wrapping is off meanwhile, or a long line could not be drawn over.
		fmt.Fprint(os.Stderr, "\r\x1b[K\x1b[?7l"+text+"\x1b[?7h")
	}
}

func (p *progress) erase() {
	if p.drawn {
		p.drawn = false
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}
