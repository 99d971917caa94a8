package worker_test

import (
	"context"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

// lines returns those of the log whose message starts with text.
func (r *running) lines(text string) []string {
	return regexp.MustCompile(`(?m)^.*msg="`+text+`.*$`).FindAllString(r.logs.String(), -1)
}

func TestEachFailureSaysWhenTheJobRunsNext(t *testing.T) {
	eachWayToWait(t, func(w *world, _ *sqsemu.Queue, cfg worker.Config) {
		cfg.RetryFor = 5 * time.Minute
		w.sendInGroups(1, 1, "bad")
		r := w.start(cfg, nil)
		w.drain(20 * time.Minute)

		started, failed, lines := r.seen(worker.EventStarted), r.seen(worker.EventFailed), r.lines("job failed")
		require.Len(w, lines, len(failed))
		for i, next := range started[1:] {
			assert.WithinRange(w, next.Time, failed[i].NextRun.Add(-time.Millisecond), failed[i].NextRun.Add(time.Second), "failure %d", i+1)
			assert.Regexp(w, `next_run=\S+ retry_in=\d`, lines[i])
		}
		assert.Zero(w, failed[len(failed)-1].NextRun, "none follows the last attempt")

		parked := r.seen(worker.EventParked)
		require.Greater(w, len(parked), 2)
		for _, e := range parked {
			assert.ErrorContains(w, e.Err, "invalid duration")
			assert.InDelta(w, e.Time.Sub(parked[0].Time), e.Duration, float64(time.Millisecond))
			assert.True(w, e.NextRun.After(e.Time))
		}
	})
}

func TestStatusListsParkedAndDeferredJobsTheSoonestFirst(t *testing.T) {
	for _, noCopies := range []bool{false, true} {
		scenario(t, threeReceives, func(w *world) {
			w.bypassSDK()
			deferred, parked := w.send(1, "later"), w.send(1, "bad")
			r := w.start(worker.Config{NoCopies: noCopies}, func(ctx context.Context, m *worker.Message) error {
				if m.Body == "bad" && w.now() < 2*time.Minute {
					return worker.RetryAfter(time.Minute, errBoom)
				}
				return deferUntil(w.began.Add(map[string]time.Duration{"later": time.Hour}[m.Body]))(ctx, m)
			})
			w.pass(90 * time.Second)

			status := r.Status()
			assert.Empty(w, status.Jobs)
			assert.Equal(w, []worker.WaitingJob{
				{MessageID: parked, Kept: noCopies, NextRun: w.began.Add(2 * time.Minute), FailingSince: w.began.Add(time.Minute)},
				{MessageID: deferred, Kept: noCopies, NextRun: w.began.Add(time.Hour), Deferred: true},
			}, status.Waiting)
			assert.Len(w, r.lines("job is parked"), 1)
			require.Len(w, r.lines("job deferred"), 1)
			assert.Regexp(w, `level=INFO.*next_run=`, r.lines("job deferred")[0])

			w.pass(20 * time.Minute)
			require.Len(w, r.Status().Waiting, 1)
			assert.True(w, r.Status().Waiting[0].Deferred, "also after a hop")
			w.drain(time.Hour)
			assert.Empty(w, r.Status().Waiting)
		})
	}
}

func TestANoteIsInTheStatusWhileItsJobRuns(t *testing.T) {
	worker.Note(t.Context(), "outside a handler")
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(1, "job")
		r := w.start(worker.Config{}, func(ctx context.Context, _ *worker.Message) error {
			for _, note := range []string{"row 1", "x" + strings.Repeat("é", 200), ""} {
				time.Sleep(time.Second)
				worker.Note(ctx, note)
			}
			time.Sleep(time.Second)
			return nil
		})
		for _, want := range []string{"", "row 1", "x" + strings.Repeat("é", 127), ""} {
			require.Len(w, r.Status().Jobs, 1)
			assert.Equal(w, want, r.Status().Jobs[0].Note)
			w.pass(time.Second)
		}
	})
}

func TestNoDeadLetterIsLeftOutOfTheLog(t *testing.T) {
	eachPolicy(t, "jobs", func(w *world, dead *sqsemu.Queue) {
		w.send(200, "bad")
		r := w.start(worker.Config{Concurrency: 50, RetryFor: -1, FailureThreshold: -1}, nil)
		w.drain(5 * time.Minute)

		require.Len(w, dead.Fates(), 200)
		assert.Empty(w, w.deadLettersNotIn(strings.Join(r.lines("message is on its last receive"), "\n")))
		assert.Empty(w, w.deadLettersNotIn(strings.Join(r.lines(`message goes to the dead-letter queue.*invalid duration`), "\n")))
	})
}

// slowLogs is a log whose lines take a while to be written.
type slowLogs struct{ testenv.Logs }

func (l *slowLogs) Write(p []byte) (int, error) {
	time.Sleep(100 * time.Millisecond)
	return l.Logs.Write(p)
}

func TestALastReceiveIsInTheLogBeforeItsHandlerCanKillTheProcess(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		id := w.send(1, "poison")
		for range 2 {
			w.receiveAndDie(1)
			w.pass(time.Second)
		}
		var logs slowLogs
		var atStart string
		r := &running{}
		var err error
		r.Worker, err = worker.New(w.client, func(context.Context, *worker.Message) error {
			atStart = logs.String()
			return nil
		}, worker.Config{Queue: w.queue.URL, Logger: slog.New(slog.NewTextHandler(&logs, nil))})
		require.NoError(w, err)
		r.run(w)
		w.drain(time.Minute)
		assert.Regexp(w, "last receive.*"+id, atStart)
	})
}

func TestDeniedSendsAreLoggedOnceAndSeldomTried(t *testing.T) {
	eachPolicy(t, "jobs", func(w *world, _ *sqsemu.Queue) {
		w.cloud.Deny(sendCall)
		w.send(9, "bad")
		r := w.start(worker.Config{}, nil)
		w.pass(10 * time.Minute)
		require.Len(w, r.lines("no copy could be sent"), 1)
		assert.Contains(w, r.lines("no copy could be sent")[0], "sqs:SendMessage")
		assert.LessOrEqual(w, w.cloud.Calls()[sendCall], 12)
		assert.Len(w, r.Status().Waiting, 9)
	})
}

func TestWithUnreadableAttributesNoKeptMessageIsDeadLetteredWithoutALine(t *testing.T) {
	for _, maxReceives := range []int{2, 3, 5} {
		scenario(t, sqsemu.QueueConfig{MaxReceives: maxReceives, Retention: 30 * time.Minute}, func(w *world) {
			w.bypassSDK()
			w.cloud.Deny(attributesCall)
			w.send(40, "bad") // more than the log's rate limit lets through
			var lines []string
			for w.queue.Depth().Unsettled() > 0 {
				r := w.start(worker.Config{Concurrency: 10, NoCopies: true, FailureThreshold: -1}, nil)
				w.pass(2 * time.Minute)
				_, err := r.stop()
				require.NoError(w, err)
				lines = append(lines, r.lines("message (is kept|goes to)")...)
			}
			assert.Equal(w, sqsemu.Depth{DeadLettered: 40}, w.queue.Depth())
			assert.Empty(w, w.deadLettersNotIn(strings.Join(lines, "\n")))
		})
	}
}

func TestBatchesThatSQSCouldNeverFillAreAWarning(t *testing.T) {
	for concurrency, lines := range map[int]int{12: 0, 13: 1} {
		batchScenario(t, "jobs", threeReceives, func(w *world) {
			b := w.runBatches(worker.Config{Concurrency: concurrency}, worker.BatchConfig{Size: 10_000}, nil)
			assert.Len(w, b.lines("batches will not fill"), lines)
		})
	}
}
