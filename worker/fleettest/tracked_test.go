package fleettest_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/fleettest"
	"github.com/holdfast/holdfast/worker/producer"
	"github.com/holdfast/holdfast/worker/track"
	"github.com/holdfast/holdfast/worker/track/dynamostore"
)

func TestATrackedJobKeepsItsProgressThroughACrash(t *testing.T) {
	t.Run("DynamoDB", func(t *testing.T) {
		crashTracked(t, fleettest.ECS, "jobs", func(cfg aws.Config) track.Store { return dynamostore.New(dynamodb.NewFromConfig(cfg), "any") })
	})
	t.Run("Memory", func(t *testing.T) {
		var shared track.Memory
		crashTracked(t, fleettest.ASG, "jobs.fifo", func(aws.Config) track.Store { return &shared })
	})
}

func crashTracked(t *testing.T, platform fleettest.Platform, queue string, store func(aws.Config) track.Store) {
	fleettest.Test(t, fleettest.Config{Queues: []string{queue}, Platform: platform, Machines: 1}, func(t *testing.T, f *fleettest.Fleet) {
		var steps atomic.Int64
		twentySteps := func(ctx context.Context, m *worker.Message) error {
			for done := m.Checkpoint; len(done) < 20; steps.Add(1) {
				if err := f.Work(ctx, m, 3*time.Second); err != nil {
					return err
				}
				done = append(done, 'x')
				if err := worker.Checkpoint(ctx, done); err != nil {
					return err
				}
			}
			return nil
		}
		newTracker := func(cfg aws.Config) *track.Tracker {
			tracker, err := track.New(store(cfg), track.Config{Name: "jobs"})
			assert.NoError(t, err)
			return tracker
		}
		f.Deploy(func(ctx context.Context, cfg aws.Config) error {
			w, err := worker.New(sqs.NewFromConfig(cfg), newTracker(cfg).Handler(twentySteps), worker.Config{Queue: queue})
			if err != nil {
				return err
			}
			return lifecycle.Run(ctx, cfg, lifecycle.Config{}, w)
		})

		jobs, err := producer.New(sqs.NewFromConfig(f.AWSConfig()), queue)
		require.NoError(t, err)
		keys, err := jobs.Send(t.Context(), producer.Job{Body: "report", GroupID: "reports"})
		require.NoError(t, err)
		time.Sleep(28 * time.Second)
		f.Crash()

		assert.Equal(t, fleettest.Report{Finished: []string{"report"}, Killed: []string{"report"}}, f.Wait())
		assert.EqualValues(t, 23, steps.Load(), "the three steps since the save at 20 s are repeated")
		job, err := newTracker(f.AWSConfig()).Job(t.Context(), keys[0])
		require.NoError(t, err)
		assert.Equal(t, track.Done, job.State)
		assert.Empty(t, job.LastError, "the crashed machine wrote nothing")
	})
}
