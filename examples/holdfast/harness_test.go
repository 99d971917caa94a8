package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/dynamoemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// world is an account with a queue, its dead-letter queue and a tracker's table.
type world struct {
	*testing.T
	cloud       *emulator.Cloud
	sqs         *sqsemu.Service
	queue, dead *sqsemu.Queue

	ctx context.Context // whose end is Ctrl-C
	app app             // a nil stdout is captured
}

func inWorld(t *testing.T, queue string, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, cloud: emulator.New(), ctx: t.Context()}
		defer w.cloud.Close()
		w.sqs = sqsemu.New(w.cloud)
		dynamoemu.New(w.cloud, "table")
		w.dead = w.sqs.Create("dead-"+queue, sqsemu.QueueConfig{})
		w.queue = w.sqs.Create(queue, sqsemu.QueueConfig{MaxReceives: 1, DeadLetters: w.dead})
		w.app = app{console: &console{}, loadAWS: func(context.Context) (aws.Config, error) { return w.cloud.Config(), nil }}
		test(w)
	})
}

type result struct {
	code           int
	stdout, stderr string
}

// run runs the words of line, and then args as they are.
func (w *world) run(line string, args ...string) result {
	var stdout, stderr strings.Builder
	a, c := w.app, *w.app.console
	if a.console, c.stderr = &c, &stderr; c.stdout == nil {
		c.stdout = &stdout
	}
	code := a.main(w.ctx, append(strings.Fields(line), args...))
	return result{code, stdout.String(), stderr.String()}
}

// ok runs a command that must succeed with nothing to remark, and returns what it printed.
func (w *world) ok(line string, args ...string) string {
	w.Helper()
	r := w.run(line, args...)
	require.Equal(w, result{stdout: r.stdout}, r)
	return r.stdout
}

// work runs a worker until the test ends.
func (w *world) work(cfg worker.Config, handle worker.Handler) {
	cfg.Queue, cfg.Logger = w.queue.Name, slog.New(slog.DiscardHandler)
	running, err := worker.New(w.sqs.Client(nil), handle, cfg)
	require.NoError(w, err)
	w.cloud.Go(func(ctx context.Context) { _ = running.Run(ctx) })
}

// interruptAfter presses Ctrl-C after d.
func (w *world) interruptAfter(d time.Duration) {
	ctx, interrupt := context.WithCancel(w.Context())
	w.ctx = ctx
	time.AfterFunc(d, interrupt)
}

// bury sends messages to q, and has SQS move them to the dead-letter queue. It returns their ids.
func (w *world) bury(q *sqsemu.Queue, messages ...sqsemu.Message) (ids []string) {
	for _, m := range messages {
		ids = append(ids, q.SendMessage(m))
		for q.Depth().Unsettled() > 0 {
			w.receive(q)
			time.Sleep(time.Minute)
		}
	}
	return ids
}

// receive receives ten messages, and leaves them to time out.
func (w *world) receive(q *sqsemu.Queue) {
	_, err := w.sqs.Client(nil).ReceiveMessage(w.Context(), &sqs.ReceiveMessageInput{QueueUrl: &q.URL, MaxNumberOfMessages: 10})
	require.NoError(w, err)
}

// fill puts n messages straight in the dead-letter queue.
func (w *world) fill(n int) {
	for i := range n {
		w.dead.SendMessage(because("bad", fmt.Sprint("job ", i)))
	}
}

// because returns a message that a worker of the last release sent to the dead-letter queue.
func because(reason, body string) sqsemu.Message {
	return sqsemu.Message{Body: body, Attributes: attribute.Map{attribute.Reason: attribute.String(reason)}}
}

// copyOf returns a worker's copy of the message "first" of q.
func copyOf(q *sqsemu.Queue, body, lastError string) sqsemu.Message {
	return sqsemu.Message{Body: body, Attributes: attribute.Map{attribute.Copy: attribute.Record{
		Version: attribute.Version, Queue: q.ARN, BodySHA256: attribute.HashBody(body), FirstID: "first", FirstSent: 86_400_000,
		Checkpoint: []byte("row 7"), Written: 1, FailingSince: 1, Receives: 4, LastError: lastError,
	}.Value()}}
}

// left returns the bodies that are still in q, in order.
func left(q *sqsemu.Queue) (bodies []string) {
	for _, f := range q.Fates() {
		if f.State < sqsemu.Deleted {
			bodies = append(bodies, f.Body)
		}
	}
	return bodies
}

func decodeLines[T any](w *world, text string) (all []T) {
	for line := range strings.Lines(text) {
		var object T
		require.NoError(w, json.Unmarshal([]byte(line), &object), line)
		all = append(all, object)
	}
	return all
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
