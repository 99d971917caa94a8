package lifecycle

import (
	"context"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/internal/instance"
)

// runner takes the services through the life of one instance. Only the goroutine that called [Run] changes it.
type runner struct {
	cfg           Config
	services      []Service
	self          *instance.Instance
	watch         *watcher
	log, faultLog *slog.Logger

	launch, termination hook
	hooksRead           time.Time
	lastCompleted       time.Time // status.changed when we last completed a hook, so that none is completed twice
	warmedUp            bool      // Warmup has run since the services last started
}

func (r *runner) run(ctx context.Context) error {
	defer r.watch.start(ctx)()
	for ctx.Err() == nil {
		s, updated := r.watch.status()
		switch {
		case s.goingForGood():
			return r.exitWithoutServing(ctx, s)
		case s.serving() && !r.warmedUp:
			if _, err := r.warmWhile(ctx, inService, status.serving); err != nil {
				return err
			}
			continue
		case s.serving():
			if again, err := r.serve(ctx); !again {
				return err
			}
			continue
		case s.heldByHook() && !s.changed.Equal(r.lastCompleted):
			if err := r.completePendingHook(ctx, s); err != nil {
				return err
			}
		default:
			r.faultLog.Info("not in service: the services wait", "state", s.state, "target", s.target)
		}
		select {
		case <-updated:
		case <-ctx.Done():
		}
	}
	return nil
}

// exitWithoutServing completes the termination hook of an instance that is going away while no service runs.
func (r *runner) exitWithoutServing(ctx context.Context, s status) error {
	r.log.Info("the instance is going away: the services will not start", "state", s.state, "target", s.target)
	if s.leavingService() {
		r.rereadHooks(ctx, s)
	}
	return r.completeHook(ctx, r.termination, resultContinue, status.leavingService)
}
