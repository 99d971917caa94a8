// Package ledger does the work of emulated jobs and keeps the record of them, so
// that no verdict rests on what a worker says about itself.
package ledger

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/emulator"
)

var errKilled = errors.New("the process was killed")

// Run is one attempt at a job.
type Run struct {
	Job, Machine string
	Length       time.Duration // what the job needs
	From         time.Duration // the progress that it resumed from
	Start, End   time.Time     // End is zero while it runs
	Finished     bool          // it reached Length
	Moved        bool          // it gave way at a checkpoint
}

// Killed reports whether the run was cut short, by a kill or a cancellation.
func (r Run) Killed() bool { return !r.End.IsZero() && !r.Finished && !r.Moved }

// Worked is the time that a run took, or 0 if it has not ended.
func (r Run) Worked() time.Duration { return max(0, r.End.Sub(r.Start)) }

// Ledger records runs. The zero value is ready for concurrent use.
type Ledger struct {
	mu   sync.Mutex
	runs []Run
}

// Work runs the job with that message id on p for length. It fails if ctx ends
// or p dies first.
func (l *Ledger) Work(ctx context.Context, p *emulator.Process, job string, length time.Duration) error {
	return l.Resume(ctx, p, job, length, Checkpoints{Every: length})
}

// Checkpoints says how a job saves its progress, which is the time that it has worked.
type Checkpoints struct {
	From  time.Duration // the progress that the run starts with
	Every time.Duration
	// Save is called after each step but the last. An error ends the run as a move.
	Save func(progress time.Duration) error
}

// Resume is [Ledger.Work] for a job that checkpoints.
func (l *Ledger) Resume(ctx context.Context, p *emulator.Process, job string, length time.Duration, c Checkpoints) error {
	select {
	case <-p.Dead():
		return errKilled // a dead process starts nothing
	default:
	}
	run := Run{Job: job, Machine: p.ID, Length: length, From: c.From, Start: time.Now()}
	l.mu.Lock()
	at := len(l.runs)
	l.runs = append(l.runs, run)
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		run.End = time.Now()
		l.runs[at] = run
	}()

	for progress := c.From; ; {
		step := min(c.Every, length-progress)
		select {
		case <-time.After(step):
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-p.Dead():
			return errKilled
		}
		if progress += step; progress == length {
			run.Finished = true
			return nil
		}
		if err := c.Save(progress); err != nil {
			run.Moved = true
			return err
		}
	}
}

// Runs returns every run, in the order started.
func (l *Ledger) Runs() []Run {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.runs)
}
