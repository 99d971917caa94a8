package track_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/track"
	"github.com/holdfast/holdfast/worker/workertest"
)

func TestWorkertestRunsDuplicatesOnceWithoutSpinning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q workertest.Queue
		m := workertest.Message{Body: "body", Attributes: attribute.Map{attribute.Key: attribute.String(key)}}
		ids := []string{q.SendMessage(m), q.SendMessage(m)}
		tracker := newTracker(t, new(track.Memory))
		require.NoError(t, q.Run(t.Context(), tracker.Handler(takes(time.Minute)), worker.Config{Concurrency: 2, Logger: new(testenv.Logs).Logger()}))

		job, err := tracker.Job(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, 1, job.Runs)
		for _, id := range ids {
			assert.Equal(t, workertest.Deleted, q.Fate(id).State)
		}
	})
}

func TestTwoEnvelopesOfOneJobRunOnce(t *testing.T) {
	var q workertest.Queue
	var ids []string
	for _, id := range []string{"first", "second"} {
		ids = append(ids, q.Send(`{"Type":"Notification","MessageId":"`+id+`","TopicArn":"arn:aws:sns:us-east-1:123456789012:reports",`+
			`"Timestamp":"2030-01-02T03:04:05.000Z","Message":"{\"Report\":7}","MessageAttributes":{"holdfast-key":{"Type":"String","Value":"7"}}}`))
	}
	var built []int
	build := func(_ context.Context, job struct{ Report int }) error {
		built = append(built, job.Report)
		return nil
	}
	h := adapt.SNS(newTracker(t, new(track.Memory)).Handler(adapt.JSON(build)))
	require.NoError(t, q.Run(t.Context(), h, worker.Config{Logger: new(testenv.Logs).Logger()}))
	assert.Equal(t, []int{7}, built)
	assert.Equal(t, workertest.Deleted, q.Fate(ids[1]).State)
}
