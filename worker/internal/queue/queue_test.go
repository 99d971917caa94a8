package queue_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/internal/queue"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const readCall = "sqs:GetQueueAttributes"

// open returns a queue with a dead-letter queue, and three messages.
func open(ctx context.Context) (*emulator.Cloud, *queue.Queue) {
	cloud := emulator.New()
	service := sqsemu.New(cloud)
	jobs := service.Create("jobs", sqsemu.QueueConfig{MaxReceives: 5, DeadLetters: service.Create("dead", sqsemu.QueueConfig{})})
	for range 3 {
		jobs.Send("job")
	}
	client := service.Client(nil)
	q := queue.New(ctx, client, client, queueref.Ref{Name: "jobs", Region: "us-east-1"}, slog.New(slog.DiscardHandler))
	if err := q.Find(ctx); err != nil {
		panic(err)
	}
	return cloud, q
}

func TestAttributesAreReadOnlyWhenTheyAreOldAndNotSoonAfterADenial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud, q := open(t.Context())
		defer cloud.Close()
		refresh := func(after time.Duration) int {
			time.Sleep(after)
			<-q.Refresh(time.Minute)
			return cloud.Calls()[readCall]
		}
		assert.Equal(t, []int{1, 1, 2}, []int{refresh(0), refresh(59 * time.Second), refresh(time.Second)})
		cloud.Deny(readCall)
		assert.Equal(t, []int{3, 3, 4}, []int{refresh(time.Minute), refresh(time.Minute), refresh(queue.MaxAge)})
		assert.Equal(t, 5, q.Attributes().MaxReceives, "the last that were read stand")
	})
}

func TestTheARNIsTheSameWhetherItIsReadOrPutTogether(t *testing.T) {
	cloud, q := open(t.Context())
	defer cloud.Close()
	guessed := q.ARN()
	require.NoError(t, q.Read(t.Context()))
	assert.Equal(t, q.Attributes().ARN, guessed)
	assert.True(t, q.Is(guessed))
	assert.False(t, q.Is(strings.Replace(guessed, "jobs", "dead", 1)))
}

func TestTheDeadLetterQueueIsFoundEvenWhereAskingIsDenied(t *testing.T) {
	var urls []string
	for _, denied := range []string{"sqs:PurgeQueue", "sqs:GetQueueUrl"} {
		cloud, q := open(t.Context())
		defer cloud.Close()
		require.NoError(t, q.Read(t.Context()))
		cloud.Deny(denied)
		url, err := q.DeadLetterURL(t.Context())
		require.NoError(t, err)
		assert.NotEqual(t, q.URL, url)
		urls = append(urls, url)
	}
	assert.Equal(t, urls[0], urls[1])
}

func ExampleQueue_Delete() {
	ctx := context.Background()
	cloud, q := open(ctx)
	defer cloud.Close()
	messages, _ := q.Receive(ctx, 1, time.Second, time.Minute)
	batch := []*queue.Entry{{Receipt: queue.Receipt{Handle: *messages[0].ReceiptHandle}}, {Receipt: queue.Receipt{Handle: "garbled"}}}
	fmt.Println(q.Delete(ctx, batch), batch[0].Err, batch[1].Err != nil)
	// Output: <nil> <nil> true
}
