package sqsemu_test

import (
	"net/http"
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

func TestAChangeReplacesTheTimeoutUntilTheNextReceive(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		id := r.Send("a")
		m := r.take(1)[0]
		pass(10 * time.Second)
		require.NoError(t, r.change(m, 5))
		pass(4 * time.Second)
		assert.Empty(t, r.take(1))
		pass(time.Second)

		assert.Equal(t, "a", r.take(1).bodies())
		assert.Equal(t, 30*time.Second, time.Until(r.Fate(id).VisibleAt))
	})
}

func TestTheTwelveHoursCountFromTheReceivesRequest(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		r.SendMessage(sqsemu.Message{Body: "a", Delay: 15 * time.Second})
		m := r.receive(sqs.ReceiveMessageInput{WaitTimeSeconds: 20})[0]
		assert.ErrorContains(t, r.change(m, 43200-14), "beyond the limit [43200 seconds]")
		assert.NoError(t, r.change(m, 43200-15))

		pass(11 * time.Hour)
		assert.Error(t, r.change(m, 3600), "a renewal does not restart them")
		pass(time.Hour)
		assert.NoError(t, r.change(r.take(1)[0], 43200), "a receive does")
	})
}

func TestALapsedHandleStillWorksOnAStandardQueue(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		r.sendGrouped("a b")
		held := r.take(2)
		pass(time.Minute)

		assert.NoError(t, r.change(held[0], 60))
		assert.NoError(t, r.delete(held[1]))
		assert.Empty(t, r.take(2))
		assert.Equal(t, sqsemu.Depth{InFlight: 1, Deleted: 1}, r.Depth())
	})
}

func TestAReplacedHandleHasBothOutcomes(t *testing.T) {
	for honored, afterDelete := range map[bool]sqsemu.State{false: sqsemu.InFlight, true: sqsemu.Deleted} {
		withQueue(t, "jobs", sqsemu.QueueConfig{HonorStaleHandles: honored}, func(t *testing.T, r rig) {
			id := r.Send("a")
			old := r.take(1)[0]
			require.True(t, r.Duplicate(id))
			require.Len(t, r.take(1), 1)

			if err := r.change(old, 0); honored {
				assert.NoError(t, err)
			} else {
				assert.ErrorAs(t, err, new(*types.MessageNotInflight))
			}
			assert.Equal(t, sqsemu.InFlight, r.Fate(id).State, "neither frees the message")
			assert.NoError(t, r.delete(old))
			assert.Equal(t, afterDelete, r.Fate(id).State)
		})
	}
}

func TestADeleteWhoseReplyIsLostStandsAndMayBeRepeated(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		r.Send("a")
		m := r.take(1)[0]
		remove := r.cloud.Fail(emulator.Fault{LoseReply: true})
		require.ErrorIs(t, r.delete(m), emulator.ErrConnectionLost)
		remove()

		assert.ErrorContains(t, r.change(m, 30), "Message does not exist or is not available for visibility timeout change")
		assert.NoError(t, r.delete(m))
		assert.Equal(t, sqsemu.Depth{Deleted: 1}, r.Depth())
	})
}

func TestAMalformedBatchFailsWhole(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		r.Send("a")
		handle := r.take(1)[0].ReceiptHandle
		batch := func(ids string) (deleteErr, changeErr error) {
			deletes := &sqs.DeleteMessageBatchInput{QueueUrl: &r.URL, Entries: []types.DeleteMessageBatchRequestEntry{}}
			changes := &sqs.ChangeMessageVisibilityBatchInput{QueueUrl: &r.URL, Entries: []types.ChangeMessageVisibilityBatchRequestEntry{}}
			for id := range strings.FieldsSeq(ids) {
				deletes.Entries = append(deletes.Entries, types.DeleteMessageBatchRequestEntry{Id: &id, ReceiptHandle: handle})
				changes.Entries = append(changes.Entries, types.ChangeMessageVisibilityBatchRequestEntry{Id: &id, ReceiptHandle: handle})
			}
			_, changeErr = r.sdk.ChangeMessageVisibilityBatch(t.Context(), changes)
			_, deleteErr = r.sdk.DeleteMessageBatch(t.Context(), deletes)
			return deleteErr, changeErr
		}
		for ids, want := range map[string]string{
			"":                       "EmptyBatchRequest",
			"0 1 2 3 4 5 6 7 8 9 10": "TooManyEntriesInBatchRequest",
			"a b a":                  "BatchEntryIdsNotDistinct",
			"a b.c":                  "InvalidBatchEntryId",
			strings.Repeat("x", 81):  "InvalidBatchEntryId",
		} {
			deleteErr, changeErr := batch(ids)
			assert.Equal(t, "AWS.SimpleQueueService."+want, awserr.Code(deleteErr))
			assert.Equal(t, "AWS.SimpleQueueService."+want, awserr.Code(changeErr))
		}
		assert.Equal(t, sqsemu.Depth{InFlight: 1}, r.Depth())

		deleteErr, changeErr := batch("0 1 2 3 4 5 6 7 A_- " + strings.Repeat("x", 80))
		assert.NoError(t, deleteErr)
		assert.NoError(t, changeErr)
	})
}

func TestEachEntryOfABatchHasItsOwnOutcomeAndBlame(t *testing.T) {
	var unlucky string
	cfg := sqsemu.QueueConfig{EntryFault: func(action, id string) *emulator.Error {
		if action == "sqs:DeleteMessage" && id == unlucky {
			return emulator.Errorf(http.StatusInternalServerError, "InternalError", "try again")
		}
		return nil
	}}
	withQueue(t, "jobs", cfg, func(t *testing.T, r rig) {
		unlucky = r.Send("a")
		r.Send("b")
		in := &sqs.DeleteMessageBatchInput{QueueUrl: &r.URL}
		for i, m := range append(r.take(2), types.Message{ReceiptHandle: new("nonsense")}) {
			in.Entries = append(in.Entries, types.DeleteMessageBatchRequestEntry{Id: new(strconv.Itoa(i)), ReceiptHandle: m.ReceiptHandle})
		}
		out, err := r.sdk.DeleteMessageBatch(t.Context(), in)
		require.NoError(t, err)

		assert.Equal(t, []types.DeleteMessageBatchResultEntry{{Id: new("1")}}, out.Successful)
		senderFault := map[string]bool{}
		for _, f := range out.Failed {
			senderFault[*f.Id+" "+*f.Code] = f.SenderFault
		}
		assert.Equal(t, map[string]bool{"0 InternalError": false, "2 ReceiptHandleIsInvalid": true}, senderFault)
		assert.Equal(t, sqsemu.Depth{InFlight: 1, Deleted: 1}, r.Depth())
	})
}
