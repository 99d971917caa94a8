package quiet

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"
)

// Logger returns a logger that passes each distinct message to l at most once
// every 30 s, with the number of repeats that it dropped. Messages must be
// constants. A nil l means [slog.Default].
func Logger(l *slog.Logger) *slog.Logger { return Burst(l, 1) }

// Burst is like [Logger], but passes each message n times in those 30 s. It
// suits lines whose attributes make each one worth reading.
func Burst(l *slog.Logger, n int) *slog.Logger {
	return slog.New(direct{cmp.Or(l, slog.Default()).Handler(), &history{burst: n, seen: map[string]tally{}}})
}

type direct struct {
	slog.Handler
	history *history
}

func (h direct) Handle(ctx context.Context, r slog.Record) error {
	dropped, due := h.history.note(r.Message, r.Time)
	if !due {
		return nil
	}
	if dropped > 0 {
		r = r.Clone()
		r.AddAttrs(slog.Int("repeats", dropped))
	}
	return h.Handler.Handle(ctx, r)
}

func (h direct) WithAttrs(attrs []slog.Attr) slog.Handler {
	return direct{h.Handler.WithAttrs(attrs), h.history}
}

func (h direct) WithGroup(name string) slog.Handler {
	return direct{h.Handler.WithGroup(name), h.history}
}

type history struct {
	burst int

	mu   sync.Mutex
	seen map[string]tally
}

type tally struct {
	since time.Time
	count int
}

func (h *history) note(message string, now time.Time) (dropped int, due bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r, ok := h.seen[message]
	if !ok || now.Sub(r.since) >= interval {
		dropped, r = max(0, r.count-h.burst), tally{since: now}
	}
	r.count++
	h.seen[message] = r
	return dropped, r.count <= h.burst
}
