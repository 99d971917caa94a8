package track

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// callTimeout bounds each call of the store, so that a hung call leaves time for more before a claim ends.
	callTimeout = 5 * time.Second
	// maxConflicts is more than the few writers of one record can cause in a row. It stops a broken store from spinning us.
	maxConflicts = 10
)

// entry is one key in the store, with its record as it was last read or written.
type entry struct {
	tracker *Tracker
	key     string // the store's
	job     jobData
	version int64
	current bool // job is worth building on; a save finds out if it is not
}

func (t *Tracker) entry(key string) *entry {
	return &entry{tracker: t, key: storeKey(t.cfg.Name, key)}
}

func (e *entry) load(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	r, err := e.tracker.store.Load(ctx, e.key)
	if err != nil {
		return fmt.Errorf("track: loading a job's record: %w", err)
	}
	job, err := decode(r, time.Now())
	if err != nil {
		return fmt.Errorf("track: job %q: %w", e.key, err)
	}
	e.job, e.version, e.current = job, r.Version, true
	return nil
}

func (e *entry) save(ctx context.Context, job jobData, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	keep := keepUnfinished
	if job.State == Done {
		keep = e.tracker.cfg.Remember
	}
	job.Version, job.Updated = formatVersion, now.UnixMilli()
	if err := e.tracker.store.Save(ctx, e.key, Record{Version: e.version + 1, Data: job.encode(), Expires: now.Add(keep)}); err != nil {
		return fmt.Errorf("track: saving a job's record: %w", err)
	}
	e.job = job
	e.version++
	return nil
}

// update saves what change makes of the record, unless change returns false. After a conflict it
// loads the record and calls change again, which may then find its own write, whose reply was lost.
func (e *entry) update(ctx context.Context, change func(job *jobData, now time.Time) bool) (err error) {
	for range maxConflicts {
		if !e.current {
			if err := e.load(ctx); err != nil {
				return err
			}
		}
		job, now := e.job, time.Now()
		if !change(&job, now) {
			return nil
		}
		if err = e.save(ctx, job, now); !errors.Is(err, ErrConflict) {
			return err
		}
		e.current = false
	}
	return err
}
