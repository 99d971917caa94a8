package worker

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/worker/internal/settle"
)

// wait is a context that ends with a stage of the stop, after limit, or when a message loses its lease. It is
// made when it is first used: a protector that holds protection never uses it, and short jobs would feel its timer.
type wait struct {
	stage   context.Context
	limit   time.Duration
	message *settle.Message

	mu     sync.Mutex
	ctx    context.Context
	cancel context.CancelFunc
	ended  bool
}

func (w *wait) get() context.Context {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ctx == nil {
		w.ctx, w.cancel = context.WithTimeout(w.stage, w.limit)
		if w.ended {
			w.cancel()
		} else {
			w.message.CancelIfLost(func(error) { w.cancel() })
		}
	}
	return w.ctx
}

func (w *wait) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = true
	if w.cancel != nil {
		w.cancel()
	}
}

func (w *wait) Deadline() (time.Time, bool) { return w.get().Deadline() }
func (w *wait) Done() <-chan struct{}       { return w.get().Done() }
func (w *wait) Err() error                  { return w.get().Err() }
func (w *wait) Value(key any) any           { return w.get().Value(key) }
