package asynclog

import (
	"context"
	"log/slog"
	"slices"
	"time"
)

// interval is short enough that any stretch of the log that an operator opens shows the fault.
const interval = 30 * time.Second

// limiter is one rate limit. Only the writer's goroutine uses it, so it needs no lock.
type limiter struct {
	writer  *writer
	target  func() slog.Handler
	burst   int
	windows map[string]*window // by message
}

// window counts one message's lines in the current interval.
type window struct {
	limiter *limiter
	message string
	level   slog.Level

	start   time.Time
	written int
	leftOut int
	timer   *time.Timer // writes leftOut if no later line carries it; nil while that is zero
}

// allow reports whether to write r. If so, it adds the number of lines left out before it.
func (l *limiter) allow(r *slog.Record, unlimited bool) bool {
	w := l.windows[r.Message]
	if w == nil {
		w = &window{limiter: l, message: r.Message, level: r.Level}
		l.windows[r.Message] = w
	}
	if r.Time.Sub(w.start) >= interval {
		w.start, w.written = r.Time, 0
	}
	if w.written >= l.burst && !unlimited {
		w.leaveOut()
		return false
	}
	w.written++
	if n := w.takeCount(); n > 0 {
		r.AddAttrs(slog.Int("repeats", n))
	}
	return true
}

func (w *window) leaveOut() {
	if w.leftOut++; w.timer != nil {
		w.timer.Reset(interval)
		return
	}
	writer := w.limiter.writer
	writer.owed = append(writer.owed, w)
	w.timer = time.AfterFunc(interval, func() { writer.addCount(w.writeCount) })
}

// takeCount returns the number of lines left out, which the caller must then write.
func (w *window) takeCount() int {
	n := w.leftOut
	if n > 0 {
		w.timer.Stop()
		w.leftOut, w.timer = 0, nil
		writer := w.limiter.writer
		writer.owed = slices.DeleteFunc(writer.owed, func(other *window) bool { return other == w })
	}
	return n
}

func (w *window) writeCount() {
	if n := w.takeCount(); n > 0 {
		slog.New(w.limiter.target()).LogAttrs(context.Background(), w.level,
			"repeats of a log line were left out", slog.String("line", w.message), slog.Int("repeats", n))
	}
}
