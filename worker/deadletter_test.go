package worker_test

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

var errUnreadable = errors.New("unreadable")

// addDeadLetterQueue gives the queue one, with a maxReceiveCount of 3.
func (w *world) addDeadLetterQueue() *sqsemu.Queue {
	dead := w.sqs.Create("dead-"+w.queue.Name, sqsemu.QueueConfig{})
	w.queue.SetRedrive(3, dead)
	return dead
}

func TestDeadLetterSendsTheMessageAsReceivedWithItsReason(t *testing.T) {
	for _, queue := range []string{"jobs", "jobs.fifo"} {
		scenarioOn(t, queue, sqsemu.QueueConfig{}, func(w *world) {
			dead := w.addDeadLetterQueue()
			for range 2 { // alike, and yet no duplicates
				w.queue.SendMessage(sqsemu.Message{Body: "render", GroupID: "g", TraceHeader: "Root=1", Attributes: someAttributes(9)})
			}
			r := w.start(worker.Config{}, func(_ context.Context, m *worker.Message) error {
				vandalize(m)
				return worker.DeadLetter(errUnreadable)
			})
			w.pass(time.Second)

			want := someAttributes(9)
			want["holdfast-reason"] = textAttribute("unreadable")
			require.Len(w, dead.Fates(), 2)
			got := dead.Fates()[0]
			assert.Equal(w, want, got.Attributes)
			assert.Equal(w, []string{"render", "g", "Root=1"}, []string{got.Body, got.GroupID, got.TraceHeader})
			assert.Equal(w, sqsemu.Depth{Deleted: 2}, w.queue.Depth())
			assert.ErrorIs(w, r.firstError(w, worker.EventDeadLettered), errUnreadable)
			assert.Empty(w, r.seen(worker.EventDeleted))
		})
	}
}

func TestTheReasonTakesThePlaceOfACopysAttribute(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		dead := w.addDeadLetterQueue()
		w.queue.SendMessage(sqsemu.Message{Body: "render", Attributes: someAttributes(9)})
		require.Len(w, w.stopAfter(time.Second, stuckJob(time.Second)).seen(worker.EventMoved), 1)
		w.stopAfter(time.Second, func(context.Context, *worker.Message) error { return worker.DeadLetter(errUnreadable) })
		require.Len(w, dead.Fates(), 1)
		assert.Contains(w, dead.Fates()[0].Attributes, "holdfast-reason")
		assert.NotContains(w, dead.Fates()[0].Attributes, "holdfast")
	})
}

func TestWhatBecomesOfDeadLetterErrors(t *testing.T) {
	because := func(text string) error { return worker.DeadLetter(errors.New(text)) }
	const retried = ""
	for name, c := range map[string]struct {
		err    error
		reason string
	}{
		"nil":                  {worker.DeadLetter(nil), "no reason was given"},
		"empty":                {because(""), "no reason was given"},
		"forbidden characters": {because("a\x00\xff\uFFFE\n😀"), "a\uFFFD\uFFFD\uFFFD\n😀"},
		"long":                 {because(strings.Repeat("x", 5000)), strings.Repeat("x", 1024)},
		"cut in a character":   {because("x" + strings.Repeat("😀", 300)), "x" + strings.Repeat("😀", 255)},
		"wrapped":              {fmt.Errorf("order 7: %w", because("bad")), "order 7: dead-letter: bad"},
		"joined to another":    {errors.Join(because("a"), because("b")), "dead-letter: a\ndead-letter: b"},
		"joined to a Discard":  {errors.Join(worker.Discard(nil), because("b")), "discard\ndead-letter: b"},
		"joined to an error":   {errors.Join(because("a"), errUnreadable), retried},
		"joined to RetryAfter": {errors.Join(because("a"), worker.RetryAfter(time.Minute, nil)), retried},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, sqsemu.QueueConfig{}, func(w *world) {
				w.bypassSDK()
				dead := w.addDeadLetterQueue()
				w.send(1, "render")
				w.start(worker.Config{}, func(context.Context, *worker.Message) error { return c.err })
				w.pass(time.Second)
				if c.reason == retried {
					assert.Empty(w, dead.Fates())
					assert.Equal(w, 1, w.queue.Depth().Unsettled())
					return
				}
				require.Len(w, dead.Fates(), 1)
				assert.Equal(w, c.reason, *dead.Fates()[0].Attributes["holdfast-reason"].StringValue)
			})
		})
	}
}

func TestADeadLetterThatCannotBeSentIsAnOrdinaryFailure(t *testing.T) {
	for want, setUp := range map[string]func(*world, *worker.Config, *sqsemu.Message){
		"copies are turned off": func(_ *world, cfg *worker.Config, _ *sqsemu.Message) { cfg.NoCopies = true },
		"no redrive policy":     func(w *world, _ *worker.Config, _ *sqsemu.Message) { w.queue.SetRedrive(0, nil) },
		"sqs:SendMessage":       func(w *world, _ *worker.Config, _ *sqsemu.Message) { w.cloud.Deny(sendCall) },
		"10 attributes already": func(_ *world, _ *worker.Config, m *sqsemu.Message) { m.Attributes = someAttributes(10) },
	} {
		scenario(t, sqsemu.QueueConfig{}, func(w *world) {
			w.addDeadLetterQueue()
			cfg := worker.Config{Backoff: func(*worker.Message, error) time.Duration { return time.Hour }}
			m := sqsemu.Message{Body: "render"}
			setUp(w, &cfg, &m)
			w.queue.SendMessage(m)
			r := w.start(cfg, func(context.Context, *worker.Message) error { return worker.DeadLetter(errUnreadable) })
			w.pass(time.Second)

			require.Equal(w, []worker.EventKind{worker.EventStarted, worker.EventFailed, worker.EventCopyFailed, worker.EventReleased}, r.kinds(), want)
			assert.ErrorContains(w, r.firstError(w, worker.EventCopyFailed), want)
			assert.Equal(w, time.Hour, r.seen(worker.EventReleased)[0].Duration)
		})
	}
}

func TestAPanicIsAPanicErrorAndNeverADecision(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		dead, value := w.addDeadLetterQueue(), worker.DeadLetter(errUnreadable)
		w.send(1, "render")
		r := w.start(worker.Config{}, func(context.Context, *worker.Message) error { panic(value) })
		w.pass(time.Second)

		p, ok := errors.AsType[*worker.PanicError](r.firstError(w, worker.EventFailed))
		require.True(w, ok)
		assert.Same(w, value, p.Value)
		assert.Contains(w, string(p.Stack), "deadletter_test.go")
		assert.Empty(w, dead.Fates())
	})
}

func TestADeadLetterNamesItsJobAndResumesAfterARedrive(t *testing.T) {
	eachPolicy(t, "jobs", func(w *world, dead *sqsemu.Queue) {
		id := w.send(1, "render")
		w.stopAfter(time.Second, func(ctx context.Context, _ *worker.Message) error {
			assert.NoError(w, worker.Checkpoint(ctx, []byte("half")))
			return worker.DeadLetter(errUnreadable)
		})
		require.Len(w, dead.Fates(), 1)
		w.redrive(dead.Fates()[0])
		w.stopAfter(time.Second, checkpointAgain)

		m := w.nextMessage()
		assert.Equal(w, []string{id, "half"}, []string{m.ID, string(m.Checkpoint)})
		assert.NotContains(w, m.Raw.MessageAttributes, "holdfast-reason", "a copy drops the old reason")
	})
}

func checkpointAgain(ctx context.Context, m *worker.Message) error {
	<-worker.Stopping(ctx)
	return worker.Checkpoint(ctx, m.Checkpoint)
}

func TestAnIdleWorkerFindsANewDeadLetterQueue(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.bypassSDK()
		w.latency(20 * time.Millisecond)
		w.start(worker.Config{}, func(context.Context, *worker.Message) error { return worker.DeadLetter(errUnreadable) })
		w.pass(time.Hour)
		dead := w.addDeadLetterQueue()
		w.send(1, "render")
		w.pass(time.Second)
		assert.Len(w, dead.Fates(), 1)
	})
}

// urlsWithIDs is a service whose URLs have the form FOLDER/QUEUE-ID/NAME, and which goes by the id alone.
type urlsWithIDs struct {
	*sqsemu.Client
	queues *sqsemu.Service
}

func urlWithID(name string) string { return testenv.Nowhere + "/folder/id-" + name + "/" + name }

//nolint:revive // the SDK's name
func (urlsWithIDs) GetQueueUrl(_ context.Context, in *sqs.GetQueueUrlInput, _ ...func(*sqs.Options)) (*sqs.GetQueueUrlOutput, error) {
	return &sqs.GetQueueUrlOutput{QueueUrl: new(urlWithID(*in.QueueName))}, nil
}

func (c urlsWithIDs) SendMessage(ctx context.Context, in *sqs.SendMessageInput, _ ...func(*sqs.Options)) (*sqs.SendMessageOutput, error) {
	in.QueueUrl = &c.queues.Queue(strings.TrimPrefix(path.Base(path.Dir(*in.QueueUrl)), "id-")).URL
	return c.Client.SendMessage(ctx, in)
}

func TestDeadLetterAsksForItsQueuesURL(t *testing.T) {
	for name, setUp := range map[string]func(*world) (queue string){
		"URLs with ids": func(w *world) string {
			w.client = urlsWithIDs{w.sqs.Client(nil), w.sqs}
			return "jobs"
		},
		"AWS's URLs, and asking is denied": func(w *world) string {
			w.cloud.Deny("sqs:GetQueueUrl")
			return w.queue.URL
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachPolicy(t, "jobs", func(w *world, dead *sqsemu.Queue) {
				w.latency(10 * time.Millisecond)
				w.send(1, "render")
				w.start(worker.Config{Queue: setUp(w)}, func(context.Context, *worker.Message) error { return worker.DeadLetter(errUnreadable) })
				w.pass(time.Second)
				assert.Len(w, dead.Fates(), 1)
				assert.Equal(w, sqsemu.Depth{Deleted: 1}, w.queue.Depth())
			})
		})
	}
}
