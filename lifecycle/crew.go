package lifecycle

import (
	"context"
	"errors"
	"sync"
	"time"
)

// drainLeeway lets Drain come before the end of Run even if its time was up from the start.
// A worker would apply a later Drain to its next Run.
const drainLeeway = 100 * time.Millisecond

// crew is one Run of every service.
type crew struct {
	services []Service
	ctx      context.Context // of every Run
	cancel   context.CancelFunc
	done     chan struct{} // every Run has returned, and none is wanted any longer

	mu       sync.Mutex
	returned []bool
	draining bool
	quit     bool  // a service returned unasked
	quitErr  error // with this
	errs     []error
}

func startCrew(ctx context.Context, services []Service) *crew {
	c := &crew{services: services, done: make(chan struct{}), returned: make([]bool, len(services))}
	c.ctx, c.cancel = context.WithCancel(ctx)
	var runs sync.WaitGroup
	for n, s := range services {
		runs.Go(func() { c.note(n, s.Run(c.ctx)) })
	}
	go func() {
		runs.Wait()
		<-c.ctx.Done()
		close(c.done)
	}()
	return c
}

func (c *crew) note(n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.returned[n] = true
	switch {
	case !c.draining && c.ctx.Err() == nil:
		c.quit, c.quitErr = true, err
		c.cancel()
	case !errors.Is(err, context.Canceled) && !errors.Is(err, c.ctx.Err()):
		c.errs = append(c.errs, err)
	}
}

// drain drains the services side by side, cancels their Run and waits for them. It returns what Drain did.
func (c *crew) drain(b *budget) error {
	errs := make([]error, len(c.services))
	var drains sync.WaitGroup
	c.mu.Lock()
	c.draining = true
	for n, s := range c.services {
		if !c.returned[n] { // a worker would apply that Drain to its next Run
			drains.Go(func() { errs[n] = s.Drain(b) })
		}
	}
	c.mu.Unlock()

	// Neither a Run nor a Drain may be left waiting when the other's context has ended.
	defer background(context.WithoutCancel(b), func(ctx context.Context) {
		select {
		case <-b.Done():
			sleep(ctx, drainLeeway, nil)
			c.cancel()
		case <-c.done:
			b.end(context.Canceled)
		case <-ctx.Done():
		}
	})()
	drains.Wait()
	c.cancel()
	<-c.done
	return errors.Join(errs...)
}

// result is what the service that returned unasked did, or else the errors of all.
func (c *crew) result() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.quit {
		return c.quitErr
	}
	return errors.Join(c.errs...)
}
