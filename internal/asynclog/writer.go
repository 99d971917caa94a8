package asynclog

import (
	"log/slog"
	"math"
)

// maxLines is about 6 MiB of records.
const maxLines = 1 << 14

// writer makes the calls to the user's logger.
type writer struct {
	Backlog[func()]
	owed []*window // windows with a count still to write; only the backlog's goroutine uses it
}

func newWriter(root slog.Handler) *writer {
	return &writer{Backlog: Backlog[func()]{Limit: maxLines, Handle: func(call func()) { call() }, Lost: func(n int) {
		slog.New(root).Warn("log lines were lost, because the logger was too slow or panicked", slog.Int("lost", n))
	}}}
}

// addCount adds a call that writes a count, which a full backlog must not drop.
func (w *writer) addCount(call func()) { w.add(call, math.MaxInt) }

// writeCounts writes every count that the rate limits still owe.
func (w *writer) writeCounts() {
	for len(w.owed) > 0 {
		w.owed[0].writeCount()
	}
}
