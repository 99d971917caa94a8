package worker

import (
	"context"
	"sync"
)

// Pause makes the worker take no new work until [Worker.Resume], in this Run and
// any later one. Running jobs go on, and what an open poll brings is still run.
// A pause is no fault, and an idle machine can be scaled in during one.
func (w *Worker) Pause() {
	w.pause.set(true)
	signal(w.share.wake)
}

// Resume ends a [Worker.Pause]. Of workers that share [Slots], resume the highest
// [Config.Priority] first, or a lower one may take the free slots.
func (w *Worker) Resume() {
	if w.pause.isOn() {
		w.share.resumed()
	}
	w.pause.set(false)
	signal(w.share.wake)
}

// pause is a switch. The zero value is off.
type pause struct {
	mu        sync.Mutex
	on        bool
	interrupt context.CancelFunc // of the poller's wait, or nil
}

func (p *pause) set(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.on = on; on && p.interrupt != nil {
		p.interrupt()
	}
}

func (p *pause) isOn() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.on
}

// untilPaused returns a context that a pause ends. There can be one at a time.
func (p *pause) untilPaused(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.interrupt = cancel; p.on {
		cancel()
	}
	return ctx, cancel
}
