package main

import (
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

// stopwatch follows a scenario's queues. Read it once empty is closed.
type stopwatch struct {
	mu              sync.Mutex
	scenario        scenario
	inFlight        map[string]struct{}
	peak, deleted   int
	started, marked time.Time // the first delivery, and the scenario's mark
	empty           chan struct{}
}

func newStopwatch(s scenario) *stopwatch {
	return &stopwatch{scenario: s, inFlight: map[string]struct{}{}, empty: make(chan struct{})}
}

func (w *stopwatch) observe(f sqsemu.Fate) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.inFlight, f.ID)
	switch f.State {
	case sqsemu.InFlight:
		if w.started.IsZero() {
			w.started = time.Now()
		}
		w.inFlight[f.ID] = struct{}{}
		w.peak = max(w.peak, len(w.inFlight))
	case sqsemu.Deleted:
		if w.deleted++; w.deleted == w.scenario.mark() {
			w.marked = time.Now()
		}
		if w.deleted == w.scenario.messages {
			close(w.empty)
		}
	}
}
