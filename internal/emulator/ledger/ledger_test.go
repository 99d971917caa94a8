package ledger_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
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

func TestOnlyAJobThatCarriesOnFromItsMoveRepeatsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		from, redone time.Duration
		want         ledger.Tally
	}{
		"from its checkpoint": {from: 4 * time.Minute, want: ledger.Tally{Finished: 1, Moved: 1}},
		"from an older one":   {from: time.Minute, redone: 3 * time.Minute, want: ledger.Tally{Finished: 1, Moved: 1, Repeated: 1}},
		"from further on":     {from: 5 * time.Minute, want: ledger.Tally{Finished: 1, Moved: 1, Lost: 1}},
	} {
		inShop(t, func(t *testing.T, s *shop) {
			job, start := s.queue.Send("job"), time.Now()
			steps := ledger.Checkpoints{Every: 2 * time.Minute, Save: func(progress time.Duration) error {
				if progress == 4*time.Minute {
					return assert.AnError
				}
				return nil
			}}
			assert.ErrorIs(t, s.Resume(t.Context(), s.machine, job, 9*time.Minute, steps), assert.AnError)
			steps.From = c.from
			assert.NoError(t, s.Resume(t.Context(), s.machine, job, 9*time.Minute, steps))

			assert.Equal(t, 13*time.Minute-c.from, time.Since(start), name)
			assert.Equal(t, c.want, s.Tally(s.queue), name)
			assert.Equal(t, c.redone, ledger.Redone(s.Runs()), name)
		})
	}
}

func TestAJobIsNotLostWhileACopyOfItIsQueued(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		client := sqs.NewFromConfig(s.machine.Config())
		s.queue.Send("job")
		s.queue.Send("job")
		for _, lost := range []int{0, 1} {
			out, err := client.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: &s.queue.URL})
			require.NoError(t, err)
			_, err = client.DeleteMessage(t.Context(), &sqs.DeleteMessageInput{QueueUrl: &s.queue.URL, ReceiptHandle: out.Messages[0].ReceiptHandle})
			require.NoError(t, err)
			assert.Equal(t, ledger.Tally{Lost: lost}, s.TallyBy(s.queue, func(f sqsemu.Fate) string { return f.Body }))
		}
	})
}
