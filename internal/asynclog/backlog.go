package asynclog

import (
	"sync"
	"time"
)

// Backlog hands values to a user's code, which may be slow or may panic. It does so in
// order, on a goroutine that lives only while there are any. Set its fields before use.
type Backlog[T any] struct {
	// Limit is the most values that wait. Further ones are lost.
	Limit int
	// Handle takes each value. One for which it panics, or calls runtime.Goexit, is lost.
	Handle func(T)
	// Lost hears how many were, once the values before them are handled.
	Lost func(n int)

	mu      sync.Mutex
	waiting []T
	lost    int
	idle    chan struct{} // closed when the goroutine ends; nil if there is none
}

// Add never blocks.
func (b *Backlog[T]) Add(value T) { b.add(value, b.Limit) }

func (b *Backlog[T]) add(value T, limit int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) < limit {
		b.waiting = append(b.waiting, value)
	} else {
		b.lost++
	}
	if b.idle == nil {
		b.idle = make(chan struct{})
		go b.drain(nil)
	}
}

// Wait returns when every value so far is handled, but after a second at most.
func (b *Backlog[T]) Wait() {
	b.mu.Lock()
	idle := b.idle
	b.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(flushTimeout):
		}
	}
}

func (b *Backlog[T]) drain(values []T) {
	finished := false
	defer func() {
		if finished {
			return
		}
		_ = recover() // a new goroutine takes over, as it must after runtime.Goexit
		if len(values) > 0 {
			b.mu.Lock()
			b.lost, values = b.lost+1, values[1:]
			b.mu.Unlock()
		}
		go b.drain(values)
	}()
	for !finished {
		for ; len(values) > 0; values = values[1:] {
			b.Handle(values[0])
		}
		var lost int
		if values, lost, finished = b.take(); lost > 0 {
			b.Lost(lost)
		}
	}
}

// take returns the waiting values or, if there are none, the number lost. With neither, the goroutine must end.
func (b *Backlog[T]) take() (values []T, lost int, finished bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case len(b.waiting) > 0:
		values, b.waiting = b.waiting, nil
	case b.lost > 0:
		lost, b.lost = b.lost, 0
	default:
		close(b.idle)
		b.idle, finished = nil, true
	}
	return values, lost, finished
}
