package worker_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

const sendCall = "sqs:SendMessage"

var (
	threeReceives = sqsemu.QueueConfig{MaxReceives: 3}
	sendDenied    = emulator.Fault{Err: emulator.Errorf(403, "AccessDenied", "denied")}
)

// stopAfter runs a worker for d, stops it, and waits until what it gave back is visible.
func (w *world) stopAfter(d time.Duration, h worker.Handler) *running {
	w.Helper()
	r := w.start(worker.Config{}, h)
	w.pass(d)
	_, err := r.stop()
	require.NoError(w, err)
	w.pass(30 * time.Second)
	return r
}

// nextMessage finishes the one message in the queue, and returns it as its handler saw it.
func (w *world) nextMessage() *worker.Message {
	w.Helper()
	var got []*worker.Message
	r := w.start(worker.Config{}, func(_ context.Context, m *worker.Message) error {
		got = append(got, m)
		return nil
	})
	w.pass(time.Second)
	_, err := r.stop()
	require.NoError(w, err)
	require.Len(w, got, 1)
	return got[0]
}

// firstError is that of the first event of a kind.
func (r *running) firstError(w *world, kind worker.EventKind) error {
	w.Helper()
	require.NotEmpty(w, r.seen(kind), "no %s event", kind)
	return r.seen(kind)[0].Err
}

func textAttribute(value string) types.MessageAttributeValue {
	return types.MessageAttributeValue{DataType: new("String"), StringValue: &value}
}

// someAttributes returns n of them, the first two being of unusual types.
func someAttributes(n int) map[string]types.MessageAttributeValue {
	attributes := map[string]types.MessageAttributeValue{
		"image": {DataType: new("Binary.png"), BinaryValue: []byte{0, 255}},
		"price": {DataType: new("Number.euro"), StringValue: new("1.5")},
	}
	for i := 2; i < n; i++ {
		attributes[fmt.Sprint("a", i)] = textAttribute("x")
	}
	return attributes
}

// vandalize changes all that can be reached through m.
func vandalize(m *worker.Message) {
	*m.Raw.Body, *m.Raw.MessageId, *m.Raw.ReceiptHandle = "changed", "changed", "changed"
	*m.Attributes["price"].StringValue, *m.Attributes["price"].DataType = "0", "String"
	clear(m.Attributes["image"].BinaryValue)
	clear(m.Attributes)
	clear(m.Raw.MessageAttributes)
	clear(m.Raw.Attributes)
	clear(m.Checkpoint)
	*m = worker.Message{}
}

func TestACopyIsOfTheMessageAsReceivedWhateverTheHandlerChanged(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 3, Delay: 15 * time.Minute}, func(w *world) {
		const trace = "Root=1-5759e988-bd862e3fe1be46a994272793"
		state, sent := bytes.Repeat([]byte{0, 0xFF, '"', '\n'}, 4<<10), time.Now()
		id := w.queue.SendMessage(sqsemu.Message{Body: "<é>", GroupID: "tenant", TraceHeader: trace, Attributes: someAttributes(9)})
		w.pass(15 * time.Minute)
		for i := range 2 {
			r := w.stopAfter(time.Second, func(ctx context.Context, m *worker.Message) error {
				vandalize(m)
				<-worker.Stopping(ctx)
				if i > 0 {
					return worker.ErrShutdown // which keeps the checkpoint that it came with
				}
				return worker.Checkpoint(ctx, state)
			})
			require.Len(w, r.seen(worker.EventCopied), 1)
			assert.Len(w, r.seen(worker.EventMoved), 1-i)
		}

		m := w.nextMessage() // and not after the queue's own delay
		assert.Equal(w, &worker.Message{
			ID: id, Body: "<é>", GroupID: "tenant", Attributes: someAttributes(9), ReceiveCount: 1,
			SentAt: time.UnixMilli(sent.UnixMilli()), Checkpoint: state, Raw: m.Raw,
		}, m)
		assert.NotEqual(w, id, *m.Raw.MessageId)
		assert.Contains(w, m.Raw.MessageAttributes, "holdfast")
		assert.Equal(w, trace, m.Raw.Attributes["AWSTraceHeader"])
		assert.Equal(w, sqsemu.Depth{Deleted: 3}, w.queue.Depth())
	})
}

func TestACopyOutwaitsThePollThatTheStopDropped(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.send(1, "render")
		r := w.start(worker.Config{Concurrency: 2}, stuckJob(100*time.Millisecond))
		w.pass(time.Second)
		require.Equal(w, 1, r.Status().Polls)
		_, err := r.stop()
		require.NoError(w, err)
		w.pass(30 * time.Second)
		assert.Equal(w, 1, w.nextMessage().ReceiveCount)
	})
}

func TestAJobWithNoCheckpointsOutlastsEightStops(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(1, "5m")
		for range 8 {
			w.stopAfter(time.Second, nil)
		}
		assert.Equal(w, 4, w.cloud.Calls()[sendCall], "a message with receives to spare needs no copy")
		r := w.start(worker.Config{}, nil)
		w.drain(time.Hour)
		assert.Len(w, r.seen(worker.EventSucceeded), 1)
		assert.Len(w, w.jobRuns(), 9)
	})
}

func TestAJobThatNeverProgressesIsDeadLetteredInTheEnd(t *testing.T) {
	for name, c := range map[string]struct {
		handle worker.Handler
		copies int
	}{"with no checkpoint": {nil, 25}, "with one checkpoint": {stuckJob(5 * time.Second), 1 + 25}} {
		t.Run(name, func(t *testing.T) {
			scenario(t, threeReceives, func(w *world) {
				w.bypassSDK()
				w.send(1, "1h")
				var r *running
				for stops := 0; r == nil || len(r.seen(worker.EventDeadLettered)) == 0; stops++ {
					require.Less(w, stops, 60)
					r = w.stopAfter(time.Second, c.handle)
				}
				assert.ErrorContains(w, r.firstError(w, worker.EventCopyFailed), "25 copies in a row")
				assert.Equal(w, c.copies, w.cloud.Calls()[sendCall])
				w.stopAfter(time.Second, c.handle)
				assert.Equal(w, sqsemu.Depth{Deleted: c.copies, DeadLettered: 1}, w.queue.Depth())
			})
		})
	}
}

func TestNoCopyIsSentOnceTheFirstSendIsOlderThanTheRetention(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 3, Retention: 10 * time.Minute}, func(w *world) {
		w.bypassSDK()
		job := &steppedJob{steps: 1000, each: 10 * time.Second}
		w.send(1, "render")
		require.Len(w, w.stopAfter(6*time.Minute, job.handle).seen(worker.EventMoved), 1)
		r := w.stopAfter(6*time.Minute, job.handle)
		assert.Empty(w, r.seen(worker.EventCopied))
		assert.ErrorContains(w, r.firstError(w, worker.EventCopyFailed), "retention of 10m")
	})
}

func TestWhenNoCopyCanBeSentTheMessageGoesBackAndAnEventSaysWhy(t *testing.T) {
	throttled := emulator.Fault{Err: emulator.Errorf(400, "RequestThrottled", "slow down")}
	for want, c := range map[string]struct {
		message sqsemu.Message
		fault   emulator.Fault
		deny    string
		sends   int
	}{
		"10 attributes already": {message: sqsemu.Message{Attributes: someAttributes(10)}},
		"no room":               {message: sqsemu.Message{Attributes: map[string]types.MessageAttributeValue{"a": textAttribute(strings.Repeat("x", 1000))}}},
		"sqs:SendMessage":       {deny: sendCall, sends: 1},
		"kms:GenerateDataKey":   {fault: emulator.Fault{Err: emulator.Errorf(400, "KMS.AccessDeniedException", "denied")}, sends: 1},
		"slow down":             {fault: throttled, sends: 3},
		"may or may not":        {fault: outage, sends: 1},
	} {
		t.Run(want, func(t *testing.T) {
			scenario(t, sqsemu.QueueConfig{MaxReceives: 3, MaxSize: 1024}, func(w *world) {
				c.message.Body = "1h"
				id := w.queue.SendMessage(c.message)
				w.cloud.Fail(c.fault, sendCall)
				if c.deny != "" {
					w.cloud.Deny(c.deny)
				}
				w.stopAfter(time.Second, nil)
				r := w.stopAfter(time.Second, nil)

				require.Equal(w, []worker.EventKind{worker.EventStarted, worker.EventInterrupted, worker.EventCopyFailed, worker.EventReleased}, r.kinds())
				assert.ErrorContains(w, r.firstError(w, worker.EventCopyFailed), want)
				assert.Equal(w, c.sends, w.cloud.Calls()[sendCall])
				assert.Equal(w, id, *w.nextMessage().Raw.MessageId)
			})
		})
	}
}

func TestWhereNoCopyIsExpectedNoneIsSentOrMissed(t *testing.T) {
	for queue, cfg := range map[string]worker.Config{"jobs.fifo": {}, "jobs": {NoCopies: true}} {
		scenarioOn(t, queue, threeReceives, func(w *world) {
			w.sendInGroups(1, 1, "1h")
			w.stopAfter(time.Second, nil)
			r := w.start(cfg, nil)
			_, err := r.stop()
			require.NoError(w, err)
			assert.Equal(w, []worker.EventKind{worker.EventStarted, worker.EventInterrupted, worker.EventReleased}, r.kinds(), queue)
			assert.Zero(w, w.cloud.Calls()[sendCall])
		})
	}
}

func TestASendThatMayHaveLandedIsNotRepeated(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		machine := &yielder{guard: newGuard()}
		w.send(1, "render")
		w.failFirst(1, sendCall, emulator.Fault{LoseReply: true})
		r := w.start(worker.Config{Protector: machine}, stuckJob(time.Second))
		machine.yield(true)
		w.pass(time.Minute)
		_, err := r.stop() // which finds the job that stayed
		require.NoError(w, err)

		assert.Equal(w, 1, w.cloud.Calls()[sendCall])
		assert.Equal(w, 2, w.queue.Depth().Unsettled(), "the original, and one duplicate")
		require.Len(w, r.seen(worker.EventCopyFailed), 2)
		assert.ErrorContains(w, r.seen(worker.EventCopyFailed)[1].Err, "an earlier copy may have been sent")
	})
}

func TestNoCopyIsSentWhileDeletesAreFailing(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(1, "quick")
		w.send(1, "render")
		w.cloud.Fail(outage, deleteCall)
		r := w.start(worker.Config{Concurrency: 2}, func(ctx context.Context, m *worker.Message) error {
			if m.Body == "quick" {
				return nil
			}
			return stuckJob(time.Second)(ctx, m)
		})
		w.pass(5 * time.Second)
		_, err := r.stop()
		require.NoError(w, err)
		assert.Zero(w, w.cloud.Calls()[sendCall])
		assert.ErrorContains(w, r.firstError(w, worker.EventCopyFailed), "deletes have failed")
	})
}

func TestNoCopyIsSentOfAMessageWhoseLeaseIsLost(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(1, "render")
		w.cloud.Fail(outage, changeCall)
		r := w.start(worker.Config{ShutdownGrace: time.Hour}, func(ctx context.Context, _ *worker.Message) error {
			assert.NoError(w, worker.Checkpoint(ctx, []byte("1")))
			<-ctx.Done()
			return worker.ErrShutdown
		})
		_, err := r.stop()
		require.NoError(w, err)
		assert.Zero(w, w.cloud.Calls()[sendCall])
		assert.ErrorIs(w, r.firstError(w, worker.EventCopyFailed), worker.ErrLeaseLost)
	})
}

func TestARefusedLastReceiveGoesBackAsACopyAndDoesNotRunUnprotected(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 1}, func(w *world) {
		w.bypassSDK()
		machine := refusingGuard()
		w.send(1, "1s")
		r := w.start(worker.Config{Protector: machine}, nil)
		w.pass(time.Hour + time.Minute)
		assert.Empty(w, w.jobRuns())
		assert.Len(w, r.seen(worker.EventCopied), 4)

		close(machine.granted)
		w.drain(time.Minute)
		assert.Len(w, w.jobRuns(), 1)
		assert.Empty(w, r.seen(worker.EventUnprotected))
	})
}

// wornClient delivers the messages with one body as if for the third time.
type wornClient struct {
	*sqsemu.Client
	body string
}

func (c wornClient) ReceiveMessage(ctx context.Context, in *sqs.ReceiveMessageInput, _ ...func(*sqs.Options)) (*sqs.ReceiveMessageOutput, error) {
	out, err := c.Client.ReceiveMessage(ctx, in)
	if err != nil {
		return nil, err
	}
	for _, m := range out.Messages {
		if *m.Body == c.body {
			m.Attributes["ApproximateReceiveCount"] = "3"
		}
	}
	return out, nil
}

func TestAPrefetchedLastReceiveGoesBackAsACopy(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.client = wornClient{w.sqs.Client(nil), "1h"}
		w.latency(20 * time.Millisecond)
		w.send(100, "1ms")
		w.send(20, "1h")
		r := w.start(worker.Config{}, nil)
		w.pass(time.Minute)

		assert.NotEmpty(w, r.seen(worker.EventCopied))
		assert.Empty(w, r.seen(worker.EventDeadLettered))
		assert.Equal(w, 1, w.queue.Depth().InFlight, "none waits behind the long job")
		assert.Equal(w, 20+100-len(r.seen(worker.EventSucceeded)), w.queue.Depth().Unsettled())
	})
}
