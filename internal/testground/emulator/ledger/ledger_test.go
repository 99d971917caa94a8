package ledger_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/emulator"
	"github.com/holdfast/holdfast/internal/testground/emulator/ledger"
	"github.com/holdfast/holdfast/internal/testground/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// shop is one machine, and a queue that dead-letters after one receive.
type shop struct {
	ledger.Ledger
	service *sqsemu.Service
	queue   *sqsemu.Queue
	machine *emulator.Process
}

func inShop(t *testing.T, test func(*testing.T, *shop)) {
	synctest.Test(t, func(t *testing.T) {
		cloud := emulator.New()
		defer cloud.Close()
		s := &shop{service: sqsemu.New(cloud)}
		s.queue = s.service.Create("jobs", sqsemu.QueueConfig{MaxReceives: 1})
		s.machine = cloud.Start("task-1", nil, func(ctx context.Context, _ *emulator.Process) error {
			<-ctx.Done()
			return nil
		})
		test(t, s)
	})
}

func TestAKillEndsARunThatIgnoresItsContext(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		job, start := s.queue.Send("job"), time.Now()
		time.AfterFunc(time.Minute, func() {
			assert.Zero(t, s.Tally(s.queue), "a run under way is neither finished nor killed")
			s.machine.Kill()
		})
		assert.Error(t, s.Work(t.Context(), s.machine, job, time.Hour))
		assert.Error(t, s.Work(t.Context(), s.machine, job, 0), "a dead machine starts nothing")

		assert.Equal(t, []ledger.Run{{Job: job, Machine: "task-1", Length: time.Hour, Start: start, End: start.Add(time.Minute)}}, s.Runs())
		assert.Equal(t, ledger.Tally{Killed: 1}, s.Tally(s.queue))
	})
}

func TestTheTallyComparesRunsWithWhatBecameOfTheirMessages(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		client := sqs.NewFromConfig(s.machine.Config())
		receive := func() *sqs.ReceiveMessageOutput {
			out, err := client.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: &s.queue.URL, MaxNumberOfMessages: 10})
			require.NoError(t, err)
			return out
		}
		twice := s.queue.Send("runs twice, and is deleted")
		s.queue.Send("never runs, and is deleted")
		s.queue.Send("never runs, and is left")
		for _, m := range receive().Messages[:2] {
			_, err := client.DeleteMessage(t.Context(), &sqs.DeleteMessageInput{QueueUrl: &s.queue.URL, ReceiptHandle: m.ReceiptHandle})
			require.NoError(t, err)
		}
		for range 2 {
			require.NoError(t, s.Work(t.Context(), s.machine, twice, time.Minute))
		}
		receive()

		assert.Equal(t, ledger.Tally{Finished: 1, Repeated: 1, Lost: 1, DeadLettered: 1}, s.Tally(s.queue))
	})
}

func TestTheTallyOfOneQueueLeavesOutTheRunsOfAnother(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		other := s.service.Create("other", sqsemu.QueueConfig{})
		require.NoError(t, s.Work(t.Context(), s.machine, other.Send("job"), time.Minute))

		assert.Zero(t, s.Tally(s.queue))
		assert.Equal(t, ledger.Tally{Finished: 1}, s.Tally(other))
	})
}
