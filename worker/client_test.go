package worker_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// endlessQueue hands out as many messages as are left, and remembers none.
type endlessQueue struct {
	worker.Client
	left atomic.Int64
}

func (q *endlessQueue) GetQueueAttributes(context.Context, *sqs.GetQueueAttributesInput, ...func(*sqs.Options)) (*sqs.GetQueueAttributesOutput, error) {
	return &sqs.GetQueueAttributesOutput{}, nil
}

func (q *endlessQueue) ReceiveMessage(_ context.Context, in *sqs.ReceiveMessageInput, _ ...func(*sqs.Options)) (*sqs.ReceiveMessageOutput, error) {
	out := &sqs.ReceiveMessageOutput{}
	for len(out.Messages) < int(in.MaxNumberOfMessages) && q.left.Add(-1) >= 0 {
		out.Messages = append(out.Messages, types.Message{MessageId: aws.String("id"), ReceiptHandle: aws.String("handle")})
	}
	return out, nil
}

func (q *endlessQueue) DeleteMessageBatch(_ context.Context, in *sqs.DeleteMessageBatchInput, _ ...func(*sqs.Options)) (*sqs.DeleteMessageBatchOutput, error) {
	out := &sqs.DeleteMessageBatchOutput{}
	for _, e := range in.Entries {
		out.Successful = append(out.Successful, types.DeleteMessageBatchResultEntry{Id: e.Id})
	}
	return out, nil
}

// httpClient adapts a function to [aws.HTTPClient].
type httpClient func(*http.Request) (*http.Response, error)

func (f httpClient) Do(r *http.Request) (*http.Response, error) { return f(r) }

// intercept passes the SDK's requests through f.
func (w *world) intercept(f func(r *http.Request, next aws.HTTPClient) (*http.Response, error)) {
	cfg := w.cloud.Config()
	next := cfg.HTTPClient
	cfg.HTTPClient = httpClient(func(r *http.Request) (*http.Response, error) { return f(r, next) })
	w.client = sqs.NewFromConfig(cfg)
}

func TestAQueueInAnotherRegionIsCalledThere(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.intercept(func(r *http.Request, next aws.HTTPClient) (*http.Response, error) {
			assert.Contains(w, r.Header.Get("Authorization"), "/eu-west-1/sqs/")
			return next.Do(r)
		})
		w.send(1, "1s")
		w.start(worker.Config{Queue: "arn:aws:sqs:eu-west-1:" + emulator.Account + ":jobs"}, nil)
		w.drain(time.Minute)
	})
}

func TestTheStockConnectionPoolIsReplacedAndAUsersOwnIsNot(t *testing.T) {
	own := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.MaxIdleConnsPerHost, t.DisableKeepAlives = 1, true
	})
	connections := func(client aws.HTTPClient) (opened, calls int) {
		const jobs = 400
		cloud := emulator.New()
		defer cloud.Close()
		queue := sqsemu.New(cloud).Create("jobs.fifo", sqsemu.QueueConfig{})
		for i := range jobs {
			queue.SendMessage(sqsemu.Message{Body: "x", GroupID: string(rune('a' + i))})
		}
		var dialled atomic.Int64
		server := httptest.NewUnstartedServer(cloud)
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				dialled.Add(1)
			}
		}
		server.Start()
		defer server.Close()

		cfg := cloud.Config()
		cfg.HTTPClient, cfg.BaseEndpoint = client, &server.URL
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		wave := newBarrier(40) // each wave opens far more than the stock 10 connections at once
		var deleted int
		w, err := worker.New(sqs.NewFromConfig(cfg), func(context.Context, *worker.Message) error { wave(); return nil },
			worker.Config{Queue: queue.URL, Concurrency: 40, OnEvent: func(e worker.Event) {
				if e.Kind == worker.EventDeleted {
					if deleted++; deleted == jobs {
						cancel()
					}
				}
			}})
		require.NoError(t, err)
		cloud.Fail(emulator.Fault{Delay: 20 * time.Millisecond}, deleteCall)
		require.NoError(t, w.Run(ctx))
		require.Equal(t, jobs, queue.Depth().Deleted)
		return int(dialled.Load()), cloud.Calls()[receiveCall] + cloud.Calls()[deleteCall]
	}

	opened, _ := connections(awshttp.NewBuildableClient())
	assert.LessOrEqual(t, opened, 130, "one for each poll and delete that can be in flight")
	opened, calls := connections(own)
	assert.GreaterOrEqual(t, opened, calls)
}

// newBarrier returns a function that blocks until n calls of it are waiting, again and again.
func newBarrier(n int) func() {
	gates := make(chan chan struct{}, 1)
	gates <- make(chan struct{})
	waiting := 0
	return func() {
		gate := <-gates
		if waiting++; waiting < n {
			gates <- gate
			<-gate
			return
		}
		waiting = 0
		close(gate)
		gates <- make(chan struct{})
	}
}
