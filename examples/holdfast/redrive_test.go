package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/worker"
)

func TestRedriveKeepsTheJobAndClearsItsFailure(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		kept := attribute.Map{
			attribute.Key: attribute.String("order-7"),
			"price":       {DataType: new("Number.cents"), StringValue: new("995")},
			"thumbnail":   {DataType: new("Binary"), BinaryValue: []byte{0, 0xff}},
		}
		m := copyOf(w.queue, "render", "disk full")
		m.GroupID, m.TraceHeader, m.Attributes[attribute.Reason] = "tenant", "Root=1", attribute.String("no such scene")
		maps.Copy(m.Attributes, kept)
		w.dead.SendMessage(m)

		assert.Equal(t, "Sent 1 message back to jobs.\n", w.ok("dead redrive -queue jobs -all"))
		assert.Equal(t, sqsemu.Depth{Deleted: 1}, w.dead.Depth())
		got := w.queue.Fates()[0]
		kept[attribute.Copy] = attribute.Record{
			Version: 1, Queue: w.queue.ARN, BodySHA256: attribute.HashBody("render"), FirstID: "first", Checkpoint: []byte("row 7"),
			FirstSent: got.SentAt.UnixMilli(), Written: got.SentAt.UnixMilli(),
		}.Value()
		assert.Equal(t, kept, got.Attributes)
		assert.Equal(t, []string{"render", "tenant", "Root=1"}, []string{got.Body, got.GroupID, got.TraceHeader})
	})
}

func TestAWorkersDeadLetterComesBackWithItsCheckpointAndItsRetries(t *testing.T) {
	errDown := errors.New("the database is down")
	for _, failure := range []error{errDown, worker.DeadLetter(errDown)} {
		inWorld(t, "jobs", func(w *world) {
			w.queue.SetRedrive(3, w.dead)
			repaired, finished := time.Now().Add(3*time.Hour+30*time.Minute), make(chan string, 1)
			w.work(worker.Config{}, func(ctx context.Context, m *worker.Message) error {
				switch {
				case m.Checkpoint == nil:
					return errors.Join(worker.Checkpoint(ctx, []byte("row 7")), errDown)
				case time.Since(repaired) < -time.Hour:
					return failure
				case time.Since(repaired) < 0:
					return errDown
				}
				finished <- m.ID + " from " + string(m.Checkpoint)
				return nil
			})
			id, sent := w.queue.Send("export"), time.Now().UTC()
			time.Sleep(3 * time.Hour)
			assert.Equal(t, []letter{{ID: id, Sent: sent, Reason: errDown.Error(), Body: "export"}}, decodeLines[letter](w, w.ok("dead list -queue jobs -json")))

			w.ok("dead redrive -queue jobs -id " + id)
			time.Sleep(time.Hour) // it fails for half of that
			require.Len(t, finished, 1)
			assert.Equal(t, id+" from row 7", <-finished)
		})
	}
}

func TestRedriveMovesOnlyWhatIsChosen(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		w.dead.SendMessage(because("timeout", "a"))
		w.dead.SendMessage(because("bad input", "b"))
		w.dead.SendMessage(copyOf(w.queue, "c", ""))
		d := w.dead.SendMessage(because("bad input", "d"))
		e := copyOf(w.queue, "e", "")
		record := attribute.ReadRecord(e.Attributes)
		record.FirstID = "other"
		e.Attributes[attribute.Copy] = record.Value()
		eID := w.dead.SendMessage(e)

		assert.Regexp(t, "(?s)    b\n.*    d\nWould send 2 messages back to jobs.\n$", w.ok("dead redrive -queue jobs -dry-run -match input"))
		assert.Empty(t, left(w.queue))
		w.ok("dead redrive -queue jobs -match TimeOut")
		w.ok("dead redrive -queue jobs -id first " + strings.ToUpper(eID))
		assert.ElementsMatch(t, []string{"a", "c", "e"}, left(w.queue))

		assert.Equal(t, result{flags.ExitFailed, "Sent 1 message back to jobs.\n", "holdfast: found no dead letter of jobs with the id typo\n"},
			w.run("dead redrive -queue jobs -id typo -id "+d))
		assert.Equal(t, sqsemu.Depth{Visible: 1, Deleted: 4}, w.dead.Depth())
	})
}

func TestASharedDeadLetterQueueGivesUpOnlyThisQueuesMessages(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		mail := w.sqs.Create("mail", sqsemu.QueueConfig{MaxReceives: 1, DeadLetters: w.dead})
		w.bury(w.queue, sqsemu.Message{Body: "ours, says SQS"})
		w.dead.SendMessage(copyOf(w.queue, "ours, says its record", ""))
		theirs := w.bury(mail, copyOf(w.queue, "theirs, says SQS", ""))[0]
		w.dead.SendMessage(copyOf(mail, "theirs, says its record", ""))
		unknown := w.dead.SendMessage(because("bad", "unknown"))

		r := w.run("dead list -queue jobs")
		assert.NotContains(t, r.stdout, "theirs")
		assert.Equal(t, "holdfast: left out 2 messages that came to dead-jobs from another queue\n", r.stderr)

		assert.Contains(t, w.run("dead redrive -queue jobs -all").stderr, "left 1 message of unknown source, which only -id moves: the queue mail also uses dead-jobs")
		assert.Equal(t, flags.ExitFailed, w.run("dead redrive -queue jobs -id "+theirs).code)
		assert.ElementsMatch(t, []string{"ours, says SQS", "ours, says its record"}, left(w.queue))

		mail.SetRedrive(0, nil)
		w.cloud.Deny("sqs:ListDeadLetterSourceQueues")
		assert.Contains(t, w.run("dead redrive -queue jobs -match unknown").stderr, "allow sqs:ListDeadLetterSourceQueues")
		assert.Contains(t, left(w.dead), "unknown")
		assert.Equal(t, flags.ExitOK, w.run("dead redrive -queue jobs -id "+unknown).code)
		assert.Equal(t, []string{"theirs, says SQS", "theirs, says its record"}, left(w.dead))
	})
}

func TestAFIFOGroupKeepsItsOrderAndStopsAtAMessageThatStays(t *testing.T) {
	inWorld(t, "jobs.fifo", func(w *world) {
		var long []string
		for i := range 25 {
			long = append(long, fmt.Sprint("go ", i))
			w.dead.SendMessage(sqsemu.Message{Body: long[i], GroupID: "long"})
		}
		moves := w.dead.SendMessage(sqsemu.Message{Body: "go first", GroupID: "short"})
		stays := w.dead.SendMessage(sqsemu.Message{Body: "stay", GroupID: "short"})
		w.dead.SendMessage(sqsemu.Message{Body: "go last", GroupID: "short"})
		var lost atomic.Bool
		w.cloud.Inject(func(c emulator.Call) emulator.Fault { // the SDK sends it again, and SQS drops the repeat
			return emulator.Fault{LoseReply: c.Action == "sqs:SendMessage" && !lost.Swap(true)}
		})

		r := w.run("dead redrive -queue jobs.fifo -match go")
		assert.Equal(t, result{flags.ExitOK, "Sent 26 messages back to jobs.fifo.\n", r.stderr}, r)
		assert.Contains(t, r.stderr, `group "short" stops at message `+stays)
		w.queue.SendMessage(sqsemu.Message{Body: "dropped", GroupID: "short", DeduplicationID: moves})
		groups := map[string][]string{}
		for _, f := range w.queue.Fates() {
			groups[f.GroupID] = append(groups[f.GroupID], f.Body)
		}
		assert.Equal(t, map[string][]string{"long": long, "short": {"go first"}}, groups)
		assert.Equal(t, []string{"stay", "go last"}, left(w.dead))
	})
}

func TestAMessageThatSQSRefusesStaysAndHoldsOnlyItsGroup(t *testing.T) {
	for queue, want := range map[string][]string{"small": {"too large"}, "small.fifo": {"too large", "b"}} {
		inWorld(t, "old-"+queue, func(w *world) {
			w.queue.SetRedrive(0, nil)
			w.sqs.Create(queue, sqsemu.QueueConfig{MaxSize: 5, MaxReceives: 3, DeadLetters: w.dead})
			for _, body := range []string{"a", "too large", "b"} {
				w.dead.SendMessage(sqsemu.Message{Body: body, GroupID: "g"})
			}
			r := w.run("dead redrive -all -queue " + queue)
			assert.Equal(t, flags.ExitFailed, r.code)
			assert.Contains(t, r.stderr, "SQS refused 1 message")
			assert.Equal(t, want, left(w.dead))
		})
	}
}

// aheadClient gives each reply the Date of a server whose clock is an hour ahead.
type aheadClient struct{ aws.HTTPClient }

func (c aheadClient) Do(r *http.Request) (*http.Response, error) {
	reply, err := c.HTTPClient.Do(r)
	if err == nil {
		reply.Header.Set("Date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
	}
	return reply, err
}

func TestWhatIsLateGoesBySQSsClock(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		cfg := w.cloud.Config()
		cfg.HTTPClient = aheadClient{cfg.HTTPClient}
		w.app.loadAWS = func(context.Context) (aws.Config, error) { return cfg, nil }
		w.fill(1)
		time.AfterFunc(2*time.Second, func() { w.fill(1) }) // whose SentTimestamp is after the start only by this machine's clock
		assert.Equal(t, "Sent 2 messages back to jobs.\n", w.ok("dead redrive -queue jobs -all"))
	})
}

func TestRedriveEndsThoughEveryJobFailsAgainAtOnce(t *testing.T) {
	inWorld(t, "old", func(w *world) {
		w.queue.SetRedrive(0, nil)
		w.queue = w.sqs.Create("jobs", sqsemu.QueueConfig{MaxReceives: 3, DeadLetters: w.dead, Observe: func(f sqsemu.Fate) {
			w.dead.SendMessage(because("again", f.Body)) // with a new id, and nothing that ties it to the old one
		}})
		w.cloud.Go(func(ctx context.Context) { // and others keep coming
			for ; ctx.Err() == nil; time.Sleep(time.Second) {
				w.dead.Send("new")
			}
		})
		time.Sleep(time.Second / 2)
		w.fill(50)
		r := w.run("dead redrive -queue jobs -all")
		assert.Equal(t, result{flags.ExitOK, "Sent 51 messages back to jobs.\n", r.stderr}, r)
		assert.Contains(t, r.stderr, "that arrived after the redrive began")
		assert.Zero(t, w.dead.Depth().InFlight)
	})
}

func TestAnInterruptedRedriveLosesAndRepeatsNothing(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		w.fill(100)
		w.cloud.Fail(emulator.Fault{ReplyDelay: 300 * time.Millisecond}, "sqs:SendMessage")
		w.interruptAfter(13100 * time.Millisecond)
		assert.Equal(t, result{flags.ExitFailed, "Sent 25 messages back to jobs.\n", "holdfast: interrupted\n"}, w.run("dead redrive -queue jobs -all -rate 2"))
		assert.Equal(t, sqsemu.Depth{Visible: 75, Deleted: 25}, w.dead.Depth())
		assert.Len(t, left(w.queue), 25)
	})
}

func TestARedriveThatIsDeniedLosesNothing(t *testing.T) {
	for action, want := range map[string]string{"sqs:SendMessage": "allow sqs:SendMessage", "sqs:DeleteMessageBatch": "up to 10 messages are now in both queues"} {
		inWorld(t, "jobs", func(w *world) {
			w.fill(30)
			w.cloud.Deny(action)
			r := w.run("dead redrive -queue jobs -all")
			assert.Equal(t, flags.ExitFailed, r.code)
			assert.Contains(t, r.stderr, want)
			assert.Equal(t, sqsemu.Depth{Visible: 30}, w.dead.Depth())
		})
	}
}

func TestASlowRedriveNeverOutlastsItsVisibilityTimeouts(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		for i := range 400 {
			w.dead.Send([]string{"go", "stay"}[i%2])
		}
		start := time.Now()
		w.ok("dead redrive -queue jobs -match go -rate 1")
		assert.Greater(t, time.Since(start), 199*time.Second)
		assert.Equal(t, sqsemu.Depth{Visible: 200, Deleted: 200}, w.dead.Depth())
		for _, f := range w.dead.Fates() {
			require.Len(t, f.Receives, 1)
		}
	})
}
