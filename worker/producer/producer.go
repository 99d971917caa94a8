// Package producer sends jobs to an SQS queue, any number in one call.
//
// Every message gets the attribute holdfast-key, which names its job across
// repeated sends, copies and redrives. Package track uses that key to run a job
// once, to find it and to cancel it. Any consumer can read the messages, since
// their bodies are sent as they are.
//
// A producer needs sqs:SendMessage, and sqs:GetQueueUrl unless it is given the queue's URL.
package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/queueref"
)

// Client is the part of [*sqs.Client] that a producer uses.
type Client interface {
	SendMessageBatch(context.Context, *sqs.SendMessageBatchInput, ...func(*sqs.Options)) (*sqs.SendMessageBatchOutput, error)
	GetQueueUrl(context.Context, *sqs.GetQueueUrlInput, ...func(*sqs.Options)) (*sqs.GetQueueUrlOutput, error)
}

// Producer sends jobs to one queue. It is safe for concurrent use.
type Producer struct {
	client Client
	queue  queueref.Ref
	url    atomic.Pointer[string] // nil until the first Send has found it
}

// New returns a producer for the queue with the given URL, name or ARN. It calls nothing.
func New(client Client, queue string) (*Producer, error) {
	if client == nil {
		return nil, errors.New("producer: the client is nil")
	}
	ref, err := queueref.Parse(queue)
	if err != nil {
		return nil, fmt.Errorf("producer: queue %w", err)
	}
	return &Producer{client: client, queue: ref}, nil
}

// Send sends the jobs in batches, and waits for SQS to confirm them. It returns one key for
// each job, in order. The key is "" if SQS did not confirm the job, and the error then says why.
//
// If any job is invalid, none is sent. A job that SQS rejects stops no other, except the later
// jobs of its FIFO group. Throttles, server faults and lost replies are retried. Send gives up
// after six tries of one job, or at once if SQS refuses the call, as when access is denied.
//
// A lost reply can leave two messages with one key, and a job that was not confirmed may
// have arrived. If you send again after an error, set [Job.Key], so that a tracker runs it once.
func (p *Producer) Send(ctx context.Context, jobs ...Job) (keys []string, err error) {
	keys = make([]string, len(jobs))
	if len(jobs) == 0 {
		return keys, nil
	}
	entries, now := make([]*entry, len(jobs)), time.Now()
	for i, job := range jobs {
		if entries[i], err = newEntry(job, p.queue.FIFO(), now); err != nil {
			return keys, fmt.Errorf("producer: no job was sent: %s%w", position(i, len(jobs)), err)
		}
	}

	gaveUp := p.sendAll(ctx, entries)

	var rejected error
	unconfirmed := 0
	for i, e := range entries {
		if e.confirmed {
			keys[i] = e.key
			continue
		}
		unconfirmed++
		if rejected == nil && e.rejected != nil {
			rejected = fmt.Errorf("%s%w", position(i, len(jobs)), e.rejected)
		}
	}
	if unconfirmed == 0 {
		return keys, nil
	}
	return keys, fmt.Errorf("producer: %d of %d jobs not confirmed: %w", unconfirmed, len(jobs), cmp.Or(gaveUp, rejected))
}

// position starts an error about one job of several.
func position(i, jobs int) string {
	if jobs == 1 {
		return ""
	}
	return fmt.Sprintf("jobs[%d]: ", i)
}
