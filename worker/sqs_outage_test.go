package worker_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// stalledBody is the half of a reply that never comes.
type stalledBody struct{ ctx context.Context }

func (b stalledBody) Read([]byte) (int, error) {
	<-b.ctx.Done()
	return 0, b.ctx.Err()
}

func TestAHungCallIsDroppedReportedAndMadeAgain(t *testing.T) {
	hangs := map[string]func(w *world, action string){
		"no answer": func(w *world, action string) { w.failFirst(1, action, emulator.Fault{Delay: emulator.Forever}) },
		"half a body": func(w *world, action string) {
			var stalled atomic.Bool
			w.intercept(func(r *http.Request, next aws.HTTPClient) (*http.Response, error) {
				reply, err := next.Do(r)
				if err == nil && r.Header.Get("X-Amz-Target") == "AmazonSQS."+action[len("sqs:"):] && !stalled.Swap(true) {
					reply.Body = io.NopCloser(io.MultiReader(io.LimitReader(reply.Body, reply.ContentLength/2), stalledBody{r.Context()}))
				}
				return reply, err
			})
		},
	}
	for name, hang := range hangs {
		for action, want := range map[string]struct {
			kind worker.EventKind
			at   time.Duration
		}{
			receiveCall: {worker.EventPollFailed, (20 + 20) * time.Second},
			changeCall:  {worker.EventRenewFailed, (24 + 20) * time.Second},
			deleteCall:  {worker.EventSettleFailed, (120 + 20) * time.Second},
		} {
			t.Run(name+" to "+action, func(t *testing.T) {
				scenario(t, sqsemu.QueueConfig{}, func(w *world) {
					hang(w, action)
					w.send(1, "2m")
					r := w.start(worker.Config{}, nil)

					w.pass(5 * time.Minute)

					events := r.seen(want.kind)
					require.Len(w, events, 1)
					assert.Equal(w, want.at, events[0].Time.Sub(w.began))
					assert.Len(w, w.jobRuns(), 1)
					assert.Len(w, r.seen(worker.EventDeleted), 1)
				})
			})
		}
	}
}

func TestAnOutageCostsFewRequestsAndLinesAndEndsUnaided(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		r := w.start(worker.Config{Concurrency: 50}, nil)
		w.pass(19 * time.Second)

		end := w.cloud.Fail(outage)
		w.pass(10 * time.Second)
		assert.NoError(w, r.Health())
		w.pass(time.Second)
		assert.ErrorContains(w, r.Health(), "polls have failed for 10s")
		w.pass(2 * time.Minute)
		end()
		end = w.cloud.Fail(emulator.Fault{Err: sqsemu.ErrNoQueue})
		w.pass(time.Minute)
		assert.ErrorContains(w, r.Health(), `queue "jobs" does not exist`)
		end()

		assert.LessOrEqual(w, w.cloud.Calls()[receiveCall], 20)
		assert.LessOrEqual(w, strings.Count(r.logs.String(), "\n"), 7)
		w.send(1, "0s")
		w.drain(31 * time.Second)
		assert.NoError(w, r.Health())
	})
}

func TestFailingPollsLeaveRenewalsTheirRetries(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.send(1, "40m")
		w.start(worker.Config{Concurrency: 2}, nil)
		w.cloud.Fail(outage, receiveCall)
		w.pass(30 * time.Minute) // long enough to empty the SDK's retry quota
		w.failFirst(5, changeCall, outage)

		w.drain(11 * time.Minute)

		assert.Equal(w, []jobRun{{body: "40m", end: 40 * time.Minute}}, w.jobRuns())
	})
}

func TestJobsThatFinishInAnOutageAreDeletedAfterItInFewCalls(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.latency(10 * time.Millisecond)
		w.send(20, "1s")
		w.start(worker.Config{Concurrency: 20}, nil)
		w.pass(500 * time.Millisecond)
		end := w.cloud.Fail(outage)
		w.pass(30 * time.Second)
		end()

		w.drain(11 * time.Second)

		assert.Len(w, w.jobRuns(), 20)
		assert.LessOrEqual(w, w.cloud.Calls()[deleteCall], 24)
	})
}

func TestRotatedCredentialsArePickedUpMidJob(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		// Each kind of call is refused once with the old key, and then finds the new one.
		var refused sync.Map
		var key atomic.Value
		key.Store("old")
		cfg := w.cloud.Config()
		cfg.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: key.Swap("old").(string), SecretAccessKey: "test"}, nil
		})
		w.client = sqs.NewFromConfig(cfg)
		w.send(1, "2m")
		r := w.start(worker.Config{Concurrency: 2}, nil)
		w.cloud.Inject(func(c emulator.Call) emulator.Fault {
			if _, again := refused.LoadOrStore(c.Action, true); again || c.AccessKey != "old" {
				return emulator.Fault{}
			}
			key.Store("new")
			return emulator.Fault{Err: emulator.Errorf(403, "ExpiredToken", "The security token is expired")}
		})

		w.drain(3 * time.Minute)

		assert.Equal(w, []jobRun{{body: "2m", end: 2 * time.Minute}}, w.jobRuns())
		for _, kind := range []worker.EventKind{worker.EventPollFailed, worker.EventRenewFailed, worker.EventSettleFailed} {
			assert.Len(w, r.seen(kind), 1, kind)
		}
		assert.NoError(w, r.Health())

		w.cloud.Deny(receiveCall)
		w.pass(time.Minute)
		assert.ErrorContains(w, r.Health(), "allow sqs:ReceiveMessage")
	})
}
