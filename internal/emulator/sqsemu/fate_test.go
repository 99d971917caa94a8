package sqsemu_test

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

func TestRedriveWaitsForAReceiveAndCarriesTheIDAndCount(t *testing.T) {
	withQueue(t, "dead", sqsemu.QueueConfig{}, func(t *testing.T, dead rig) {
		r := dead.create("jobs", sqsemu.QueueConfig{MaxReceives: 2, DeadLetters: dead.Queue})
		id := r.SendMessage(sqsemu.Message{Body: "poison", Delay: time.Second})
		for range 2 {
			require.Len(t, r.receive(sqs.ReceiveMessageInput{WaitTimeSeconds: 20}), 1)
			pass(time.Hour)
		}
		assert.Equal(t, sqsemu.Depth{Visible: 1}, r.Depth())

		r.Send("next")
		assert.Equal(t, "next", r.take(1).bodies())
		assert.Equal(t, sqsemu.DeadLettered, r.Fate(id).State)
		moved := dead.take(1)
		require.Equal(t, "poison", moved.bodies())
		assert.Equal(t, id, *moved[0].MessageId)
		assert.Equal(t, "3", moved[0].Attributes["ApproximateReceiveCount"])
	})
}

func TestAFateRecordsWhoDidWhatAndWhen(t *testing.T) {
	var states []sqsemu.State
	withQueue(t, "jobs", sqsemu.QueueConfig{Observe: func(f sqsemu.Fate) { states = append(states, f.State) }}, func(t *testing.T, r rig) {
		start := time.Now()
		at := func(minutes time.Duration) time.Time { return start.Add(minutes * time.Minute) }
		id := r.SendMessage(sqsemu.Message{Body: "a", GroupID: "g", Delay: time.Minute})
		pass(time.Minute)
		require.NoError(t, r.cloud.Start("task-1", nil, func(ctx context.Context, p *emulator.Process) error {
			_, err := r.service.Client(p).ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: &r.URL, VisibilityTimeout: 600})
			return err
		}).Wait())
		pass(time.Minute)
		require.True(t, r.Duplicate(id))
		m := r.take(1)[0]
		require.NoError(t, r.change(m, 120))
		require.Error(t, r.change(m, 43201))
		pass(time.Minute)
		require.NoError(t, r.delete(m))
		pass(time.Hour)

		assert.False(t, r.Duplicate(id))
		assert.Equal(t, []sqsemu.Fate{{
			ID: id, Body: "a", GroupID: "g", Delay: time.Minute, State: sqsemu.Deleted, SentAt: at(0), VisibleAt: at(4), SettledAt: at(3), Duplicates: 1,
			Receives: []sqsemu.Receive{{At: at(1), Caller: "task-1"}, {At: at(2)}},
			Changes:  []sqsemu.Change{{At: at(2), Timeout: 2 * time.Minute}},
		}}, r.Fates())
	})
	assert.Equal(t, []sqsemu.State{sqsemu.Delayed, sqsemu.Visible, sqsemu.InFlight, sqsemu.Visible, sqsemu.InFlight, sqsemu.InFlight, sqsemu.Deleted}, states)
}

func TestLapseEndsOnlyTheReceiveThatItNames(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		id := r.Send("a")
		r.take(1)
		r.Lapse(id, 1)
		assert.Len(t, r.take(1), 1)
		r.Lapse(id, 1)
		assert.Empty(t, r.take(1))
	})
}

func TestAMessageOrAnyCallKeepsAQueueActive(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		pass(7 * time.Hour)
		assert.Equal(t, 7*time.Hour, time.Since(r.LastActive()))

		_, err := r.sdk.GetQueueAttributes(t.Context(), &sqs.GetQueueAttributesInput{QueueUrl: &r.URL})
		require.NoError(t, err)
		assert.Zero(t, time.Since(r.LastActive()))

		r.Send("a")
		pass(7 * time.Hour)
		assert.Zero(t, time.Since(r.LastActive()))
	})
}
