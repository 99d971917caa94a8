package producer

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go"

	"github.com/holdfast/holdfast/internal/awserr"
)

const (
	// maxEntries is SQS's limit for a batch.
	maxEntries = 10
	// maxCalls is how many batches one Send has open. The SDK keeps that many idle connections.
	maxCalls = 10
)

var errNoResult = errors.New("the reply has no result for a message")

// sendAll marks each entry that SQS confirms or rejects. It returns an error if it gave up on the rest.
func (p *Producer) sendAll(ctx context.Context, entries []*entry) error {
	// Giving up starts no more calls. It lets the open ones end, since they may yet confirm jobs.
	trying, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	url, err := p.queueURL(ctx)
	if err != nil {
		return err
	}
	ready := entries
	if p.queue.FIFO() {
		ready = chainGroups(entries)
	}
	ended := make(chan []*entry)
	for open := 0; ; open-- {
		for ; open < maxCalls && len(ready) > 0 && trying.Err() == nil; open++ {
			n := batchLength(ready)
			batch := ready[:n]
			ready = ready[n:]
			go func() {
				if err := withRetries(trying, func() error { return p.sendBatch(ctx, url, batch) }); err != nil {
					giveUp(p.queue.Explain("sqs:SendMessage", err))
				}
				ended <- batch
			}()
		}
		if open == 0 {
			return context.Cause(trying)
		}
		for _, e := range <-ended {
			if e.confirmed && e.next != nil {
				ready = append(ready, e.next)
			}
		}
	}
}

// chainGroups links the entries of each FIFO group, and returns the first of each. A group
// has one entry under way at a time, or one that is throttled would land behind its successors.
func chainGroups(entries []*entry) (first []*entry) {
	last := map[string]*entry{}
	for _, e := range entries {
		group := *e.message.MessageGroupId
		if previous := last[group]; previous != nil {
			previous.next = e
		} else {
			first = append(first, e)
		}
		last[group] = e
	}
	return first
}

// batchLength returns how many of the first entries fit in one call.
func batchLength(entries []*entry) int {
	size := 0
	for i, e := range entries {
		if size += e.size; i == maxEntries || size > maxSize {
			return i
		}
	}
	return len(entries)
}

// sendBatch makes one call, for the entries that SQS has neither confirmed nor rejected.
// It returns an error if any such entry is left.
func (p *Producer) sendBatch(ctx context.Context, url string, batch []*entry) error {
	in, pending := &sqs.SendMessageBatchInput{QueueUrl: &url}, map[string]*entry{}
	for i, e := range batch {
		if e.pending() {
			message := e.message
			message.Id, message.DelaySeconds = aws.String(strconv.Itoa(i)), e.delaySeconds()
			in.Entries, pending[*message.Id] = append(in.Entries, message), e
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := p.client.SendMessageBatch(ctx, in, p.queue.InRegion, oneAttempt)
	if err != nil {
		return err
	}
	for _, result := range out.Successful {
		if e := pending[aws.ToString(result.Id)]; e != nil {
			e.confirmed = true
		}
	}
	cause := errNoResult
	for _, result := range out.Failed {
		failure := &smithy.GenericAPIError{Code: aws.ToString(result.Code), Message: aws.ToString(result.Message), Fault: smithy.FaultServer}
		if e := pending[aws.ToString(result.Id)]; e != nil && result.SenderFault && !awserr.Transient(failure.Code) {
			failure.Fault = smithy.FaultClient
			e.rejected = p.queue.Explain("sqs:SendMessage", failure)
		} else {
			cause = failure
		}
	}
	if slices.ContainsFunc(batch, (*entry).pending) {
		return cause
	}
	return nil
}

func (e *entry) pending() bool { return !e.confirmed && e.rejected == nil }

func (p *Producer) queueURL(ctx context.Context) (url string, err error) {
	if known := p.url.Load(); known != nil {
		return *known, nil
	}
	err = withRetries(ctx, func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		url, err = p.queue.Resolve(ctx, p.client, oneAttempt)
		return err
	})
	if err == nil {
		p.url.Store(&url)
	}
	return url, err
}
