// Package ledger does the work of emulated jobs and keeps the record of them, so
// that no verdict rests on what a worker says about itself.
package ledger

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/testground/emulator"
	"github.com/holdfast/holdfast/internal/testground/emulator/sqsemu"
)

var errKilled = errors.New("the process was killed")

// Run is one attempt at a job.
type Run struct {
	Job, Machine string
	Length       time.Duration // what the job needs
	Start, End   time.Time     // End is zero while it runs
	Finished     bool          // it ran for all of Length
}

// Ledger records runs. The zero value is ready for concurrent use.
type Ledger struct {
	mu   sync.Mutex
	runs []Run
}

// Work runs the job with that message id on p for length. It fails if ctx ends
// or p dies first.
func (l *Ledger) Work(ctx context.Context, p *emulator.Process, job string, length time.Duration) (err error) {
	select {
	case <-p.Dead():
		return errKilled // a dead process starts nothing
	default:
	}
	l.mu.Lock()
	at := len(l.runs)
	l.runs = append(l.runs, Run{Job: job, Machine: p.ID, Length: length, Start: time.Now()})
	l.mu.Unlock()

	timer := time.NewTimer(length)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-p.Dead():
		err = errKilled
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.runs[at].End, l.runs[at].Finished = time.Now(), err == nil
	return err
}

// Runs returns every run, in the order started.
func (l *Ledger) Runs() []Run {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.runs)
}

// Tally sums up the jobs of one queue.
type Tally struct {
	Finished     int // jobs that ran to their end
	Killed       int // runs that were cut short, by a kill or a cancellation
	Repeated     int // runs after a job's first
	Lost         int // messages deleted though their job never finished
	DeadLettered int
}

// Tally compares the runs with the fates of q's messages.
func (l *Ledger) Tally(q *sqsemu.Queue) (t Tally) {
	fates := q.Fates() // before the runs, so that every delete's run is seen to have ended
	ours, finished := make(map[string]bool, len(fates)), map[string]bool{}
	for _, fate := range fates {
		ours[fate.ID] = true
	}
	for _, run := range l.Runs() {
		if !ours[run.Job] {
			continue
		}
		done, seen := finished[run.Job]
		if seen {
			t.Repeated++
		}
		if run.Finished && !done {
			t.Finished++
		}
		if !run.Finished && !run.End.IsZero() {
			t.Killed++
		}
		finished[run.Job] = done || run.Finished
	}
	for _, fate := range fates {
		if fate.State == sqsemu.Deleted && !finished[fate.ID] {
			t.Lost++
		}
		if fate.State == sqsemu.DeadLettered {
			t.DeadLettered++
		}
	}
	return t
}
