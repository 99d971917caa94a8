//go:build interop

package interop_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

// clauses is the behaviour of SQS that Holdfast relies on. Each probe says what
// it saw. Where moto differs from what AWS documents or users report, the
// clause names the difference, and fails if moto stops differing.
var clauses = []struct {
	name       string
	probe      func(s *probe) string
	want, moto string
}{
	{name: "a received message is hidden, and comes back with a higher count", want: "[a#1] [] [a#2]", probe: func(s *probe) string {
		q := s.queue("", nil, "a")
		return fmt.Sprint(q.receive(10, 1, 0), q.receive(10, 1, 0), q.receive(10, 1, 5))
	}},
	{name: "a long poll returns when a message arrives", want: "[late#1]", probe: func(s *probe) string {
		q := s.queue("", nil)
		sent := make(chan struct{})
		time.AfterFunc(300*time.Millisecond, func() { q.send("late"); close(sent) })
		defer func() { <-sent }()
		return fmt.Sprint(q.receive(1, 30, 20))
	}},
	{name: "a receive brings no more than was asked for", want: "2", probe: func(s *probe) string {
		return fmt.Sprint(len(s.queue("", nil, "a", "b", "c").receive(2, 30, 0)))
	}},
	{name: "a receive takes at most ten", want: "InvalidParameterValue", probe: func(s *probe) string {
		_, err := s.ReceiveMessage(s.t.Context(), &sqs.ReceiveMessageInput{QueueUrl: s.queue("", nil).url, MaxNumberOfMessages: 11})
		return awserr.Code(err)
	}},
	{name: "a renewal keeps a message hidden, and zero frees it", want: "ok [] ok [a#2]", probe: func(s *probe) string {
		q := s.queue("", nil, "a")
		m := q.receive(1, 2, 0)[0]
		return fmt.Sprintf("%s %v %s %v", q.change(m, 60), q.receive(1, 30, 3), q.change(m, 0), q.receive(1, 30, 1))
	}},
	{name: "a renewal past 12 hours is refused, not trimmed", want: "InvalidParameterValue", moto: "the whole call: InvalidParameterValue", probe: func(s *probe) string {
		q := s.queue("", nil, "a")
		m := q.receive(1, 30, 0)[0]
		time.Sleep(1100 * time.Millisecond)
		return q.change(m, 43200)
	}},
	{name: "a delete is final, and may be repeated", want: "ok ok []", probe: func(s *probe) string {
		q := s.queue("", nil, "a")
		m := q.receive(1, 1, 0)[0]
		return fmt.Sprintf("%s %s %v", q.delete(m), q.delete(m), q.receive(1, 30, 2))
	}},
	{name: "a bad handle fails its own entry, in a call that succeeds", want: "ReceiptHandleIsInvalid", probe: func(s *probe) string {
		return s.queue("", nil).delete(delivery{handle: aws.String("nonsense")})
	}},
	{name: "a deleted message cannot be renewed", want: "InvalidParameterValue", moto: "ReceiptHandleIsInvalid", probe: func(s *probe) string {
		q := s.queue("", nil, "a")
		m := q.receive(1, 30, 0)[0]
		q.delete(m)
		return q.change(m, 30)
	}},
	{name: "a replaced handle cannot renew", want: "AWS.SimpleQueueService.MessageNotInflight", moto: "ok", probe: func(s *probe) string {
		q := s.queue("", nil, "a")
		old := q.receive(1, 1, 0)[0]
		q.receive(1, 30, 5)
		return q.change(old, 30)
	}},
	{name: "a lapsed FIFO handle cannot delete", want: "ReceiptHandleIsInvalid", moto: "ok", probe: func(s *probe) string {
		q := s.queue(".fifo", nil, "a1")
		m := q.receive(1, 1, 0)[0]
		time.Sleep(1500 * time.Millisecond)
		return q.delete(m)
	}},
	{name: "a FIFO group is withheld while its first message is out", want: "[a1#1] [b1#1] [] ok [a2#1]", probe: func(s *probe) string {
		q := s.queue(".fifo", nil, "a1", "a2", "b1")
		first := q.receive(1, 30, 0)
		return fmt.Sprintf("%v %v %v %s %v", first, q.receive(1, 30, 0), q.receive(1, 30, 0), q.delete(first[0]), q.receive(1, 30, 1))
	}},
	{name: "a release spends a receive, and the one after the last redrives", want: "[a#1] [a#2] [] a", probe: func(s *probe) (saw string) {
		dead := s.queue("-dead", nil)
		q := s.queue("", map[string]string{"RedrivePolicy": fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":"2"}`, dead.attribute("QueueArn"))}, "a")
		for range 3 {
			got := q.receive(1, 30, 1)
			saw += fmt.Sprint(got, " ")
			for _, m := range got {
				q.change(m, 0)
			}
		}
		return saw + dead.receive(1, 30, 1)[0].body
	}},
	{name: "visible and in-flight messages are counted apart", want: "2 1", probe: func(s *probe) string {
		q := s.queue("", nil, "a", "b", "c")
		q.receive(1, 30, 0)
		return q.attribute("ApproximateNumberOfMessages") + " " + q.attribute("ApproximateNumberOfMessagesNotVisible")
	}},
	{name: "a message must fit the queue's size", want: "ok InvalidParameterValue", probe: func(s *probe) string {
		q := s.queue("", map[string]string{"MaximumMessageSize": "1024"})
		return q.try(sqs.SendMessageInput{MessageBody: new(strings.Repeat("x", 1024))}) + " " + q.try(sqs.SendMessageInput{MessageBody: new(strings.Repeat("x", 1025))})
	}},
	{name: "attributes count toward the size", want: "InvalidParameterValue", moto: "ok", probe: func(s *probe) string {
		return s.queue("", map[string]string{"MaximumMessageSize": "1024"}).try(withAttributes(1, strings.Repeat("x", 1024)))
	}},
	{name: "a message has at most ten attributes", want: "ok InvalidParameterValue", moto: "ok ok", probe: func(s *probe) string {
		q := s.queue("", nil)
		return q.try(withAttributes(10, "v")) + " " + q.try(withAttributes(11, "v"))
	}},
	{name: "a body has only the characters of XML", want: "InvalidMessageContents", moto: "ok", probe: func(s *probe) string {
		return s.queue("", nil).try(sqs.SendMessageInput{MessageBody: new("\x00")})
	}},
	{name: "a message's own delay replaces the queue's, up to 15 minutes", want: "ok InvalidParameterValue [own#1]", probe: func(s *probe) string {
		q := s.queue("", map[string]string{"DelaySeconds": "900"}, "the queue's")
		saw := q.try(sqs.SendMessageInput{MessageBody: new("own"), DelaySeconds: 1}) + " " + q.try(sqs.SendMessageInput{MessageBody: new("a"), DelaySeconds: 901})
		return fmt.Sprint(saw, " ", q.receive(10, 30, 20))
	}},
	{name: "a FIFO queue drops a repeat, and refuses a message's own delay", want: "[a#1] InvalidParameterValue", probe: func(s *probe) string {
		q := s.queue(".fifo", nil, "a", "a")
		return fmt.Sprint(q.receive(10, 30, 0), " ", q.try(sqs.SendMessageInput{MessageBody: new("b"), MessageGroupId: new("b"), DelaySeconds: 1}))
	}},
	{name: "a missing queue has a typed error and a legacy code", want: "true AWS.SimpleQueueService.NonExistentQueue", probe: func(s *probe) string {
		_, err := s.GetQueueUrl(s.t.Context(), &sqs.GetQueueUrlInput{QueueName: aws.String("missing")})
		var typed *types.QueueDoesNotExist
		return fmt.Sprint(errors.As(err, &typed), " ", awserr.Code(err))
	}},
}

func TestSQSContract(t *testing.T) {
	cloud := emulator.New()
	t.Cleanup(cloud.Close)
	sqsemu.New(cloud)
	require.NoError(t, cloud.Listen())

	for server, cfg := range map[string]aws.Config{"emulator": cloud.Config(), "moto": moto(t)} {
		for i, clause := range clauses {
			t.Run(server+"/"+clause.name, func(t *testing.T) {
				t.Parallel()
				want := clause.want
				if server == "moto" && clause.moto != "" {
					want = clause.moto
					t.Logf("known difference: moto gives %q, the emulator %q", clause.moto, clause.want)
				}
				assert.Equal(t, want, clause.probe(&probe{sqs.NewFromConfig(cfg), t, fmt.Sprint("clause-", i)}))
			})
		}
	}
}

// probe makes SQS calls that must succeed.
type probe struct {
	*sqs.Client
	t    *testing.T
	name string
}

type probedQueue struct {
	*probe
	url *string
}

type delivery struct {
	body, count string
	handle      *string
}

func (d delivery) String() string { return d.body + "#" + d.count }

func (s *probe) queue(suffix string, attributes map[string]string, bodies ...string) probedQueue {
	if suffix == ".fifo" {
		attributes = map[string]string{"FifoQueue": "true", "ContentBasedDeduplication": "true"}
	}
	out, err := s.CreateQueue(s.t.Context(), &sqs.CreateQueueInput{QueueName: aws.String(s.name + suffix), Attributes: attributes})
	require.NoError(s.t, err)
	q := probedQueue{s, out.QueueUrl}
	for _, body := range bodies {
		q.send(body)
	}
	return q
}

// send puts a FIFO message in the group of its first letter.
func (q probedQueue) send(body string) {
	in := &sqs.SendMessageInput{QueueUrl: q.url, MessageBody: &body}
	if strings.HasSuffix(*q.url, ".fifo") {
		in.MessageGroupId = aws.String(body[:1])
	}
	_, err := q.SendMessage(q.t.Context(), in)
	assert.NoError(q.t, err)
}

// try makes a send that may be refused.
func (q probedQueue) try(in sqs.SendMessageInput) string {
	in.QueueUrl = q.url
	if _, err := q.SendMessage(q.t.Context(), &in); err != nil {
		return awserr.Code(err)
	}
	return "ok"
}

func withAttributes(n int, value string) sqs.SendMessageInput {
	in := sqs.SendMessageInput{MessageBody: new("a"), MessageAttributes: map[string]types.MessageAttributeValue{}}
	for i := range n {
		in.MessageAttributes[fmt.Sprint("a", i)] = types.MessageAttributeValue{DataType: new("String"), StringValue: &value}
	}
	return in
}

func (q probedQueue) receive(n, visibility, wait int32) (got []delivery) {
	out, err := q.ReceiveMessage(q.t.Context(), &sqs.ReceiveMessageInput{
		QueueUrl: q.url, MaxNumberOfMessages: n, VisibilityTimeout: visibility, WaitTimeSeconds: wait,
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{"All"},
	})
	require.NoError(q.t, err)
	for _, m := range out.Messages {
		got = append(got, delivery{*m.Body, m.Attributes["ApproximateReceiveCount"], m.ReceiptHandle})
	}
	return got
}

func (q probedQueue) change(m delivery, timeout int32) string {
	out, err := q.ChangeMessageVisibilityBatch(q.t.Context(), &sqs.ChangeMessageVisibilityBatchInput{
		QueueUrl: q.url, Entries: []types.ChangeMessageVisibilityBatchRequestEntry{{Id: aws.String("0"), ReceiptHandle: m.handle, VisibilityTimeout: timeout}},
	})
	if err != nil {
		return "the whole call: " + awserr.Code(err)
	}
	return q.outcome(len(out.Successful), out.Failed)
}

func (q probedQueue) delete(m delivery) string {
	out, err := q.DeleteMessageBatch(q.t.Context(), &sqs.DeleteMessageBatchInput{
		QueueUrl: q.url, Entries: []types.DeleteMessageBatchRequestEntry{{Id: aws.String("0"), ReceiptHandle: m.handle}},
	})
	require.NoError(q.t, err)
	return q.outcome(len(out.Successful), out.Failed)
}

func (q probedQueue) outcome(successful int, failed []types.BatchResultErrorEntry) string {
	require.Equal(q.t, 1, successful+len(failed))
	if successful == 1 {
		return "ok"
	}
	assert.True(q.t, failed[0].SenderFault)
	return *failed[0].Code
}

func (q probedQueue) attribute(name types.QueueAttributeName) string {
	out, err := q.GetQueueAttributes(q.t.Context(), &sqs.GetQueueAttributesInput{QueueUrl: q.url, AttributeNames: []types.QueueAttributeName{name}})
	require.NoError(q.t, err)
	return out.Attributes[string(name)]
}
