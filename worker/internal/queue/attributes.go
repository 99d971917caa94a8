package queue

import (
	"cmp"
	"context"
	"log/slog"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/queueref"
)

const (
	// MaxAge bounds how long a change of the redrive policy goes unnoticed.
	MaxAge = 5 * time.Minute
	// LeastMaxReceives is the lowest maxReceiveCount that leaves a message a receive to spare.
	LeastMaxReceives = 3
)

// Attributes is what SQS last said of the queue. A zero field is one that it did not say.
type Attributes struct {
	ReadAt            time.Time // zero if they have never been read
	ARN               string
	MaxReceives       int // the redrive policy's maxReceiveCount
	DeadLetters       queueref.Ref
	Retention         time.Duration
	MaxSize           int
	Waiting, InFlight int // messages, roughly
}

// Known reports whether the attributes have been read.
func (a *Attributes) Known() bool { return !a.ReadAt.IsZero() }

// Attributes returns the last that were read, which the caller must not change.
func (q *Queue) Attributes() *Attributes { return q.attributes.Load() }

// ARN is the queue's. If SQS has not said, it is put together from the URL, or is empty.
func (q *Queue) ARN() string {
	if arn := q.Attributes().ARN; arn != "" {
		return arn
	}
	options, _ := q.options()
	folder, name := path.Split(q.URL)
	if region := cmp.Or(q.Ref.Region, options.Region); region != "" && name == q.Ref.Name {
		return "arn:aws:sqs:" + region + ":" + path.Base(folder) + ":" + name
	}
	return ""
}

// Is reports whether arn is this queue's. The partition is left out, since ARN may have guessed it.
func (q *Queue) Is(arn string) bool {
	if _, rest, ok := strings.Cut(q.Attributes().ARN, ":sqs:"); ok {
		return strings.HasSuffix(arn, ":sqs:"+rest)
	}
	folder, name := path.Split(q.URL)
	return arn != "" && arn == q.ARN() || strings.HasSuffix(arn, ":"+path.Base(folder)+":"+name)
}

var noRead = func() chan struct{} { c := make(chan struct{}); close(c); return c }()

// Refresh starts a read of the attributes if they are older than maxAge, and returns a channel that is closed once
// no read is under way. After a failure the next read waits, unless maxAge is 0. So an idle worker reads nothing.
func (q *Queue) Refresh(maxAge time.Duration) <-chan struct{} {
	if time.Since(q.Attributes().ReadAt) < maxAge {
		return noRead
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.reading != nil {
		return q.reading
	}
	if q.ctx.Err() != nil || maxAge > 0 && time.Now().Before(q.nextRead) {
		return noRead
	}
	q.reading = make(chan struct{})
	go func() {
		_ = q.Read(q.ctx) // the last attributes stand, and polls report the same faults
		q.mu.Lock()
		defer q.mu.Unlock()
		close(q.reading)
		q.reading = nil
	}()
	return q.reading
}

// Read reads the attributes now.
func (q *Queue) Read(ctx context.Context) error {
	previous := q.Attributes()
	a, err := q.readAttributes(ctx)
	q.mu.Lock()
	defer q.mu.Unlock()
	if err != nil {
		q.readFailures++
		q.nextRead = time.Now().Add(backoff.Delay(q.readFailures, MaxPollBackoff))
		if awserr.Denied(err) {
			q.nextRead = time.Now().Add(MaxAge)
			if !previous.Known() && q.readFailures == 1 {
				q.log.Warn("cannot read the redrive policy, so a stop may dead-letter a message that has not run", slog.Any("error", err))
			}
		}
		return err
	}
	if !previous.Known() {
		q.roundTrip.Store(q.lastCall.Load())
	}
	if a.MaxReceives > 0 && a.MaxReceives < LeastMaxReceives && a.MaxReceives != previous.MaxReceives {
		q.log.Warn("maxReceiveCount is below 3, so a stop may dead-letter a message that has not run; raise it", slog.Int("maxReceiveCount", a.MaxReceives))
	}
	q.readFailures, q.nextRead = 0, time.Time{}
	q.attributes.Store(a)
	return nil
}

func (q *Queue) readAttributes(ctx context.Context) (*Attributes, error) {
	out, err := call(ctx, q, q.client.GetQueueAttributes, &sqs.GetQueueAttributesInput{QueueUrl: &q.URL, AttributeNames: []types.QueueAttributeName{
		types.QueueAttributeNameRedrivePolicy, types.QueueAttributeNameQueueArn,
		types.QueueAttributeNameMessageRetentionPeriod, types.QueueAttributeNameMaximumMessageSize,
		types.QueueAttributeNameApproximateNumberOfMessages, types.QueueAttributeNameApproximateNumberOfMessagesNotVisible,
	}}, q.opts)
	if err != nil {
		return nil, q.Ref.Explain("sqs:GetQueueAttributes", err)
	}
	text := func(name types.QueueAttributeName) string { return out.Attributes[string(name)] }
	number := func(name types.QueueAttributeName) int { n, _ := strconv.Atoi(text(name)); return n } // a stand-in for SQS may lack some
	a := &Attributes{
		ReadAt: time.Now(), ARN: text(types.QueueAttributeNameQueueArn), MaxSize: number(types.QueueAttributeNameMaximumMessageSize),
		Retention: time.Duration(number(types.QueueAttributeNameMessageRetentionPeriod)) * time.Second,
		Waiting:   number(types.QueueAttributeNameApproximateNumberOfMessages),
		InFlight:  number(types.QueueAttributeNameApproximateNumberOfMessagesNotVisible),
	}
	a.MaxReceives, a.DeadLetters, err = queueref.ParseRedrivePolicy(text(types.QueueAttributeNameRedrivePolicy))
	return a, err
}
