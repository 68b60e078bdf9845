package supervisor

import (
	"context"
	"errors"
	"io"
	"slices"

	"tend/supervisor/control"
	"tend/supervisor/output"
)

// Logs implements control.Backend.
func (s *Supervisor) Logs(ctx context.Context, q control.LogQuery, tell func([]output.Line)) error {
	var channels []*output.Channel
	err := s.ask(ctx, func() error {
		slots, err := s.choose(q.Names)
		for _, sl := range slots {
			channels = append(channels, sl.output)
		}
		return err
	})
	if err != nil {
		return err
	}
	if !q.Follow {
		var lines []output.Line
		for _, channel := range channels {
			lines = append(lines, channel.Recent(q.Lines)...)
		}
		slices.SortStableFunc(lines, func(a, b output.Line) int { return a.Time.Compare(b.Time) })
		tell(lines)
		return nil
	}

	follower := s.hub.Follow(channels, q.Lines)
	defer follower.Close()
	for lines := []output.Line(nil); err == nil; lines, err = follower.Next(ctx) {
		tell(lines)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
