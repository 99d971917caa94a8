package sqsemu_test

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

func TestAReceiveIsRefusedOnlyPastItsLimits(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		r.sendGrouped("a b c d e f g h i j k l")
		for _, in := range []sqs.ReceiveMessageInput{
			{MaxNumberOfMessages: -1}, {WaitTimeSeconds: -1}, {WaitTimeSeconds: 21}, {VisibilityTimeout: -1}, {VisibilityTimeout: 43201},
		} {
			in.QueueUrl = &r.URL
			_, err := r.sdk.ReceiveMessage(t.Context(), &in)
			assert.Equal(t, "InvalidParameterValue", awserr.Code(err), "%+v", in)
		}
		assert.Len(t, r.receive(sqs.ReceiveMessageInput{}), 1)
		assert.Len(t, r.receive(sqs.ReceiveMessageInput{MaxNumberOfMessages: 10, WaitTimeSeconds: 20, VisibilityTimeout: 43200}), 10)
	})
}

func TestASendIsRefusedOnlyPastItsLimits(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		send := func(to rig, size, attributes int) error {
			in := &sqs.SendMessageInput{QueueUrl: &to.URL, MessageBody: new(strings.Repeat("x", size)), MessageAttributes: map[string]types.MessageAttributeValue{}}
			for i := range attributes {
				in.MessageAttributes["a"+strconv.Itoa(i)] = types.MessageAttributeValue{DataType: new("String"), StringValue: new("v")}
			}
			_, err := r.sdk.SendMessage(t.Context(), in)
			return err
		}
		assert.NoError(t, send(r, 1_048_576, 0))
		assert.NoError(t, send(r, 1, 10))
		for _, err := range []error{send(r, 0, 0), send(r, 1_048_577, 0), send(r, 1, 11)} {
			assert.Equal(t, "InvalidParameterValue", awserr.Code(err))
		}
		assert.Equal(t, "MissingParameter", awserr.Code(send(r.create("jobs.fifo", sqsemu.QueueConfig{}), 1, 0)), "a FIFO message needs a group")
	})
}

func TestCreatingAQueueAgainKeepsItsMessages(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		r.Send("a")
		out, err := r.sdk.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new("jobs")})
		require.NoError(t, err)
		assert.Equal(t, r.URL, *out.QueueUrl)
		assert.Equal(t, "a", r.take(1).bodies())
	})
}

func TestALongPollEndsWithItsWaitOrItsFirstMessage(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		start, poll := time.Now(), sqs.ReceiveMessageInput{MaxNumberOfMessages: 10, WaitTimeSeconds: 20}
		r.SendMessage(sqsemu.Message{Body: "a", Delay: 25 * time.Second})
		r.SendMessage(sqsemu.Message{Body: "b", Delay: 26 * time.Second})

		assert.Empty(t, r.receive(poll))
		assert.Equal(t, 20*time.Second, time.Since(start))
		assert.Equal(t, "a", r.receive(poll).bodies())
		assert.Equal(t, 25*time.Second, time.Since(start))
		assert.Equal(t, sqsemu.Depth{Delayed: 1, InFlight: 1}, r.Depth())
	})
}

func TestAnAbandonedPollTakesMessagesUntilItsWaitIsOver(t *testing.T) {
	for arrival, want := range map[time.Duration]sqsemu.State{19 * time.Second: sqsemu.InFlight, 21 * time.Second: sqsemu.Visible} {
		withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
			id := r.SendMessage(sqsemu.Message{Body: "a", Delay: arrival})
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err := r.sdk.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: &r.URL, WaitTimeSeconds: 20})
			require.ErrorIs(t, err, context.DeadlineExceeded)

			pass(25 * time.Second)
			assert.Equal(t, want, r.Fate(id).State, "sent after %v", arrival)
		})
	}
}

func TestAReceiveWhoseReplyIsLostHidesTheMessageAndSpendsAnAttempt(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		r.Send("a")
		remove := r.cloud.Fail(emulator.Fault{LoseReply: true})
		_, err := r.service.Client(nil).ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: &r.URL})
		require.ErrorIs(t, err, emulator.ErrConnectionLost)
		remove()

		assert.Empty(t, r.take(1))
		pass(30 * time.Second)
		assert.Equal(t, "2", r.take(1)[0].Attributes["ApproximateReceiveCount"])
	})
}

func TestAttributesComeOnlyWhenAskedFor(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		text := types.MessageAttributeValue{DataType: new("String"), StringValue: new("v")}
		sent := map[string]types.MessageAttributeValue{"app.id": text, "app.kind": text, "blob": {DataType: new("Binary"), BinaryValue: []byte{0, 255}}}
		for ask, want := range map[string]string{"": "", "blob": "blob", "app.*": "app.id app.kind", ".*": "app.id app.kind blob", "All": "app.id app.kind blob"} {
			r.SendMessage(sqsemu.Message{Body: "a", Attributes: sent})
			m := r.receive(sqs.ReceiveMessageInput{MessageAttributeNames: strings.Fields(ask)})[0]

			assert.Equal(t, want, strings.Join(slices.Sorted(maps.Keys(m.MessageAttributes)), " "), "asked for %q", ask)
			assert.Subset(t, sent, m.MessageAttributes)
			assert.Empty(t, m.Attributes)
		}
	})
}

func TestTimestampsAreInMillisecondsAndKeepTheFirstReceive(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		sent := time.Now().UnixMilli()
		r.SendMessage(sqsemu.Message{Body: "a", TraceHeader: "Root=1"})
		pass(time.Second)
		r.take(1)
		pass(time.Minute)

		assert.Equal(t, map[string]string{
			"SenderId": emulator.Account, "AWSTraceHeader": "Root=1", "ApproximateReceiveCount": "2",
			"SentTimestamp": strconv.FormatInt(sent, 10), "ApproximateFirstReceiveTimestamp": strconv.FormatInt(sent+1000, 10),
		}, r.take(1)[0].Attributes)
	})
}
