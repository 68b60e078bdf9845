// Package top is the live table of "tend top". All that it knows and does goes
// through the control API.
package top

import (
	"context"
	"errors"
	"time"

	tea "charm.land/bubbletea/v2"

	"tend/supervisor/control"
	"tend/supervisor/lifecycle"
	"tend/supervisor/output"
	"tend/supervisor/show"
)

const (
	// pause is between one answer and the next question, so a slow tend is asked less.
	pause = time.Second
	// patience is how long a tend may be silent before the table counts as stale.
	patience = 5 * time.Second
)

// A Supervisor is the part of a control.Client that top uses.
type Supervisor interface {
	Status(context.Context, control.Query) (control.Status, error)
	Logs(context.Context, control.LogQuery, func(output.Line)) error
	Command(context.Context, lifecycle.Verb, []string, func(control.Progress)) error
}

// Run takes over the terminal until the user quits. It outlasts the supervisor,
// and carries on when that answers again.
func Run(s Supervisor) error {
	_, err := tea.NewProgram(&model{tend: s}).Run()
	if errors.Is(err, tea.ErrInterrupted) {
		return nil
	}
	return err
}

// The model's own messages.
type (
	pauseEnded struct{}
	statusCame struct {
		status control.Status
		at     time.Time
		err    error
	}
	logCame struct {
		name  string
		lines []output.Line
	}
	commandEnded struct {
		text   string
		failed bool
	}
)

func askStatus(s Supervisor) tea.Cmd {
	return func() tea.Msg {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		status, err := s.Status(ctx, control.Query{Usage: true})
		return statusCame{status, time.Now(), err}
	}
}

func askLog(s Supervisor, name string, lines int) tea.Cmd {
	return func() tea.Msg {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		log := logCame{name: name}
		err := s.Logs(ctx, control.LogQuery{Names: []string{name}, Lines: lines}, func(line output.Line) {
			log.lines = append(log.lines, line)
		})
		if err != nil {
			return nil // The next status says what is wrong.
		}
		return log
	}
}

// command has no time limit, as a graceful stop may take hours.
func command(s Supervisor, verb lifecycle.Verb, word, name string) tea.Cmd {
	return func() tea.Msg {
		var last control.Progress
		if err := s.Command(context.Background(), verb, []string{name}, func(p control.Progress) { last = p }); err != nil {
			last = control.Progress{Text: err.Error()}
		}
		if !last.OK {
			return commandEnded{word + " " + name + " failed: " + show.Line(last.Text), true}
		}
		return commandEnded{text: word + " " + name + ": " + last.State}
	}
}
