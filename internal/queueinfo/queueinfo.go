// Package queueinfo reads a queue's counts and attributes, and finds its
// dead-letter queue. It never receives a message.
package queueinfo

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/awscall"
	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/queueref"
)

// maxReads at once stay within the connections that the SDK keeps open to one host.
const maxReads = 10

// Queue reads one queue. It is not safe for concurrent use.
type Queue struct {
	queueref.Ref // its URL is filled in by the first reading
	client       *sqs.Client
}

// New returns a reader for ref. It calls nothing.
func New(client *sqs.Client, ref queueref.Ref) *Queue { return &Queue{ref, client} }

// Depth is SQS's approximate count of a queue's messages.
type Depth struct{ Visible, InFlight, Delayed int }

// Depth counts the queue's messages. Like any call, it keeps the queue's metrics awake.
func (q *Queue) Depth(ctx context.Context) (Depth, error) {
	names := []types.QueueAttributeName{
		types.QueueAttributeNameApproximateNumberOfMessages,
		types.QueueAttributeNameApproximateNumberOfMessagesNotVisible,
		types.QueueAttributeNameApproximateNumberOfMessagesDelayed,
	}
	values, err := q.get(ctx, names...)
	if err != nil {
		return Depth{}, err
	}
	// Some servers that speak SQS's protocol do not count delayed messages.
	values[2] = cmp.Or(values[2], "0")
	var counts [3]int
	for i, text := range values {
		if counts[i], err = strconv.Atoi(text); err != nil || counts[i] < 0 {
			return Depth{}, fmt.Errorf("queue %q: sqs:GetQueueAttributes gave %q for %s, which is not a count", q.Name, text, names[i])
		}
	}
	return Depth{Visible: counts[0], InFlight: counts[1], Delayed: counts[2]}, nil
}

// Depths reads several queues at once, and fails if any of them does.
func Depths(ctx context.Context, queues []*Queue) ([]Depth, error) {
	depths := make([]Depth, len(queues))
	var reads errgroup.Group
	reads.SetLimit(maxReads)
	for i, q := range queues {
		reads.Go(func() (err error) {
			depths[i], err = q.Depth(ctx)
			return err
		})
	}
	return depths, reads.Wait()
}

// Total adds up depths.
func Total(depths []Depth) (sum Depth) {
	for _, d := range depths {
		sum.Visible += d.Visible
		sum.InFlight += d.InFlight
		sum.Delayed += d.Delayed
	}
	return sum
}

// Attributes say how long a queue keeps a message, and where it goes then.
type Attributes struct {
	ARN         string
	Retention   time.Duration // 0 if SQS did not say
	MaxReceives int           // 0 without a redrive policy
	DeadLetters *Queue        // nil without a redrive policy
}

// Attributes reads the queue's ARN, retention and redrive policy.
func (q *Queue) Attributes(ctx context.Context) (Attributes, error) {
	values, err := q.get(ctx, types.QueueAttributeNameQueueArn, types.QueueAttributeNameMessageRetentionPeriod, types.QueueAttributeNameRedrivePolicy)
	if err != nil {
		return Attributes{}, err
	}
	retention, _ := strconv.Atoi(values[1])
	a := Attributes{ARN: values[0], Retention: time.Duration(retention) * time.Second}
	maxReceives, dead, err := queueref.ParseRedrivePolicy(values[2])
	if err != nil {
		return Attributes{}, fmt.Errorf("queue %q: %w", q.Name, err)
	}
	if values[2] != "" {
		dead.Region, dead.URL = q.Region, dead.URLBeside(q.URL)
		a.MaxReceives, a.DeadLetters = maxReceives, New(q.client, dead)
	}
	return a, nil
}

// get returns a value for each name, which is "" where SQS gave none.
func (q *Queue) get(ctx context.Context, names ...types.QueueAttributeName) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, awscall.Timeout)
	defer cancel()
	url, err := q.Resolve(ctx, q.client)
	if err != nil {
		return nil, err
	}
	q.URL = url
	out, err := q.client.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: &url, AttributeNames: names}, q.InRegion)
	if err != nil {
		return nil, q.Explain("sqs:GetQueueAttributes", err)
	}
	values := make([]string, len(names))
	for i, name := range names {
		values[i] = out.Attributes[string(name)]
	}
	return values, nil
}

// CertainlyMissing reports whether SQS says that a queue does not exist. It
// refuses some callers with the same code, and then adds these words.
func CertainlyMissing(err error) bool {
	return awserr.NoQueue(err) && !strings.Contains(err.Error(), "do not have access")
}
