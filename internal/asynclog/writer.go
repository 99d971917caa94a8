package asynclog

import (
	"log/slog"
	"sync"
)

// maxBacklog is about 6 MiB of records.
const maxBacklog = 1 << 14

// task is a call to the user's logger.
type task struct {
	run    func()
	isLine bool // false for a count, which is never dropped and whose loss is not counted
}

// writer runs tasks in order, on a goroutine that lives only while there are any.
type writer struct {
	root slog.Handler
	owed []*window // windows with a count still to write; only tasks use it

	mu      sync.Mutex
	backlog []task
	lost    int
	idle    chan struct{} // closed when the goroutine ends; nil if there is none
}

// add never blocks. The channel closes when the backlog is next empty.
func (w *writer) add(t task) (idle <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.isLine && len(w.backlog) >= maxBacklog {
		w.loseLine()
	} else {
		w.backlog = append(w.backlog, t)
	}
	if w.idle == nil {
		w.idle = make(chan struct{})
		go w.drain()
	}
	return w.idle
}

func (w *writer) drain() {
	var current task
	defer func() {
		if current.run == nil {
			return
		}
		// The logger panicked or called runtime.Goexit, so a new goroutine takes over.
		_ = recover()
		if current.isLine {
			w.mu.Lock()
			w.loseLine()
			w.mu.Unlock()
		}
		go w.drain()
	}()
	for current = w.next(); current.run != nil; current = w.next() {
		current.run()
	}
}

// next takes the oldest task. The zero task tells the goroutine to end.
func (w *writer) next() (t task) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.backlog) == 0 {
		close(w.idle)
		w.backlog, w.idle = nil, nil
		return task{}
	}
	t, w.backlog[0] = w.backlog[0], task{}
	w.backlog = w.backlog[1:]
	return t
}

// loseLine counts a line that will not be written. The caller holds mu.
func (w *writer) loseLine() {
	if w.lost++; w.lost == 1 {
		w.backlog = append(w.backlog, task{run: w.writeLost})
	}
}

func (w *writer) writeLost() {
	w.mu.Lock()
	lost := w.lost
	w.lost = 0
	w.mu.Unlock()
	slog.New(w.root).Warn("log lines were lost, because the logger was too slow or panicked", slog.Int("lost", lost))
}

// writeCounts writes every count that the rate limits still owe.
func (w *writer) writeCounts() {
	for len(w.owed) > 0 {
		w.owed[0].writeCount()
	}
}
