// Package mailbox is a queue into the one goroutine that owns some state.
// Unlike a channel it never makes the sender wait, so two owners can write to
// each other without a deadlock.
package mailbox

import "sync"

// A Box holds what was posted until it is taken.
type Box[T any] struct {
	mu    sync.Mutex
	items []T
	ready chan struct{}
}

// New returns an empty Box.
func New[T any]() *Box[T] { return &Box[T]{ready: make(chan struct{}, 1)} }

// Post adds an item.
func (b *Box[T]) Post(item T) {
	b.mu.Lock()
	b.items = append(b.items, item)
	b.mu.Unlock()
	select {
	case b.ready <- struct{}{}:
	default:
	}
}

// Ready receives when there may be something to take.
func (b *Box[T]) Ready() <-chan struct{} { return b.ready }

// Take empties the box, and returns its items in the order they were posted.
func (b *Box[T]) Take() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	items := b.items
	b.items = nil
	return items
}
