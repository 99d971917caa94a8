package intake

import (
	"context"
	"sync"
)

// Pause is a switch that outlasts a run. The zero value is off.
type Pause struct {
	mu        sync.Mutex
	on        bool
	interrupt context.CancelFunc // of the wait for the protector, or nil
}

// Set turns it on or off.
func (p *Pause) Set(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.on = on
	if on && p.interrupt != nil {
		p.interrupt()
	}
}

// IsOn reports whether it is on.
func (p *Pause) IsOn() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.on
}

// until returns a context that a pause ends. There can be one at a time.
func (p *Pause) until(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interrupt = cancel
	if p.on {
		cancel()
	}
	return ctx, cancel
}
