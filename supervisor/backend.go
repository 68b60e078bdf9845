package supervisor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"tend/supervisor/config"
	"tend/supervisor/control"
)

var errShuttingDown = errors.New("tend is shutting down")

// ask has the loop do a task, and waits for it. The task may still run after
// an error from ctx, so its results are not to be read then.
func (s *Supervisor) ask(ctx context.Context, task func() error) error {
	result := make(chan error, 1)
	s.tasks.Post(func() { result <- task() })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-s.done:
		select {
		case err := <-result:
			return err
		default:
			return errShuttingDown
		}
	}
}

// Info implements control.Backend.
func (s *Supervisor) Info() control.Info {
	info := s.info
	info.Socket = s.instance.Socket()
	return info
}

// choose returns the slots that names select, in start order.
func (s *Supervisor) choose(names []string) ([]*slot, error) {
	everything := len(names) == 0 || slices.Contains(names, "all")
	matched := make(map[string]bool, len(names))
	var globs []string
	for _, name := range names {
		if matched[name] = name == "all"; isGlob(name) {
			globs = append(globs, name)
		}
	}
	var chosen []*slot
	for id := range s.core.Slots() {
		sl, hit := s.slots[id], everything
		for _, own := range []string{id.Program, sl.name} {
			if _, named := matched[own]; named {
				matched[own], hit = true, true
			}
			for _, glob := range globs {
				if ok, _ := path.Match(glob, own); ok {
					matched[glob], hit = true, true
				}
			}
		}
		if hit {
			chosen = append(chosen, sl)
		}
	}
	for _, name := range names {
		if !matched[name] {
			return nil, s.unknown(name)
		}
	}
	return chosen, nil
}

func isGlob(name string) bool { return strings.ContainsAny(name, "*?[") }

func (s *Supervisor) unknown(name string) error {
	if isGlob(name) {
		return &control.Error{Status: http.StatusNotFound, Message: fmt.Sprintf("no program matches %q", name)}
	}
	var known []string
	for _, p := range s.config.Programs {
		if p.Name == name {
			return &control.Error{Status: http.StatusNotFound, Message: fmt.Sprintf("%q has no replicas", name)}
		}
		known = append(known, p.Name)
	}
	message := fmt.Sprintf("there is no program %q%s", name, config.DidYouMean(name, known))
	return &control.Error{Status: http.StatusNotFound, Message: message}
}
