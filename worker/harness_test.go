package worker_test

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	receiveCall = "sqs:ReceiveMessage"
	deleteCall  = "sqs:DeleteMessageBatch"
	changeCall  = "sqs:ChangeMessageVisibilityBatch"
)

var outage = emulator.Fault{Err: emulator.Errorf(503, "ServiceUnavailable", "outage")}

// world is one queue on virtual time, and the record of the jobs run from it.
type world struct {
	*testing.T
	cloud  *emulator.Cloud
	sqs    *sqsemu.Service
	queue  *sqsemu.Queue
	client worker.Client // the real SDK, unless a test swaps it
	began  time.Time

	mu   sync.Mutex
	runs []jobRun
}

type jobRun struct {
	body       string
	start, end time.Duration // since the world began
	cause      error         // of its cancellation
}

// scenario runs a test against a standard queue.
func scenario(t *testing.T, cfg sqsemu.QueueConfig, test func(*world)) {
	t.Helper()
	scenarioOn(t, "jobs", cfg, test)
}

func scenarioOn(t *testing.T, queue string, cfg sqsemu.QueueConfig, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, cloud: emulator.New(), began: time.Now()}
		t.Cleanup(w.cloud.Close)
		w.sqs = sqsemu.New(w.cloud)
		w.queue = w.sqs.Create(queue, cfg)
		w.client = sqs.NewFromConfig(w.cloud.Config())
		test(w)
	})
}

// bypassSDK makes calls cheap, for tests that make many thousands.
func (w *world) bypassSDK() { w.client = w.sqs.Client(nil) }

func (w *world) latency(d time.Duration) {
	w.cloud.Fail(emulator.Fault{Delay: d / 2, ReplyDelay: d / 2})
}

// failFirst applies a fault to the next n calls of an action.
func (w *world) failFirst(n int, action string, fault emulator.Fault) {
	var mu sync.Mutex
	w.cloud.Inject(func(c emulator.Call) emulator.Fault {
		mu.Lock()
		defer mu.Unlock()
		if c.Action != action || n == 0 {
			return emulator.Fault{}
		}
		n--
		return fault
	})
}

// send queues n jobs. To [world.job], a body is the job's length.
func (w *world) send(n int, body string) (lastID string) {
	for range n {
		lastID = w.queue.Send(body)
	}
	return lastID
}

// sendInGroups is send for a FIFO queue. It deals the jobs to so many groups in turn.
func (w *world) sendInGroups(n, groups int, body string) {
	for i := range n {
		w.queue.SendMessage(sqsemu.Message{Body: body, GroupID: strconv.Itoa(i % groups)})
	}
}

// job is a handler that works for as long as the body says.
func (w *world) job(ctx context.Context, m *worker.Message) error {
	length, err := time.ParseDuration(m.Body)
	if err != nil {
		return err
	}
	return w.work(ctx, m, length)
}

func (w *world) work(ctx context.Context, m *worker.Message, length time.Duration) (err error) {
	w.mu.Lock()
	at := len(w.runs)
	w.runs = append(w.runs, jobRun{body: m.Body, start: w.now()})
	w.mu.Unlock()

	var cause error
	select {
	case <-time.After(length):
	case <-ctx.Done():
		err, cause = ctx.Err(), context.Cause(ctx)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.runs[at].end, w.runs[at].cause = w.now(), cause
	return err
}

func (w *world) jobRuns() []jobRun {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.runs)
}

func (w *world) now() time.Duration { return time.Since(w.began) }

// pass lets d go by, and everything that is due by then happen.
func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// drain waits for the queue to empty, and returns when that was.
func (w *world) drain(limit time.Duration) time.Duration {
	w.Helper()
	for end := w.now() + limit; w.queue.Depth().Unsettled() > 0; w.pass(limit / 1000) {
		require.Less(w, w.now(), end, "the queue still holds %+v", w.queue.Depth())
	}
	return w.now()
}

// running is a worker whose Run is under way.
type running struct {
	*worker.Worker
	logs   testenv.Logs
	cancel context.CancelFunc
	wait   func() error // for Run's result

	mu     sync.Mutex
	events []worker.Event
}

// start runs a worker until the test ends. A nil handler means [world.job].
func (w *world) start(cfg worker.Config, h worker.Handler) *running {
	w.Helper()
	r := &running{}
	if h == nil {
		h = w.job
	}
	if cfg.Queue == "" {
		cfg.Queue = w.queue.URL
	}
	if cfg.OnEvent == nil {
		cfg.OnEvent = func(e worker.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, e)
		}
	}
	cfg.Logger = r.logs.Logger()
	var err error
	r.Worker, err = worker.New(w.client, h, cfg)
	require.NoError(w, err)
	r.run(w)
	return r
}

func (r *running) run(w *world) {
	ctx, cancel := context.WithCancel(w.Context())
	done := make(chan struct{})
	var err error
	go func() {
		defer close(done)
		err = r.Run(ctx)
	}()
	r.cancel, r.wait = cancel, func() error { <-done; return err }
	w.Cleanup(func() { <-done })
	synctest.Wait()
}

// stop cancels Run, and returns how long it took to return, and what.
func (r *running) stop() (time.Duration, error) {
	began := time.Now()
	r.cancel()
	err := r.wait()
	return time.Since(began), err
}

func (r *running) seen(kind worker.EventKind) []worker.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.events), func(e worker.Event) bool { return e.Kind != kind })
}

func (r *running) kinds() (kinds []worker.EventKind) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.events {
		kinds = append(kinds, e.Kind)
	}
	return kinds
}

// eachMaxReceives runs a test at the least maxReceiveCount that is safe, and at the one that is recommended.
func eachMaxReceives(t *testing.T, test func(t *testing.T, maxReceives int)) {
	t.Helper()
	for _, n := range []int{3, 5} {
		t.Run("maxReceiveCount="+strconv.Itoa(n), func(t *testing.T) { test(t, n) })
	}
}

// eachPolicy is [scenario] for each of those, on a queue with a dead-letter queue, and without the SDK.
func eachPolicy(t *testing.T, queue string, test func(w *world, dead *sqsemu.Queue)) {
	t.Helper()
	eachMaxReceives(t, func(t *testing.T, maxReceives int) {
		scenarioOn(t, queue, sqsemu.QueueConfig{}, func(w *world) {
			w.bypassSDK()
			dead := w.sqs.Create("dead-"+queue, sqsemu.QueueConfig{})
			w.queue.SetRedrive(maxReceives, dead)
			test(w, dead)
		})
	})
}

// deadLettersNotIn returns the ids of the dead-lettered jobs that log does not name.
func (w *world) deadLettersNotIn(log string) (ids []string) {
	for _, f := range w.queue.Fates() {
		if id := cmp.Or(attribute.ReadRecord(f.Attributes).FirstID, f.ID); f.State == sqsemu.DeadLettered && !strings.Contains(log, id) {
			ids = append(ids, id)
		}
	}
	return ids
}
