package worker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// batchWorker is a running worker of batches, and the record of those that it started.
type batchWorker struct {
	running
	startedMu sync.Mutex
	started   []startedBatch
}

type startedBatch struct {
	at       time.Duration
	messages []*worker.Message
}

// batchScenario is a scenario with calls of 10 ms.
func batchScenario(t *testing.T, queue string, cfg sqsemu.QueueConfig, test func(*world)) {
	t.Helper()
	scenarioOn(t, queue, cfg, func(w *world) {
		w.bypassSDK()
		w.latency(10 * time.Millisecond)
		test(w)
	})
}

// runBatches is [world.start] for batches. A nil handler succeeds at once.
func (w *world) runBatches(cfg worker.Config, batch worker.BatchConfig, h worker.BatchHandler) *batchWorker {
	w.Helper()
	b := &batchWorker{}
	cfg.Queue, cfg.Logger = w.queue.URL, b.logs.Logger()
	cfg.OnEvent = func(e worker.Event) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.events = append(b.events, e)
	}
	var err error
	b.Worker, err = worker.NewBatch(w.client, func(ctx context.Context, messages []*worker.Message) error {
		b.startedMu.Lock()
		b.started = append(b.started, startedBatch{w.now(), slices.Clone(messages)})
		b.startedMu.Unlock()
		if h == nil {
			return nil
		}
		return h(ctx, messages)
	}, cfg, batch)
	require.NoError(w, err)
	b.run(w)
	return b
}

func (b *batchWorker) batches() []startedBatch {
	b.startedMu.Lock()
	defer b.startedMu.Unlock()
	return slices.Clone(b.started)
}

func (b *batchWorker) sizes() (sizes []int) {
	for _, batch := range b.batches() {
		sizes = append(sizes, len(batch.messages))
	}
	return sizes
}

func untilBatchIsCancelled(ctx context.Context, _ []*worker.Message) error {
	<-ctx.Done()
	return context.Cause(ctx)
}

// panickyError is an error whose method panics.
type panickyError struct{}

func (panickyError) Error() string { return "panicky" }
func (panickyError) Unwrap() error { panic("in Unwrap") }

func TestEachMessageOfABatchGetsItsOwnFate(t *testing.T) {
	type errs = worker.BatchErrors
	bad, commit := errors.New("bad row"), errors.New("commit failed")
	returns := func(err error) func([]*worker.Message) error { return func([]*worker.Message) error { return err } }
	for name, c := range map[string]struct {
		handle func([]*worker.Message) error
		fates  string // of each message: gone, backoff, hour or dead
	}{
		"nil":                    {returns(nil), "gone gone gone"},
		"an error":               {returns(bad), "backoff backoff backoff"},
		"RetryAfter":             {returns(worker.RetryAfter(time.Hour, bad)), "hour hour hour"},
		"Discard":                {returns(worker.Discard(bad)), "gone gone gone"},
		"DeadLetter":             {returns(worker.DeadLetter(bad)), "dead dead dead"},
		"one each":               {returns(errs{nil, bad, worker.DeadLetter(bad)}), "gone backoff dead"},
		"decisions":              {returns(errs{worker.Discard(bad), worker.RetryAfter(time.Hour, bad), bad}), "gone hour backoff"},
		"all nil":                {returns(make(errs, 3)), "gone gone gone"},
		"all nil, wrapped":       {returns(fmt.Errorf("insert: %w", make(errs, 3))), "gone gone gone"},
		"all nil, joined":        {returns(errors.Join(nil, make(errs, 3))), "gone gone gone"},
		"all nil and an error":   {returns(errors.Join(make(errs, 3), commit)), "backoff backoff backoff"},
		"wrapped":                {returns(fmt.Errorf("insert: %w", errs{bad, nil, nil})), "backoff gone gone"},
		"joined to an error":     {returns(errors.Join(commit, errs{bad, nil, nil})), "backoff backoff backoff"},
		"a Discard and an error": {returns(errors.Join(errs{nil, worker.Discard(bad), nil}, commit)), "backoff backoff backoff"},
		"an error and a Discard": {returns(errors.Join(make(errs, 3), commit, worker.Discard(bad))), "backoff backoff backoff"},
		"all nil, in RetryAfter": {returns(worker.RetryAfter(time.Hour, make(errs, 3))), "hour hour hour"},
		"two joined":             {returns(errors.Join(errs{bad, nil, nil}, errs{nil, nil, bad})), "backoff gone backoff"},
		"inside a decision":      {returns(worker.DeadLetter(errs{nil, bad, nil})), "gone dead gone"},
		"too short":              {returns(errs{nil, worker.Discard(bad)}), "backoff backoff backoff"},
		"too long":               {returns(make(errs, 4)), "backoff backoff backoff"},
		"empty":                  {returns(errs(nil)), "backoff backoff backoff"},
		"too short, discarded":   {returns(worker.Discard(errs{bad})), "backoff backoff backoff"},
		"a panic":                {func([]*worker.Message) error { panic("boom") }, "backoff backoff backoff"},
		"a panic in the error":   {returns(errs{nil, panickyError{}, nil}), "backoff backoff backoff"},
		"reordered":              {func(b []*worker.Message) error { slices.Reverse(b); return errs{bad, nil, nil} }, "backoff backoff backoff"},
		"reordered, all nil":     {func(b []*worker.Message) error { slices.Reverse(b); return make(errs, 3) }, "gone gone gone"},
	} {
		t.Run(name, func(t *testing.T) {
			batchScenario(t, "jobs", sqsemu.QueueConfig{}, func(w *world) {
				dead := w.sqs.Create("dead", sqsemu.QueueConfig{})
				w.queue.SetRedrive(5, dead)
				for _, body := range []string{"a", "b", "c"} {
					w.queue.Send(body)
				}
				b := w.runBatches(worker.Config{}, worker.BatchConfig{Size: 3},
					func(_ context.Context, batch []*worker.Message) error { return c.handle(batch) })
				w.pass(time.Second)

				var fates []string
				for _, m := range b.batches()[0].messages {
					switch f := w.queue.Fate(m.ID); {
					case slices.ContainsFunc(dead.Fates(), func(d sqsemu.Fate) bool { return d.Body == f.Body }):
						assert.Equal(w, sqsemu.Deleted, f.State)
						fates = append(fates, "dead")
					case f.State == sqsemu.Deleted:
						fates = append(fates, "gone")
					case time.Until(f.VisibleAt) > 59*time.Minute:
						fates = append(fates, "hour")
					case time.Until(f.VisibleAt) < 5*time.Second:
						fates = append(fates, "backoff")
					}
				}
				assert.Equal(w, c.fates, strings.Join(fates, " "))
			})
		})
	}
}

func TestBatchErrorsReadAsTheirFailures(t *testing.T) {
	bad := errors.New("bad row")
	err := worker.BatchErrors{nil, bad, errors.New("worse")}
	require.ErrorIs(t, err, bad)
	require.EqualError(t, err, "2 of 3 messages failed, the first with: bad row")
	require.EqualError(t, worker.BatchErrors{nil}, "no message of the batch failed")
}

func TestBadSlotsAndBatchesAreRefusedByName(t *testing.T) {
	for _, c := range []struct {
		field string
		cfg   worker.Config
		batch worker.BatchConfig
	}{
		{field: "Config.Slots", cfg: worker.Config{Slots: worker.NewSlots(-1)}},
		{field: "Config.Slots", cfg: worker.Config{Slots: worker.NewSlots(100_001)}},
		{field: "Config.Priority", cfg: worker.Config{Priority: 1}},
		{field: "Config.Priority", cfg: worker.Config{Priority: -1}},
		{field: "BatchConfig.Size", batch: worker.BatchConfig{Size: -1}},
		{field: "BatchConfig.Wait", batch: worker.BatchConfig{Wait: -time.Second}},
		{field: "BatchConfig.Wait", batch: worker.BatchConfig{Wait: 12 * time.Hour}},
		{field: "BatchConfig.Wait", batch: worker.BatchConfig{Wait: 5}},
	} {
		c.cfg.Queue = "jobs"
		_, err := worker.NewBatch(clientWith(), untilBatchIsCancelled, c.cfg, c.batch)
		require.ErrorContains(t, err, c.field)
		if c.batch == (worker.BatchConfig{}) {
			_, err = worker.New(clientWith(), func(context.Context, *worker.Message) error { return nil }, c.cfg)
			require.ErrorContains(t, err, c.field)
		}
	}
	_, err := worker.NewBatch(clientWith(), nil, worker.Config{Queue: "jobs"}, worker.BatchConfig{})
	require.ErrorContains(t, err, "handler is nil")
}

func TestBatchHoldsOneSlotAndOneGrantOfProtection(t *testing.T) {
	batchScenario(t, "jobs", sqsemu.QueueConfig{}, func(w *world) {
		protector, slots := &turnstile{}, worker.NewSlots(1)
		w.send(25, "row")
		b := w.runBatches(worker.Config{Protector: protector, Slots: slots}, worker.BatchConfig{Size: 100, Wait: time.Minute}, nil)
		w.pass(time.Second)
		other := w.sqs.Create("other", sqsemu.QueueConfig{})
		other.Send("1s")
		w.start(worker.Config{Queue: other.URL, Slots: slots, Priority: 1}, nil)

		w.pass(58 * time.Second)
		assert.EqualValues(w, 1, protector.holds.Load(), "while it fills")
		assert.Empty(w, other.Fates()[0].Receives)
		w.pass(10 * time.Second)
		assert.Equal(w, []int{25}, b.sizes())
		assert.EqualValues(w, 1, protector.grants.Load())
		assert.Zero(w, protector.holds.Load())
		assert.Equal(w, 1, other.Depth().Deleted)
	})
}

func TestStopHandsBackEveryMessageOfABatchThatOutlastsIt(t *testing.T) {
	batchScenario(t, "jobs", sqsemu.QueueConfig{MaxReceives: 5}, func(w *world) {
		w.send(25, "row")
		b := w.runBatches(worker.Config{}, worker.BatchConfig{Size: 25}, untilBatchIsCancelled)
		w.pass(time.Minute)
		assert.Len(w, b.Status().Jobs, 25)
		took, err := b.stop()
		require.NoError(w, err)
		assert.Less(w, took, 21*time.Second)
		assert.Len(w, b.seen(worker.EventInterrupted), 25)
		assert.Equal(w, sqsemu.Depth{Visible: 25}, w.queue.Depth())
	})
}

func TestOneLostLeaseCancelsARunningBatch(t *testing.T) {
	batchScenario(t, "jobs", sqsemu.QueueConfig{}, func(w *world) {
		lost := w.send(5, "row")
		b := w.runBatches(worker.Config{}, worker.BatchConfig{Size: 5}, untilBatchIsCancelled)
		w.pass(time.Second)
		b.Pause()
		w.queue.Lapse(lost, 1)
		w.start(worker.Config{}, func(context.Context, *worker.Message) error { return nil })
		w.pass(45 * time.Second)

		interrupted := b.seen(worker.EventInterrupted)
		require.Len(w, interrupted, 4, "the others go back through no fault of their own")
		require.ErrorIs(w, interrupted[0].Err, worker.ErrLeaseLost)
		assert.Equal(w, 5, w.queue.Depth().Deleted, "by the second worker")
		assert.Empty(w, w.queue.Fate(lost).Changes, "it may be another worker's")
	})
}

func TestBatchesRideOutAnOutageOfTheHandler(t *testing.T) {
	batchScenario(t, "jobs", sqsemu.QueueConfig{MaxReceives: 3}, func(w *world) {
		w.send(300, "row")
		b := w.runBatches(worker.Config{Concurrency: 2}, worker.BatchConfig{Size: 50}, func(context.Context, []*worker.Message) error {
			if time.Sleep(100 * time.Millisecond); w.now() < 10*time.Minute {
				return errors.New("the database is down")
			}
			return nil
		})
		w.pass(9 * time.Minute)
		require.ErrorContains(w, b.Health(), "breaker")
		w.pass(2 * time.Minute)
		require.NoError(w, b.Health())
		assert.Equal(w, sqsemu.Depth{Deleted: 300}, w.queue.Depth())
	})
}

func TestBatchWithOneSuccessKeepsTheBreakerClosed(t *testing.T) {
	batchScenario(t, "jobs", sqsemu.QueueConfig{MaxReceives: 3}, func(w *world) {
		w.send(100, "row")
		b := w.runBatches(worker.Config{}, worker.BatchConfig{Size: 50}, func(_ context.Context, batch []*worker.Message) error {
			errs := slices.Repeat(worker.BatchErrors{errors.New("bad row")}, len(batch))
			errs[0] = nil
			return errs
		})
		w.pass(2 * time.Second)
		assert.Len(w, b.seen(worker.EventFailed), 98)
		assert.Empty(w, b.seen(worker.EventBreakerOpened))
	})
}

func TestFIFOBatchHasOneMessageOfEachGroupInOrder(t *testing.T) {
	batchScenario(t, "jobs.fifo", sqsemu.QueueConfig{}, func(w *world) {
		const groups, each = 7, 4
		for i := range groups * each {
			w.queue.SendMessage(sqsemu.Message{Body: fmt.Sprint(i / groups), GroupID: fmt.Sprint(i % groups)})
		}
		var mu sync.Mutex
		done := map[string]string{}
		b := w.runBatches(worker.Config{Concurrency: 2}, worker.BatchConfig{Size: 5}, func(_ context.Context, batch []*worker.Message) error {
			mu.Lock()
			defer mu.Unlock()
			errs, seen := make(worker.BatchErrors, len(batch)), map[string]bool{}
			for i, m := range batch {
				assert.False(w, seen[m.GroupID])
				if seen[m.GroupID] = true; m.Body == "1" && m.ReceiveCount == 1 {
					errs[i] = errors.New("not yet")
				} else {
					done[m.GroupID] += m.Body
				}
			}
			return errs
		})
		w.drain(time.Minute)
		assert.Equal(w, 5, slices.Max(b.sizes()))
		mu.Lock()
		defer mu.Unlock()
		for group := range groups {
			assert.Equal(w, "0123", done[fmt.Sprint(group)])
		}
	})
}

func TestEveryMessageOfAnUnprotectedBatchIsReported(t *testing.T) {
	batchScenario(t, "jobs", sqsemu.QueueConfig{}, func(w *world) {
		g := newGuard()
		g.exposed = errBoom
		w.send(25, "x")
		b := w.runBatches(worker.Config{Protector: g}, worker.BatchConfig{Size: 25}, nil)

		w.drain(time.Minute)

		assert.Equal(w, []int{25}, b.sizes())
		assert.Len(w, b.seen(worker.EventUnprotected), 25)
	})
}
