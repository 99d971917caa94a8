package scaling_test

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sendDelayed sends a short job that stays delayed, as a parked or deferred one does.
func (r *rig) sendDelayed(delay time.Duration) {
	_, err := sqs.NewFromConfig(r.Config()).SendMessage(r.t.Context(), &sqs.SendMessageInput{
		QueueUrl: &r.queue.URL, MessageBody: new("1s"), DelaySeconds: int32(delay.Seconds()),
	})
	require.NoError(r.t, err)
}

// receive puts one message in flight, as a worker would.
func (r *rig) receive() {
	_, err := sqs.NewFromConfig(r.Config()).ReceiveMessage(r.t.Context(), &sqs.ReceiveMessageInput{QueueUrl: &r.queue.URL})
	require.NoError(r.t, err)
}

func TestDelayedMessagesKeepOneWorkerForFiveMinutesAndStartNone(t *testing.T) {
	onBothFleets(t, setup{}, func(t *testing.T, r *rig) {
		r.SetDesired(3)
		r.sendDelayed(15 * time.Minute)
		r.runScaler()
		assert.Equal(t, 30*time.Second, r.await(time.Minute, func() bool { return r.Desired() == 1 }))
		assert.Equal(t, 270*time.Second, r.await(5*time.Minute, func() bool { return !r.awake() }))
		_, most := r.extent(9 * time.Minute)
		assert.Zero(t, most)
		r.await(3*time.Minute, r.drained)
	})
}

func TestAFleetThatSleptThroughALongDelayDoesNotWaitForTheNext(t *testing.T) {
	setup{}.run(t, func(t *testing.T, r *rig) {
		r.runScaler()
		// lingers runs the delayed job, delays it again, and returns how long the last worker stays.
		lingers := func(delay time.Duration) time.Duration {
			r.await(16*time.Minute, r.awake)
			r.await(3*time.Minute, r.drained)
			r.sendDelayed(delay)
			return r.await(6*time.Minute, func() bool { return !r.awake() })
		}
		r.sendDelayed(15 * time.Minute)
		assert.InDelta(t, 60, lingers(15*time.Minute).Seconds(), 10)
		assert.InDelta(t, 60, lingers(4*time.Minute).Seconds(), 10)
		assert.InDelta(t, 300, lingers(15*time.Minute).Seconds(), 10, "the last delay was as short as a parked job's")
	})
}

func TestTheLastWorkerGoesAMinuteAfterTheLastDelayedMessage(t *testing.T) {
	setup{}.run(t, func(t *testing.T, r *rig) {
		r.SetDesired(1)
		r.sendDelayed(2*time.Minute + time.Second) // it runs between two readings
		r.runScaler()
		r.await(3*time.Minute, r.drained)
		assert.InDelta(t, 70, r.await(2*time.Minute, func() bool { return !r.awake() }).Seconds(), 10)
	})
}

func TestShortStepsShareTheWaitForDelayedMessages(t *testing.T) {
	setup{}.run(t, func(t *testing.T, r *rig) {
		r.SetDesired(1)
		r.sendDelayed(15 * time.Minute)
		scaler, start := r.scaler(), time.Now()
		for minute := range 6 {
			ctx, cancel := context.WithTimeout(t.Context(), 150*time.Second)
			_, err := scaler.Step(ctx)
			cancel()
			require.NoError(t, err)
			assert.Equal(t, time.Duration(minute)*time.Minute, time.Since(start), "a step that cannot see it through returns at once")
			assert.Equal(t, minute < 5, r.awake())
			time.Sleep(time.Minute)
		}
		assert.NotContains(t, r.logs.String(), "WARN")
	})
}

func TestAStepWithTimeSeesTheWaitForDelayedMessagesThrough(t *testing.T) {
	setup{}.run(t, func(t *testing.T, r *rig) {
		r.SetDesired(1)
		r.sendDelayed(15 * time.Minute)
		start := time.Now()
		d, err := r.scaler().Step(t.Context())
		require.NoError(t, err)
		assert.Equal(t, [2]int{1, 0}, [2]int{d.Delayed, d.Desired})
		assert.Equal(t, 5*time.Minute, time.Since(start))
	})
}
