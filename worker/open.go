package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
)

// safeMaxReceives lets a message meet a stopping worker, then a poll that one left behind, and still run.
const safeMaxReceives = 3

// open finds the queue and its redrive policy. It waits out faults, and fails only on a wrong set-up.
func (r *run) open() error {
	ctx := r.stop.taking
	for failures := 1; ; failures++ {
		err := r.queue.resolve(ctx)
		if err == nil {
			break
		}
		if misconfigured(err) {
			return err
		}
		if ctx.Err() != nil {
			return nil
		}
		r.pollFailed(err)
		backoff.Sleep(ctx, backoff.Delay(failures, maxPollBackoff))
	}

	err := r.learnRedrive(ctx)
	if awserr.NoQueue(err) {
		return err
	}
	if err != nil { // the worker can do without, so it starts and keeps asking
		r.chores.Go(func() {
			for failures := 1; backoff.Sleep(ctx, backoff.Delay(failures, maxPollBackoff)); failures++ {
				if r.learnRedrive(ctx) == nil {
					return
				}
			}
		})
	}
	return nil
}

// misconfigured reports whether err, at start-up, needs a person and not a retry.
func misconfigured(err error) bool {
	switch awserr.Code(err) {
	case codeKMSDenied, "InvalidAddress", "InvalidClientTokenId", "UnrecognizedClientException":
		return true
	}
	return awserr.Denied(err) || awserr.NoQueue(err)
}

// learnRedrive returns an error only where another try may help.
func (r *run) learnRedrive(ctx context.Context) error {
	n, err := r.queue.readMaxReceives(ctx)
	switch {
	case awserr.Denied(err):
		r.report.log.Warn("cannot read the redrive policy, so a stop may dead-letter a message that has not run", slog.Any("error", err))
	case err != nil:
		return err
	case n > 0 && n < safeMaxReceives:
		r.report.log.Warn("maxReceiveCount is below 3, so a stop may dead-letter a message that has not run; raise it", slog.Int64("maxReceiveCount", n))
		r.intake.forbidLookAhead()
	}
	r.queue.maxReceives.Store(n)
	return nil
}

func (q *queue) resolve(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	q.url, err = q.ref.Resolve(ctx, q.client, q.opts...)
	return err
}

func (q *queue) readMaxReceives(ctx context.Context) (int64, error) {
	const name = types.QueueAttributeNameRedrivePolicy
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := q.client.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: &q.url, AttributeNames: []types.QueueAttributeName{name}}, q.opts...)
	if err != nil {
		return 0, q.ref.Explain("sqs:GetQueueAttributes", err)
	}
	text := out.Attributes[string(name)]
	if text == "" {
		return 0, nil
	}
	var policy struct{ MaxReceiveCount json.Number } // quoted or not, as its author wrote it
	if err := json.Unmarshal([]byte(text), &policy); err != nil {
		return 0, fmt.Errorf("reading the redrive policy: %w", err)
	}
	return policy.MaxReceiveCount.Int64()
}

// lastReceive reports whether a message that goes back after this many receives is dead-lettered.
func (q *queue) lastReceive(count int) bool {
	limit := int(q.maxReceives.Load())
	return limit > 0 && count >= limit
}

// canSpareReceive reports whether such a message can lose one more receive, and still run.
func (q *queue) canSpareReceive(count int) bool { return !q.lastReceive(count + 1) }
