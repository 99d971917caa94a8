package testenv

import (
	"log/slog"
	"strings"
	"sync"
)

// Logs collects log lines for a test to read. The zero value is ready for concurrent use.
type Logs struct {
	mu   sync.Mutex
	text strings.Builder
}

// Logger returns a logger that writes to l, from the Info level up.
func (l *Logs) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

// Write implements [io.Writer].
func (l *Logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

// String returns everything written so far.
func (l *Logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
