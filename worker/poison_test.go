package worker_test

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

var fiveReceives = sqsemu.QueueConfig{MaxReceives: 5}

// receiveAndDie spends a receive of the next message, as a process that crashes would.
func (w *world) receiveAndDie(hiddenSeconds int32) {
	_, err := w.client.ReceiveMessage(w.Context(), &sqs.ReceiveMessageInput{QueueUrl: &w.queue.URL, VisibilityTimeout: hiddenSeconds})
	require.NoError(w, err)
}

// poisonShape is a backlog with one message that kills the process, which is then started again.
type poisonShape struct {
	slots int
	job   time.Duration // the longest
}

// neighboursLost returns how many other messages were dead-lettered. The seed picks the jobs, the
// poison's place, when it kills and how long a restart takes. The worker's own jitter is not seeded.
func (s poisonShape) neighboursLost(t *testing.T, seed uint64) (lost int) {
	t.Helper()
	scenario(t, fiveReceives, func(w *world) {
		w.latency(10 * time.Millisecond)
		random := rand.New(rand.NewPCG(seed, 0))
		between := func(low, high time.Duration) time.Duration {
			return low + time.Duration(random.Int64N(int64(high-low)))
		}
		sendJobs := func(n int) {
			for range n {
				w.send(1, between(s.job/5, s.job).String())
			}
		}
		sendJobs(random.IntN(s.slots + 1))
		poison := w.send(1, "poison")
		sendJobs(2*s.slots + 5)
		killsAfter, restart := between(0, s.job)*time.Duration(seed%2), between(time.Second, 30*time.Second)

		for w.queue.Depth().Unsettled() > 0 {
			require.Less(w, w.now(), 24*time.Hour)
			process := w.cloud.Start("worker", nil, func(ctx context.Context, p *emulator.Process) error {
				wk, err := worker.New(w.sqs.Client(p), func(ctx context.Context, m *worker.Message) error {
					if m.ID != poison {
						return w.job(ctx, m)
					}
					time.Sleep(killsAfter)
					p.Kill()
					return nil
				}, worker.Config{Queue: w.queue.URL, Concurrency: s.slots, Logger: slog.New(slog.DiscardHandler)})
				if err != nil {
					return err
				}
				return wk.Run(ctx)
			})
			for alive := true; alive && w.queue.Depth().Unsettled() > 0; {
				select {
				case <-process.Dead():
					alive = false
					time.Sleep(restart)
				case <-time.After(time.Minute):
				}
			}
		}
		require.Equal(w, sqsemu.DeadLettered, w.queue.Fate(poison).State)
		lost = w.queue.Depth().DeadLettered - 1
	})
	return lost
}

func TestAMessageThatKillsTheProcessIsDeadLetteredAlone(t *testing.T) {
	alone := 0
	for seed := range uint64(4) {
		if (poisonShape{slots: 6, job: 5 * time.Second}).neighboursLost(t, seed) == 0 {
			alone++
		}
	}
	assert.GreaterOrEqual(t, alone, 3, "leases are random, so a rare run loses a neighbour")
}

func TestSuspectsThatWaitedForOneToRunAloneDoNotStartTogether(t *testing.T) {
	scenario(t, fiveReceives, func(w *world) {
		w.bypassSDK()
		w.send(3, "1m")
		for _, hidden := range [][]int32{{1, 1, 1}, {1, 1, 1}, {1, 20, 20}} { // processes die with all three
			for _, seconds := range hidden {
				w.receiveAndDie(seconds)
			}
			w.pass(time.Second)
		}
		w.start(worker.Config{Concurrency: 3}, nil)
		w.drain(4 * time.Minute)
		for i, run := range w.jobRuns() {
			assert.Equal(w, 3*time.Second+time.Duration(i)*time.Minute, run.start)
		}
	})
}

func TestPoisonFigures(t *testing.T) {
	testenv.Slow(t)
	for _, c := range []struct {
		poisonShape
		seeds, atLeast int
	}{
		{poisonShape{1, 5 * time.Second}, 100, 99},
		{poisonShape{6, 5 * time.Second}, 100, 99},
		{poisonShape{6, 20 * time.Millisecond}, 100, 99},
		{poisonShape{50, 5 * time.Second}, 100, 95},
		{poisonShape{6, 5 * time.Minute}, 100, 95},
		{poisonShape{50, 5 * time.Minute}, 100, 95},
		{poisonShape{6, time.Hour}, 100, 0},
	} {
		alone, lost, most := 0, 0, 0
		for seed := range c.seeds {
			n := c.neighboursLost(t, uint64(seed))
			if lost, most = lost+n, max(most, n); n == 0 {
				alone++
			}
		}
		t.Logf("%d slots, jobs of up to %v: alone in %d seeds of %d; %d neighbours lost, at most %d at once", c.slots, c.job, alone, c.seeds, lost, most)
		assert.GreaterOrEqual(t, alone, c.atLeast)
	}
}

func TestAMessageThatRunsAloneHasNoNeighbourFromAnotherQueue(t *testing.T) {
	scenario(t, fiveReceives, func(w *world) {
		w.bypassSDK()
		w.send(1, "1m")
		for range 3 {
			w.receiveAndDie(1)
			w.pass(time.Second)
		}
		slots, other := worker.NewSlots(10), w.sqs.Create("other", fiveReceives)
		w.start(worker.Config{Slots: slots}, nil)
		w.start(worker.Config{Slots: slots, Queue: other.URL}, nil)
		other.Send("1s")
		w.pass(2 * time.Minute)

		runs := w.jobRuns()
		require.Len(w, runs, 2)
		assert.GreaterOrEqual(w, runs[1].start, runs[0].end)
	})
}
