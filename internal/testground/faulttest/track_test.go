package faulttest_test

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/worker/track"
)

// This file has the tracker's store, and checks the tracker's promises.

// mostRepeated is the checkpointed work that a crash may repeat.
const mostRepeated = 15 * time.Second

func (tr *trial) tracks(q *queue) bool { return tr.Tracked && q.Batch.Size == 0 }

// Load and Save make a link the way to the trial's store.
func (l link) Load(ctx context.Context, key string) (record track.Record, err error) {
	err = l.callStore(ctx, func() (err error) {
		record, err = l.trial.store.Load(ctx, key)
		return err
	})
	return record, err
}

func (l link) Save(ctx context.Context, key string, record track.Record) error {
	return l.callStore(ctx, func() error { return l.trial.store.Save(ctx, key, record) })
}

func (l link) callStore(ctx context.Context, effect func() error) error {
	tr := l.trial
	fault := tr.latency(min(tr.Latency, 200*time.Millisecond))
	if down := tr.storeOutage.Load(); down != nil {
		fault = *down
	} else if tr.roll(tr.StoreErrors) {
		fault = tr.anyFault()
	}
	_, err := carry(ctx, l, fault, func() (*struct{}, error) {
		switch {
		case l.consumer.machine.dead():
			return nil, emulator.ErrConnectionLost
		case fault.Err != nil:
			return nil, fault.Err
		}
		return nil, effect()
	})
	l.consumer.storeFailed.markIf(err != nil)
	return err
}

// checkTracked judges a run that the tracker lets start from so many steps. It needs r.mu held.
func (r *referee) checkTracked(this *receive, done int) {
	for _, other := range this.job.receives {
		switch run := other.run; {
		case run == nil || run.working == nil || other.by().machine.dead():
		case run.deaf && run.working.Err() != nil:
			r.excuse(deafHandler, this)
		default:
			r.check(false, "no two runs of one key are at work at once", this)
		}
	}
	if r.trial.StoreErrors == 0 && r.trial.StoreOutages == 0 {
		r.check(!this.job.recordedDone, "while the store answers, a job that is done never runs again", this)
		r.check(done >= this.job.stored, "while the store answers, a job keeps its progress, even through a crash", this, done, this.job.stored)
	}
}

// noteStored notes what the store should have of a run that has just ended. It needs r.mu held.
func (r *receive) noteStored(err error) {
	saved := time.Now()
	if died := r.by().machine.died.get(); r.by().machine.dead() {
		saved = saved.Add(-mostRepeated)
		if !died.IsZero() {
			saved = died.Add(-mostRepeated)
		}
	} else if err == nil && r.run.cancelled == nil { // a stop ends the writes of a handler that ignores it
		r.job.recordedDone = true
	}
	for i, at := range r.run.checkpoints {
		if !at.After(saved) {
			r.job.stored = r.run.from + i + 1
		}
	}
}
