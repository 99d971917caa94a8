package worker_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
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

// terse answers a delete as a hand-written fake would.
type terse struct{ worker.Client }

func (c terse) DeleteMessageBatch(ctx context.Context, in *sqs.DeleteMessageBatchInput, _ ...func(*sqs.Options)) (*sqs.DeleteMessageBatchOutput, error) {
	_, err := c.Client.DeleteMessageBatch(ctx, in)
	return &sqs.DeleteMessageBatchOutput{}, err
}

func TestAnEmptyBatchReplyIsSuccessFromAFakeButNotFromTheWire(t *testing.T) {
	for want, setUp := range map[worker.EventKind]func(*world){
		worker.EventDeleted: func(w *world) { w.client = terse{w.client} },
		worker.EventSettleFailed: func(w *world) {
			w.intercept(func(r *http.Request, next aws.HTTPClient) (*http.Response, error) {
				if r.Header.Get("X-Amz-Target") == "AmazonSQS.DeleteMessageBatch" {
					return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}"))}, nil
				}
				return next.Do(r)
			})
		},
	} {
		scenario(t, sqsemu.QueueConfig{}, func(w *world) {
			setUp(w)
			w.send(1, "0s")
			assert.Equal(w, []worker.EventKind{worker.EventStarted, worker.EventSucceeded, want}, w.start(worker.Config{}, nil).kinds())
		})
	}
}

// Ten waves of 40 calls, each of which is answered only once all 40 are in: the stock
// pool would keep 10 connections of a wave, and dial 30 anew for the next.
func TestTheStockConnectionPoolIsReplacedAndAUsersOwnIsNot(t *testing.T) {
	const waves, width = 10, 40
	dials := func(client aws.HTTPClient) int64 {
		cloud := emulator.New()
		defer cloud.Close()
		queue := sqsemu.New(cloud).Create("jobs", sqsemu.QueueConfig{})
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
		sdk := sqs.NewFromConfig(cfg)

		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		w, err := worker.New(firstCall{sdk, func(opts []func(*sqs.Options)) {
			if ctx.Err() != nil {
				return // a stop reads the attributes again
			}
			defer stop()
			for range waves {
				var arrived, calls sync.WaitGroup
				arrived.Add(width)
				remove := cloud.Inject(func(emulator.Call) emulator.Fault { arrived.Done(); arrived.Wait(); return emulator.Fault{} })
				for range width {
					calls.Go(func() {
						_, err := sdk.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: &queue.Name}, opts...)
						assert.NoError(t, err)
					})
				}
				calls.Wait()
				remove()
			}
		}}, func(context.Context, *worker.Message) error { return nil }, worker.Config{Queue: queue.URL})
		require.NoError(t, err)
		require.NoError(t, w.Run(ctx))
		return dialled.Load()
	}

	assert.Less(t, dials(awshttp.NewBuildableClient()), int64(2*width))
	own := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost, t.DisableKeepAlives = 1, true })
	assert.GreaterOrEqual(t, dials(own), int64(waves*width))
}

// firstCall lends a test the options that a worker passes with its calls.
type firstCall struct {
	worker.Client
	with func([]func(*sqs.Options))
}

func (c firstCall) GetQueueAttributes(_ context.Context, _ *sqs.GetQueueAttributesInput, opts ...func(*sqs.Options)) (*sqs.GetQueueAttributesOutput, error) {
	c.with(opts)
	return &sqs.GetQueueAttributesOutput{}, nil
}

// ReceiveMessage opens no poll, which a stop would wait for.
func (firstCall) ReceiveMessage(context.Context, *sqs.ReceiveMessageInput, ...func(*sqs.Options)) (*sqs.ReceiveMessageOutput, error) {
	return &sqs.ReceiveMessageOutput{}, nil
}
