package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
)

// settingsMaxAge bounds how long a change of the redrive policy goes unnoticed.
const settingsMaxAge = 5 * time.Minute

// assumedMaxReceives stands in for a redrive policy that cannot be read. It is the least that the docs allow.
const assumedMaxReceives = 3

// settings is what the worker knows of the queue's attributes. A zero field is one that it does not know.
type settings struct {
	known         bool // the attributes have been read
	maxReceives   int  // the redrive policy's maxReceiveCount
	deadLetterARN string
	arn           string
	retention     time.Duration
	maxSize       int
}

// receivesLeft is how many more receives a message that has had count can count on.
func (s settings) receivesLeft(count int) int {
	switch {
	case !s.known:
		return max(1, assumedMaxReceives-count)
	case s.maxReceives == 0:
		return math.MaxInt
	}
	return s.maxReceives - count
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

// isQueue reports whether arn is this queue's. If its own is not known, the account and the name in its URL decide.
func (r *settingsReader) isQueue(arn string) bool {
	if own := r.get().arn; own != "" {
		return arn == own
	}
	account, name := path.Split(r.queue.url)
	return strings.HasSuffix(arn, ":"+path.Base(account)+":"+name)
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
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := q.client.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: &q.url, AttributeNames: []types.QueueAttributeName{
		types.QueueAttributeNameRedrivePolicy, types.QueueAttributeNameQueueArn,
		types.QueueAttributeNameMessageRetentionPeriod, types.QueueAttributeNameMaximumMessageSize,
	}}, q.opts...)
	if err != nil {
		return settings{}, q.ref.Explain("sqs:GetQueueAttributes", err)
	}
	attribute := func(name types.QueueAttributeName) string { return orEmpty(out).Attributes[string(name)] }
	retention, _ := strconv.Atoi(attribute(types.QueueAttributeNameMessageRetentionPeriod)) // a stand-in for SQS may lack these two
	maxSize, _ := strconv.Atoi(attribute(types.QueueAttributeNameMaximumMessageSize))
	s := settings{known: true, arn: attribute(types.QueueAttributeNameQueueArn), retention: time.Duration(retention) * time.Second, maxSize: maxSize}

	text := attribute(types.QueueAttributeNameRedrivePolicy)
	if text == "" {
		return s, nil
	}
	var policy struct {
		MaxReceiveCount     json.Number // quoted or not, as its author wrote it
		DeadLetterTargetArn string
	}
	if err := json.Unmarshal([]byte(text), &policy); err != nil {
		return settings{}, fmt.Errorf("reading the redrive policy: %w", err)
	}
	s.deadLetterARN = policy.DeadLetterTargetArn
	s.maxReceives, err = strconv.Atoi(policy.MaxReceiveCount.String())
	return s, err
}
