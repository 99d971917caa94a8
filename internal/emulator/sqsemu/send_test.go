package sqsemu_test

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

type attributes = map[string]types.MessageAttributeValue

// send makes the call without HTTP, and returns the error's code.
func (r rig) send(body string, in sqs.SendMessageInput) string {
	in.QueueUrl, in.MessageBody = &r.URL, &body
	_, err := r.service.Client(nil).SendMessage(r.t.Context(), &in)
	return awserr.Code(err)
}

func withAttribute(name, dataType, value string) sqs.SendMessageInput {
	return sqs.SendMessageInput{MessageAttributes: attributes{name: {DataType: &dataType, StringValue: &value}}}
}

func TestASendChecksAttributesAndCharacters(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{MaxSize: 1024}, func(t *testing.T, r rig) {
		for i, in := range []sqs.SendMessageInput{
			withAttribute("a.b-c_D", "String.json", "é\t\U0001F600"), withAttribute("awsome", "Number", "-1.5e3"),
			withAttribute("a", "String", strings.Repeat("x", 1024-len("body"+"a"+"String"))), {DelaySeconds: 900},
		} {
			assert.Empty(t, r.send("body", in), i)
		}
		for i, in := range []sqs.SendMessageInput{
			withAttribute("Aws.x", "String", "v"), withAttribute("a..b", "String", "v"), withAttribute("a b", "String", "v"),
			withAttribute(strings.Repeat("n", 257), "String", "v"), withAttribute("a", "string", "v"), withAttribute("a", "String", ""),
			withAttribute("a", "String", "\x1b"), withAttribute("a", "Number", "one"), withAttribute("a", "Binary", "v"),
			withAttribute("a", "String", strings.Repeat("x", 1025-len("body"+"a"+"String"))),
			{DelaySeconds: 901}, {MessageGroupId: new("a b")}, {MessageDeduplicationId: new("only-on-fifo")},
		} {
			assert.Equal(t, "InvalidParameterValue", r.send("body", in), i)
		}
		for _, body := range []string{"\x00", "\xff", "\uffff"} {
			assert.Equal(t, "InvalidMessageContents", r.send(body, sqs.SendMessageInput{}), body)
		}
	})
}

func TestTheQueuesDelayAppliesUnlessAMessageNamesOne(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{Delay: time.Minute, Wait: 20 * time.Second}, func(t *testing.T, r rig) {
		r.send("late", sqs.SendMessageInput{})
		r.send("early", sqs.SendMessageInput{DelaySeconds: 1})
		assert.Equal(t, "early", r.take(10).bodies(), "the queue's wait makes this a long poll")
		assert.Equal(t, time.Now().Add(59*time.Second), r.Fates()[0].VisibleAt)
	})
}

func TestAFIFOQueueDropsARepeatForFiveMinutes(t *testing.T) {
	withQueue(t, "jobs.fifo", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		plain := sqs.SendMessageInput{MessageGroupId: new("g")}
		named := sqs.SendMessageInput{MessageGroupId: new("g"), MessageDeduplicationId: new("1")}
		assert.Equal(t, "InvalidParameterValue", r.send("no id", plain))
		assert.Empty(t, r.send("a", named))
		pass(299 * time.Second)
		assert.Empty(t, r.send("b", named))
		pass(time.Second)
		assert.Empty(t, r.send("c", named))
		assert.Equal(t, "a c", r.take(10).bodies())
		named.DelaySeconds = 1
		assert.Equal(t, "InvalidParameterValue", r.send("delayed", named))

		byContent := r.create("content.fifo", sqsemu.QueueConfig{ContentBasedDeduplication: true})
		for _, body := range []string{"a", "a", "b"} {
			assert.Empty(t, byContent.send(body, plain))
		}
		assert.Equal(t, "a b", byContent.take(10).bodies())
	})
}

func TestRetentionCountsFromTheFirstSendEvenInTheDeadLetterQueue(t *testing.T) {
	withQueue(t, "dead", sqsemu.QueueConfig{Retention: time.Hour}, func(t *testing.T, dead rig) {
		r := dead.create("jobs", sqsemu.QueueConfig{Retention: 50 * time.Minute})
		r.SetRedrive(1, dead.Queue)
		r.Send("poison")
		r.take(1)
		pass(40 * time.Minute)
		r.Send("held")
		require.NoError(t, r.change(r.take(1)[0], 7200))
		pass(20*time.Minute - time.Second)
		assert.Equal(t, sqsemu.Depth{Visible: 1}, dead.Depth())
		pass(time.Second)
		assert.Equal(t, sqsemu.Depth{Expired: 1}, dead.Depth())
		pass(30 * time.Minute)
		assert.Equal(t, sqsemu.Depth{DeadLettered: 1, Expired: 1}, r.Depth())
	})
}

func TestAQueueReportsTheSettingsThatItWasCreatedWith(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		want := map[string]string{"DelaySeconds": "5", "MaximumMessageSize": "2048", "MessageRetentionPeriod": "600", "ReceiveMessageWaitTimeSeconds": "3"}
		created, err := r.sdk.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new("other"), Attributes: want})
		require.NoError(t, err)
		out, err := r.sdk.GetQueueAttributes(t.Context(), &sqs.GetQueueAttributesInput{QueueUrl: created.QueueUrl, AttributeNames: []types.QueueAttributeName{"All"}})
		require.NoError(t, err)
		assert.Subset(t, out.Attributes, want)
	})
}

func TestAnInProcessCallerCannotChangeAMessageInTheQueue(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		value := []byte("v")
		r.send("a", sqs.SendMessageInput{MessageAttributes: attributes{"a": {DataType: new("Binary"), BinaryValue: value}}})
		value[0] = 's'
		out, err := r.service.Client(nil).ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: &r.URL, MessageAttributeNames: []string{"All"}})
		require.NoError(t, err)
		out.Messages[0].MessageAttributes["a"].BinaryValue[0] = 'r'
		assert.Equal(t, "v", string(r.Fates()[0].Attributes["a"].BinaryValue))
	})
}

func TestABatchsEntriesFailAloneUnlessTheyAreTooLargeTogether(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		send := func(first, second string) (*sqs.SendMessageBatchOutput, error) {
			return r.sdk.SendMessageBatch(t.Context(), &sqs.SendMessageBatchInput{QueueUrl: &r.URL, Entries: []types.SendMessageBatchRequestEntry{
				{Id: new("first"), MessageBody: &first}, {Id: new("second"), MessageBody: &second},
			}})
		}
		out, err := send("\x00", "fine")
		require.NoError(t, err)
		assert.Equal(t, "first InvalidMessageContents", *out.Failed[0].Id+" "+*out.Failed[0].Code)
		assert.Equal(t, "second", *out.Successful[0].Id)

		_, err = send(strings.Repeat("x", sqsemu.MaxBody), "x")
		assert.ErrorContains(t, err, "BatchRequestTooLong")
		assert.Equal(t, "fine", r.take(10).bodies())
	})
}
