// Package asynclog stands between the library and the user's logger or event callback. One
// that blocks or panics then delays nothing, and a lasting fault does not flood the log.
package asynclog

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"
)

// flushTimeout is ample for a logger that works, and small beside a machine's time to stop.
const flushTimeout = time.Second

// Log is a logger whose calls never block or panic. It runs none of the user's
// code on the caller's goroutine, so Enabled is always true, and a line's
// attributes must not change after the call.
type Log struct {
	*slog.Logger
	handler handler
}

// New returns a Log that writes to l, or to [slog.Default] if l is nil. If l came
// from a Log, the two share a backlog. There is nothing to close.
func New(l *slog.Logger) *Log {
	target := cmp.Or(l, slog.Default()).Handler()
	h, ok := target.(handler)
	if !ok {
		h = handler{writer: newWriter(target), target: func() slog.Handler { return target }}
	}
	return &Log{slog.New(h), h}
}

// Limit returns a logger that writes each message at most n times in 30 s, unless
// the user's logger is enabled at debug level. Messages must be constants.
//
// The next line with that message has the number left out, as "repeats". If none
// comes for 30 s, or at Flush, the number gets a line of its own.
func (l *Log) Limit(n int) *slog.Logger {
	h := l.handler
	h.limiter = &limiter{writer: h.writer, target: h.target, burst: n, windows: map[string]*window{}}
	return slog.New(h)
}

// Flush waits until every line and count so far is written, but for a second at
// most. The Log can still be used afterwards.
func (l *Log) Flush() {
	l.handler.writer.addCount(l.handler.writer.writeCounts)
	l.Wait()
}

// Wait is Flush for the lines alone.
func (l *Log) Wait() { l.handler.writer.Wait() }

// handler puts records in the backlog.
type handler struct {
	writer  *writer
	target  func() slog.Handler // the user's handler; only the writer's goroutine calls this
	limiter *limiter            // nil for no rate limit
}

func (handler) Enabled(context.Context, slog.Level) bool { return true }

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	r = r.Clone()
	h.writer.Add(func() {
		target := h.target()
		if !target.Enabled(ctx, r.Level) {
			return
		}
		if h.limiter == nil || h.limiter.allow(&r, target.Enabled(ctx, slog.LevelDebug)) {
			_ = target.Handle(ctx, r) // as in slog, there is nobody to tell
		}
	})
	return nil
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	parent := h.target
	h.target = sync.OnceValue(func() slog.Handler { return parent().WithAttrs(attrs) })
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	parent := h.target
	h.target = sync.OnceValue(func() slog.Handler { return parent().WithGroup(name) })
	return h
}
