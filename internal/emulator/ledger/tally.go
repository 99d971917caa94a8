package ledger

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

// rounding lets a run on the real clock overshoot its checkpoint and still count as resumed in full.
const rounding = 250 * time.Millisecond

// Tally sums up the jobs of one queue.
type Tally struct {
	Finished int // jobs that ran to their end
	Killed   int // runs that were cut short, by a kill or a cancellation
	Moved    int // runs that gave way at a checkpoint
	Repeated int // runs after a job's first, except those that carried on from where it moved
	// Lost counts the jobs whose messages were all deleted though they never
	// finished, and those that resumed from a point that they had never reached.
	Lost         int
	DeadLettered int
}

// history is what has become of one job.
type history struct {
	last              *Run
	reached           time.Duration
	finished, skipped bool
	queued            bool // some message of it was not deleted
}

// Tally compares the runs with the fates of q's messages, whose ids name the jobs.
// A copy has the id of its first message, as in a handler.
func (l *Ledger) Tally(q *sqsemu.Queue) Tally {
	return l.TallyBy(q, func(f sqsemu.Fate) string { return cmp.Or(attribute.ReadRecord(f.Attributes).FirstID, f.ID) })
}

// TallyBy is [Ledger.Tally] where jobOf names the job that a message carries.
func (l *Ledger) TallyBy(q *sqsemu.Queue, jobOf func(sqsemu.Fate) string) (t Tally) {
	jobs := map[string]history{}
	for _, fate := range q.Fates() { // before the runs, so that every delete's run is seen to have ended
		job := jobOf(fate)
		jobs[job] = history{queued: jobs[job].queued || fate.State != sqsemu.Deleted}
		if fate.State == sqsemu.DeadLettered {
			t.DeadLettered++
		}
	}
	for _, run := range l.Runs() {
		h, ours := jobs[run.Job]
		if !ours {
			continue
		}
		if h.last != nil && (!h.last.Moved || run.From+rounding < h.last.From+h.last.Worked()) {
			t.Repeated++
		}
		if run.Killed() {
			t.Killed++
		}
		if run.Moved {
			t.Moved++
		}
		h.finished, h.skipped = h.finished || run.Finished, h.skipped || run.From > h.reached
		h.last, h.reached = &run, max(h.reached, run.From+run.Worked())
		jobs[run.Job] = h
	}
	for _, h := range jobs {
		if h.finished {
			t.Finished++
		}
		if h.skipped || !h.finished && !h.queued {
			t.Lost++
		}
	}
	return t
}

// Redone returns the time that the runs spent on work that had been done before.
func Redone(runs []Run) (total time.Duration) {
	reached := map[string]time.Duration{}
	for _, run := range runs {
		end := run.From + run.Worked()
		total += max(0, min(end, reached[run.Job])-run.From)
		reached[run.Job] = max(reached[run.Job], end)
	}
	return total
}
