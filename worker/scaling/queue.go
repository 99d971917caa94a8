package scaling

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/queueref"
)

// maxReads at once stay within the connections that the SDK keeps open to one host.
const maxReads = 10

// queue reads one queue. It is not safe for concurrent use.
type queue struct {
	client *sqs.Client
	ref    queueref.Ref
}

// openQueues returns a reader for each of s.queues.
func (s settings) openQueues(awsCfg aws.Config) []*queue {
	client := sqs.NewFromConfig(awsCfg)
	queues := make([]*queue, len(s.queues))
	for i, q := range s.queues {
		queues[i] = &queue{client, q.Ref}
	}
	return queues
}

func (q *queue) attributes(ctx context.Context, names ...types.QueueAttributeName) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	url, err := q.ref.Resolve(ctx, q.client)
	if err != nil {
		return nil, err
	}
	q.ref.URL = url
	out, err := q.client.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: &url, AttributeNames: names}, q.ref.InRegion)
	if err != nil {
		return nil, q.ref.Explain("sqs:GetQueueAttributes", err)
	}
	return out.Attributes, nil
}

// keeping is how long a queue keeps a message.
type keeping struct {
	retention   time.Duration // 0 if SQS did not say
	maxReceives int           // 0 without a dead-letter queue
	deadLetters string        // that queue's name
}

func (q *queue) keeping(ctx context.Context) (keeping, error) {
	attributes, err := q.attributes(ctx, types.QueueAttributeNameRedrivePolicy, types.QueueAttributeNameMessageRetentionPeriod)
	if err != nil {
		return keeping{}, err
	}
	retention, _ := strconv.Atoi(attributes[string(types.QueueAttributeNameMessageRetentionPeriod)])
	k := keeping{retention: time.Duration(retention) * time.Second}
	text := attributes[string(types.QueueAttributeNameRedrivePolicy)]
	if text == "" {
		return k, nil
	}
	var policy struct {
		MaxReceiveCount     json.Number // a number or a string, as it was set
		DeadLetterTargetARN string
	}
	if err := json.Unmarshal([]byte(text), &policy); err != nil {
		return keeping{}, fmt.Errorf("queue %q: reading its RedrivePolicy: %w", q.ref.Name, err)
	}
	k.deadLetters = policy.DeadLetterTargetARN[strings.LastIndex(policy.DeadLetterTargetARN, ":")+1:]
	k.maxReceives, err = strconv.Atoi(policy.MaxReceiveCount.String())
	return k, err
}

// sibling returns another queue of the same account and Region. q must have been read.
func (q *queue) sibling(name string) *queue {
	ref := q.ref
	ref.Name, ref.URL = name, strings.TrimSuffix(ref.URL, ref.Name)+name
	return &queue{q.client, ref}
}

// certainlyMissing reports whether SQS says that a queue does not exist. It
// refuses some callers with the same code, and then adds these words.
func certainlyMissing(err error) bool {
	return awserr.NoQueue(err) && !strings.Contains(err.Error(), "do not have access")
}

// readDepths fails if any queue does, since a fleet sized for the rest would be too small.
func readDepths(ctx context.Context, queues []*queue) ([]depth, error) {
	depths := make([]depth, len(queues))
	var reads errgroup.Group
	reads.SetLimit(maxReads)
	for i, q := range queues {
		reads.Go(func() (err error) {
			depths[i], err = q.depth(ctx)
			return err
		})
	}
	return depths, reads.Wait()
}

// depth counts the queue's messages. Like any call, it keeps the queue's metrics awake.
func (q *queue) depth(ctx context.Context) (depth, error) {
	names := []types.QueueAttributeName{
		types.QueueAttributeNameApproximateNumberOfMessages,
		types.QueueAttributeNameApproximateNumberOfMessagesNotVisible,
	}
	attributes, err := q.attributes(ctx, names...)
	if err != nil {
		return depth{}, err
	}
	var counts [2]int
	for i, name := range names {
		text := attributes[string(name)]
		if counts[i], err = strconv.Atoi(text); err != nil || counts[i] < 0 {
			return depth{}, fmt.Errorf("queue %q: sqs:GetQueueAttributes gave %q for %s, which is not a count", q.ref.Name, text, name)
		}
	}
	return depth{visible: counts[0], inFlight: counts[1]}, nil
}
