package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
)

// settingsMaxAge bounds how long a change of the redrive policy goes unnoticed.
const settingsMaxAge = 5 * time.Minute

// settings is what the worker knows of the queue's attributes.
type settings struct {
	known       bool // the attributes have been read
	maxReceives int  // the redrive policy's maxReceiveCount; zero if none is known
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
	inUse  chan struct{} // has a value if a message has arrived since the last read
}

func (r *settingsReader) get() settings {
	if s := r.latest.Load(); s != nil {
		return *s
	}
	return settings{}
}

func (r *settingsReader) markInUse() { signal(r.inUse) }

// refresh reads the settings again and again, until ctx ends. An idle worker has
// no use for them, so it reads only while messages arrive or are held.
func (r *settingsReader) refresh(ctx context.Context, holdsMessages func() bool) {
	for failures := 1; r.latest.Load() == nil && backoff.Sleep(ctx, backoff.Delay(failures, maxPollBackoff)); failures++ {
		_ = r.read(ctx) // the worker can do without, and polls report the same faults
	}
	for backoff.Sleep(ctx, settingsMaxAge) {
		if holdsMessages() {
			r.markInUse()
		}
		select {
		case <-r.inUse:
			_ = r.read(ctx) // the last settings stand
		case <-ctx.Done():
		}
	}
}

// read returns an error only where another try may help.
func (r *settingsReader) read(ctx context.Context) error {
	s, err := r.queue.readSettings(ctx)
	previous := r.latest.Load()
	switch {
	case err != nil && (previous != nil || !awserr.Denied(err)):
		return err
	case err != nil:
		r.report.log.Warn("cannot read the redrive policy, so a stop may dead-letter a message that has not run", slog.Any("error", err))
	case !s.canSpareReceive(1) && (previous == nil || previous.maxReceives != s.maxReceives):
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
	text := orEmpty(out).Attributes[string(name)]
	if text == "" {
		return settings{known: true}, nil
	}
	var policy struct{ MaxReceiveCount json.Number } // quoted or not, as its author wrote it
	if err := json.Unmarshal([]byte(text), &policy); err != nil {
		return settings{}, fmt.Errorf("reading the redrive policy: %w", err)
	}
	n, err := policy.MaxReceiveCount.Int64()
	return settings{known: true, maxReceives: int(n)}, err
}
