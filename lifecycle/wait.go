package lifecycle

import (
	"context"
	"sync"
	"time"
)

// background runs each loop until ctx ends or stop is called. stop waits for them.
func background(ctx context.Context, loops ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	for _, loop := range loops {
		wg.Go(func() { loop(ctx) })
	}
	return func() {
		cancel()
		wg.Wait()
	}
}

// sleep waits for d or for wake, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// withGrace returns a context that ends grace after ctx does, or when stop is called.
func withGrace(ctx context.Context, grace time.Duration) (_ context.Context, stop func()) {
	late, cancel := context.WithCancel(context.WithoutCancel(ctx))
	return late, background(late, func(live context.Context) {
		defer cancel()
		select {
		case <-ctx.Done():
			sleep(live, grace, nil)
		case <-live.Done():
		}
	})
}
