package lifecycle

import (
	"context"
	"errors"
	"sync"
	"time"
)

// drainStartGrace lets Drain start before Run is cancelled, even if the deadline has already
// passed. A worker whose Run has returned would apply the Drain to its next Run.
const drainStartGrace = 100 * time.Millisecond

// serviceGroup is one Run of every service.
type serviceGroup struct {
	services []Service
	ctx      context.Context // of every Run
	cancel   context.CancelFunc
	done     chan struct{} // every Run has returned, and none is wanted any longer

	mu           sync.Mutex
	returned     []bool
	draining     bool
	endedUnasked bool  // a service returned before it was drained or cancelled
	unaskedErr   error // what that service returned
	errs         []error
}

func startServices(ctx context.Context, services []Service) *serviceGroup {
	g := &serviceGroup{services: services, done: make(chan struct{}), returned: make([]bool, len(services))}
	g.ctx, g.cancel = context.WithCancel(ctx)
	var runs sync.WaitGroup
	for n, service := range services {
		runs.Go(func() { g.recordReturn(n, service.Run(g.ctx)) })
	}
	go func() {
		runs.Wait()
		<-g.ctx.Done()
		close(g.done)
	}()
	return g
}

func (g *serviceGroup) recordReturn(n int, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.returned[n] = true
	switch {
	case !g.draining && g.ctx.Err() == nil:
		g.endedUnasked, g.unaskedErr = true, err
		g.cancel()
	case !errors.Is(err, context.Canceled) && !errors.Is(err, g.ctx.Err()):
		g.errs = append(g.errs, err)
	}
}

// drain drains the services side by side, cancels their Run and waits for them. It returns what Drain did.
func (g *serviceGroup) drain(drainCtx *drainContext) error {
	errs := make([]error, len(g.services))
	var drains sync.WaitGroup
	g.mu.Lock()
	g.draining = true
	for n, service := range g.services {
		if !g.returned[n] { // a worker would apply that Drain to its next Run
			drains.Go(func() { errs[n] = service.Drain(drainCtx) })
		}
	}
	g.mu.Unlock()

	// Neither a Run nor a Drain may be left waiting when the other's context has ended.
	defer background(context.WithoutCancel(drainCtx), func(ctx context.Context) {
		select {
		case <-drainCtx.Done():
			sleep(ctx, drainStartGrace, nil)
			g.cancel()
		case <-g.done:
			drainCtx.end(context.Canceled)
		case <-ctx.Done():
		}
	})()
	drains.Wait()
	g.cancel()
	<-g.done
	return errors.Join(errs...)
}

// result is what the service that returned unasked did, or else the errors of all.
func (g *serviceGroup) result() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.endedUnasked {
		return g.unaskedErr
	}
	return errors.Join(g.errs...)
}
