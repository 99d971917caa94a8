package worker

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

// poll starts receives, as the intake allows, until the stop. It fails only if
// the set-up proves wrong before any poll has succeeded.
func (r *run) poll() error {
	proven := false
	for r.intake.await(r.stop.taking) && r.ready() {
		ask, ok := r.intake.reserve()
		if !ok {
			continue
		}
		if proven {
			r.polls.Go(func() { _ = r.receive(ask) }) // which reports its own failure
			continue
		}
		err := r.receive(ask)
		if misconfigured(err) {
			return err
		}
		proven = err == nil
	}
	return nil
}

// ready waits until the machine may take work, and reports whether that came before the stop.
func (r *run) ready() bool {
	ctx := r.stop.taking
	for failures := 1; r.cfg.Protector != nil; failures++ {
		err := r.cfg.Protector.Ready(ctx)
		if err == nil || ctx.Err() != nil {
			break
		}
		r.pollFailed(fmt.Errorf("the protector is not ready: %w", err))
		backoff.Sleep(ctx, backoff.Delay(failures, maxPollBackoff))
	}
	return ctx.Err() == nil
}

// receive makes one poll, and starts a job for each message.
func (r *run) receive(ask request) error {
	began := time.Now()
	messages, err := r.queue.receive(r.stop.polling, ask, r.cfg.MinLease)
	switch {
	case err == nil:
		r.polling.note(nil)
	case r.stop.polling.Err() == nil:
		r.pollFailed(err)
	default:
		r.stop.dropped(began.Add(ask.wait + pollGrace))
	}
	r.intake.polled(ask, began, messages, err)
	for _, raw := range messages {
		go r.newJob(raw, began).work()
	}
	return err
}

func (r *run) pollFailed(err error) {
	r.polling.note(err)
	r.report.event(Event{Kind: EventPollFailed, Err: err})
}
