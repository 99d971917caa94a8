package sqsemu_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

func TestAFIFOReplyPacksOneGroupBeforeTheNext(t *testing.T) {
	withQueue(t, "jobs.fifo", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		r.sendGrouped("a1 b1 a2 c1 b2 a3")
		assert.Equal(t, "a1 a2 a3 b1", r.take(4).bodies())
		assert.Equal(t, "c1", r.take(10).bodies())
	})
}

func TestAGroupOnAStandardQueueLocksNothing(t *testing.T) {
	withQueue(t, "jobs", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		r.sendGrouped("a1 a2")
		assert.Equal(t, "a", r.take(1)[0].Attributes["MessageGroupId"])
		assert.Equal(t, "a2", r.take(1).bodies())
	})
}

func TestReleasingTheFirstOfAGroupFreesItWhileTheSecondIsHeld(t *testing.T) {
	withQueue(t, "jobs.fifo", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		r.sendGrouped("a1 a2 a3")
		require.NoError(t, r.change(r.take(2)[0], 0))
		assert.Equal(t, "a1", r.take(10).bodies())
	})
}

func TestExtendingOneOfAGroupHidesOnlyThoseBehindIt(t *testing.T) {
	withQueue(t, "jobs.fifo", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		r.sendGrouped("a1 a2 a3")
		require.NoError(t, r.change(r.take(3)[1], 600))
		pass(time.Minute)

		first := r.take(10)
		require.Equal(t, "a1", first.bodies())
		require.NoError(t, r.delete(first[0]))
		assert.Empty(t, r.take(10))
		pass(9 * time.Minute)
		assert.Equal(t, "a2 a3", r.take(10).bodies())
	})
}

func TestADeleteAnswersThePollThatWaitsForItsGroup(t *testing.T) {
	withQueue(t, "jobs.fifo", sqsemu.QueueConfig{}, func(t *testing.T, r rig) {
		r.sendGrouped("a1 a2")
		first, start := r.take(1)[0], time.Now()
		deleted := make(chan error, 1)
		time.AfterFunc(time.Second, func() { deleted <- r.delete(first) })

		assert.Equal(t, "a2", r.receive(sqs.ReceiveMessageInput{WaitTimeSeconds: 20}).bodies())
		assert.Equal(t, time.Second, time.Since(start))
		assert.NoError(t, <-deleted)
	})
}

func TestALapsedFIFOHandleHasExpiredWhateverComesNext(t *testing.T) {
	withQueue(t, "jobs.fifo", sqsemu.QueueConfig{MaxReceives: 2, HonorStaleHandles: true}, func(t *testing.T, r rig) {
		r.sendGrouped("a1")
		held := r.take(1)
		assertExpired := func(want sqsemu.State) {
			require.Equal(t, want, r.Fates()[0].State)
			for _, err := range []error{r.change(held[0], 30), r.delete(held[0])} {
				assert.Equal(t, "InvalidParameterValue", awserr.Code(err), want)
				assert.ErrorContains(t, err, "The receipt handle has expired", want)
			}
		}
		pass(time.Minute)
		assertExpired(sqsemu.Visible)

		again := r.take(1)
		assertExpired(sqsemu.InFlight)

		held = again
		pass(time.Minute)
		r.take(1)
		assertExpired(sqsemu.DeadLettered)
	})
}

func TestADeadLetterNoLongerBlocksItsGroup(t *testing.T) {
	withQueue(t, "jobs.fifo", sqsemu.QueueConfig{MaxReceives: 1}, func(t *testing.T, r rig) {
		r.sendGrouped("a1 a2")
		require.NoError(t, r.change(r.take(1)[0], 0))
		assert.Equal(t, "a2", r.take(1).bodies())
	})
}
