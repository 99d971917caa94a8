package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
)

// settings is what the worker knows of the queue's attributes.
type settings struct {
	maxReceives int // the redrive policy's maxReceiveCount; zero if none is known
}

// isLastReceive reports whether a message that goes back after this many receives is dead-lettered.
func (s settings) isLastReceive(count int) bool { return s.maxReceives > 0 && count >= s.maxReceives }

// canSpareReceive reports whether such a message can lose one more receive, and still run.
func (s settings) canSpareReceive(count int) bool { return !s.isLastReceive(count + 1) }

// settingsReader reads the queue's attributes.
type settingsReader struct {
	queue  *queue
	report *reporter
	latest atomic.Pointer[settings]
}

func (r *settingsReader) get() settings {
	if s := r.latest.Load(); s != nil {
		return *s
	}
	return settings{}
}

// start makes the first read. It fails only if the queue does not exist: the worker
// can do without the settings, so after any other fault it goes on asking in the background.
func (r *settingsReader) start(ctx context.Context, background *sync.WaitGroup) error {
	err := r.read(ctx)
	if awserr.NoQueue(err) {
		return err
	}
	if err != nil {
		background.Go(func() {
			for failures := 1; backoff.Sleep(ctx, backoff.Delay(failures, maxPollBackoff)); failures++ {
				if r.read(ctx) == nil {
					return
				}
			}
		})
	}
	return nil
}

// read returns an error only where another try may help.
func (r *settingsReader) read(ctx context.Context) error {
	s, err := r.queue.readSettings(ctx)
	switch {
	case awserr.Denied(err):
		r.report.log.Warn("cannot read the redrive policy, so a stop may dead-letter a message that has not run", slog.Any("error", err))
	case err != nil:
		return err
	case !s.canSpareReceive(1):
		r.report.log.Warn("maxReceiveCount is below 3, so a stop may dead-letter a message that has not run; raise it", slog.Int("maxReceiveCount", s.maxReceives))
	}
	r.latest.Store(&s)
	return nil
}

func (q *queue) readSettings(ctx context.Context) (settings, error) {
	const name = types.QueueAttributeNameRedrivePolicy
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := q.client.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: &q.url, AttributeNames: []types.QueueAttributeName{name}}, q.opts...)
	if err != nil {
		return settings{}, q.ref.Explain("sqs:GetQueueAttributes", err)
	}
	text := out.Attributes[string(name)]
	if text == "" {
		return settings{}, nil
	}
	var policy struct{ MaxReceiveCount json.Number } // quoted or not, as its author wrote it
	if err := json.Unmarshal([]byte(text), &policy); err != nil {
		return settings{}, fmt.Errorf("reading the redrive policy: %w", err)
	}
	n, err := policy.MaxReceiveCount.Int64()
	return settings{maxReceives: int(n)}, err
}
