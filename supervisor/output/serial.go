package output

import "sync"

// serial runs functions one after another, on a goroutine that exists only
// while there are some.
type serial struct {
	mu      sync.Mutex
	queue   []func()
	running bool
}

func (s *serial) add(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, f)
	if !s.running {
		s.running = true
		go s.run()
	}
}

func (s *serial) run() {
	for {
		s.mu.Lock()
		queue := s.queue
		s.queue, s.running = nil, len(queue) > 0
		s.mu.Unlock()
		if len(queue) == 0 {
			return
		}
		for _, f := range queue {
			f()
		}
	}
}
