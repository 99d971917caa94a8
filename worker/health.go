package worker

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/worker/internal/intake"
	"github.com/holdfast/holdfast/worker/internal/slots"
)

// unhealthyAfter is longer than a blip and its first few retries.
const unhealthyAfter = 10 * time.Second

// Health returns an error while something keeps the worker from working, and names it:
//
//   - polls, deletes, or calls to a tracker's store have failed for 10 s
//   - protection is failing: see [FailureReporter]
//   - the breaker is open, and no running job shows progress: see [Config.FailureThreshold]
//   - every slot is held by an abandoned handler
//
// Being idle, paused, busy for hours or making way for a deployment is healthy, and so
// is a worker that is not running. Health is for alerts, not for a liveness check: a
// restart cures no outage, and kills the jobs that were riding it out.
func (w *Worker) Health() error {
	r := w.currentRun()
	if r == nil {
		return nil
	}
	var polls error
	if !w.pause.IsOn() {
		polls = r.intake.Polls.Lasting(unhealthyAfter)
	}
	err := cmp.Or(
		polls, r.settler.Deletes.Lasting(unhealthyAfter), r.faults.Lasting(unhealthyAfter),
		w.protection.check(), w.checkBreaker(r.intake.State()), checkAbandoned(w.slots.Counts()),
	)
	if err != nil {
		return fmt.Errorf("worker: %w", err)
	}
	return nil
}

func (w *Worker) checkBreaker(state intake.State) error {
	if state.BreakerOpened.IsZero() || slices.ContainsFunc(w.running.all(), func(c *call) bool {
		return c.lastSign.Load() >= 0 && (!c.began.Before(state.BreakerOpened) || c.progressed().After(state.LastFailure))
	}) {
		return nil
	}
	return fmt.Errorf("the breaker is open, since every job has failed for %v: %w", time.Since(state.BreakerOpened).Round(time.Second), state.BreakerErr)
}

func checkAbandoned(c slots.Counts) error {
	if c.Size > 0 && (c.Own.Abandoned >= c.Size || c.Total.Abandoned >= c.Limit) {
		return fmt.Errorf("every slot is held by an abandoned handler: %w", ErrAbandoned)
	}
	return nil
}
