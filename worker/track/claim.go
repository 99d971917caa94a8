package track

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/jobhook"
	"github.com/holdfast/holdfast/internal/jobkey"
	"github.com/holdfast/holdfast/worker"
)

// secondLook is how long a duplicate waits before it looks again. Most jobs are done by then.
const secondLook = time.Second

var errClaimed = errors.New("track: another run has the job's claim")

// Handler returns a handler that calls h only while it holds the job's claim, with the store's
// checkpoint as [worker.Message.Checkpoint]. In place of calling h:
//
//   - It discards the message of a job that is done or cancelled.
//   - It dead-letters a message that has a known key and another body, unless that job has failed.
//   - It makes the message wait while another run holds the claim.
//   - It makes the message wait while the store fails, which also fails [worker.Worker.Health].
//
// h's context may also end with the cause [ErrCancelled], or with one that wraps
// [worker.ErrLeaseLost] if the claim cannot be kept. In that case the job resumes later.
//
// Open envelopes first, since two envelopes of one job differ: adapt.SNS(t.Handler(adapt.JSON(f))).
// Batches are not supported.
func (t *Tracker) Handler(h worker.Handler) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		key := t.keyOf(m)
		if key == "" {
			return errNoKey
		}
		r := &run{entry: t.entry(key), hook: hookOf(ctx, m), message: m, body: attribute.HashBody(m.Body), owner: t.id + "-" + rand.Text()}
		t.runs.Store(r.owner, true)
		defer t.runs.Delete(r.owner)
		if err := r.claim(ctx); err != nil {
			return err
		}
		return r.call(ctx, h)
	}
}

func (t *Tracker) keyOf(m *worker.Message) string {
	if t.cfg.Key != nil {
		if key := t.cfg.Key(m); key != "" {
			return key
		}
	}
	return jobkey.Of(m.Attributes, m.ID)
}

// leftBehind reports whether owner is a run of this tracker that ended without freeing its claim.
func (t *Tracker) leftBehind(owner string) bool {
	_, running := t.runs.Load(owner)
	return !running && strings.HasPrefix(owner, t.id)
}

// claim returns nil once the run has the claim. Any error is the message's result.
func (r *run) claim(ctx context.Context) error {
	first := r.message.ReceiveCount <= 1
	r.current = first // most such jobs have no record, so saving before loading spares a call
	err := r.tryClaim(ctx)
	if errors.Is(err, errClaimed) && backoff.Sleep(ctx, secondLook) {
		r.current = false
		err = r.tryClaim(ctx)
	}
	switch {
	case !errors.Is(err, errClaimed):
		return err
	case first && !r.message.LastAttempt && r.job.LastError == "":
		return worker.Defer(max(time.Until(timeOf(r.job.Until)), secondLook))
	}
	// Defer would reset the receive count and the retries' clock. Then a job that
	// kills its process, or two duplicates of a bad one, would never end.
	return fmt.Errorf("%w: %w", jobhook.ErrAgain, err)
}

func (r *run) tryClaim(ctx context.Context) error {
	var refusal error
	wrote := false
	err := r.update(ctx, func(job *jobData, now time.Time) bool {
		if job.Owner == r.owner {
			return false
		}
		if refusal = r.refusal(*job, now); refusal != nil {
			return false
		}
		r.begin(job, now)
		wrote = true
		return true
	})
	if err != nil && wrote && r.load(ctx) == nil && r.job.Owner == r.owner {
		err = nil // only the reply was lost
	}
	if errors.Is(err, errUnreadable) {
		r.hook.Fault(nil)
		return err
	}
	if !errors.Is(context.Cause(ctx), worker.ErrShutdown) {
		r.hook.Fault(err)
	}
	if err != nil {
		// As a failure, a long outage of the store would dead-letter the job.
		return fmt.Errorf("%w: %w", jobhook.ErrAgain, err)
	}
	return refusal
}

// refusal says why the message may not run now, or is nil if it may.
func (r *run) refusal(job jobData, now time.Time) error {
	switch state := job.stateAt(now); {
	case job.BodySHA256 != "" && job.BodySHA256 != r.body && state != Failed:
		return worker.DeadLetter(fmt.Errorf("track: job %q is %s with another body: send this one under a new key", r.key, state))
	case state == Done:
		return worker.Discard(ErrDone) // nil would tell the breaker that jobs succeed
	case state == Cancelled || job.Cancel:
		return worker.Discard(ErrCancelled)
	case state == Running && !r.tracker.leftBehind(job.Owner):
		return errClaimed
	}
	return nil
}

// begin makes job the record of this run.
func (r *run) begin(job *jobData, now time.Time) {
	if job.BodySHA256 != r.body {
		*job = jobData{BodySHA256: r.body, Started: now.UnixMilli()}
	}
	if job.Checkpoint == nil {
		job.Checkpoint = r.message.Checkpoint
	}
	job.State, job.Owner, job.Until = Running, r.owner, now.Add(r.tracker.cfg.Claim).UnixMilli()
	job.Machine, job.MessageID = r.tracker.machine, attribute.Clean(r.message.ID, maxKey)
	job.Runs++
}
