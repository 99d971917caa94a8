package track_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
)

const (
	standard, fifo = "jobs", "jobs.fifo"
	load, save     = "store:Load", "store:Save"
	key            = "7"
)

var (
	errDown = errors.New("the store is down")
	errBad  = errors.New("no such report")

	down = emulator.Fault{Err: errDown}
	hung = emulator.Fault{Delay: emulator.Forever}
)

// rig is a queue with a maxReceiveCount of 3, a store, and real workers, on virtual time.
type rig struct {
	t           *testing.T
	cloud       *emulator.Cloud
	sqs         *sqsemu.Service
	queue, dead *sqsemu.Queue
	memory      track.Memory
	tracker     *track.Tracker // of an observer, who meets no faults
	logs        testenv.Logs

	mu       sync.Mutex
	machines int
	calls    []*call
}

// call is one call of a tracked handler.
type call struct {
	key, checkpoint string
	machine         *machine
	began, ended    time.Time
	cause           error // why its context had ended
}

// machine is a process with a worker.
type machine struct {
	*emulator.Process
	*worker.Worker
}

// withRig also fails the test if two live machines ever run one key at once.
func withRig(t *testing.T, queue string, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, cloud: emulator.New()}
		defer r.cloud.Close()
		r.sqs = sqsemu.New(r.cloud)
		r.dead = r.sqs.Create("dead-"+queue, sqsemu.QueueConfig{})
		r.queue = r.sqs.Create(queue, sqsemu.QueueConfig{MaxReceives: 3, DeadLetters: r.dead})
		r.tracker = newTracker(t, &r.memory)
		test(t, r)
	})
}

func onBothQueues(t *testing.T, test func(*testing.T, *rig)) {
	for _, queue := range []string{standard, fifo} {
		t.Run(queue, func(t *testing.T) { withRig(t, queue, test) })
	}
}

func newTracker(t *testing.T, store track.Store) *track.Tracker {
	tracker, err := track.New(store, track.Config{Name: "jobs"})
	require.NoError(t, err)
	return tracker
}

// remoteStore is the rig's store as a machine reaches it: through the cloud's faults, and not once it is dead.
type remoteStore struct {
	*rig
	from *emulator.Process
}

func (s remoteStore) Load(ctx context.Context, key string) (record track.Record, err error) {
	err = s.do(ctx, load, func() (err error) {
		record, err = s.memory.Load(ctx, key)
		return err
	})
	return record, err
}

func (s remoteStore) Save(ctx context.Context, key string, record track.Record) error {
	return s.do(ctx, save, func() error { return s.memory.Save(ctx, key, record) })
}

func (s remoteStore) do(ctx context.Context, action string, effect func() error) error {
	return s.from.Call(ctx, func(ctx context.Context) error { return s.cloud.Do(ctx, action, effect) })
}

// start starts a machine that runs h under a tracker.
func (r *rig) start(h worker.Handler, cfg worker.Config) *machine {
	r.mu.Lock()
	r.machines++
	id := "machine-" + strconv.Itoa(r.machines)
	r.mu.Unlock()

	cfg.Queue, cfg.Logger = r.queue.URL, r.logs.Logger()
	m, made := &machine{}, make(chan struct{})
	r.cloud.Start(id, nil, func(ctx context.Context, p *emulator.Process) error {
		w, err := worker.New(r.sqs.Client(p), newTracker(r.t, remoteStore{r, p}).Handler(r.watch(m, h)), cfg)
		assert.NoError(r.t, err)
		m.Process, m.Worker = p, w
		close(made)
		return w.Run(ctx)
	})
	<-made
	return m
}

func (r *rig) watch(on *machine, h worker.Handler) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		c := &call{key: cmp.Or(attribute.Text(m.Attributes, attribute.Key), m.ID), checkpoint: string(m.Checkpoint), machine: on, began: time.Now()}
		r.mu.Lock()
		for _, other := range r.calls {
			assert.False(r.t, other.key == c.key && other.ended.IsZero() && other.machine.alive(), "the job %q runs twice at once", c.key)
		}
		r.calls = append(r.calls, c)
		r.mu.Unlock()
		defer func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			c.ended, c.cause = time.Now(), context.Cause(ctx)
		}()
		return h(ctx, m)
	}
}

func (m *machine) alive() bool {
	select {
	case <-m.Dead():
		return false
	default:
		return true
	}
}

// runs returns the handler's calls so far.
func (r *rig) runs() (calls []call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.calls {
		calls = append(calls, *c)
	}
	return calls
}

// send sends a message in a group of its own, so that FIFO's order does not keep duplicates apart.
func (r *rig) send(key, body string) {
	r.queue.SendMessage(sqsemu.Message{
		Body: body, GroupID: strconv.Itoa(len(r.queue.Fates())), Attributes: attribute.Map{attribute.Key: attribute.String(key)},
	})
}

func (r *rig) job() track.Job {
	job, err := r.tracker.Job(r.t.Context(), key)
	require.NoError(r.t, err)
	return job
}

func (r *rig) failStore(fault emulator.Fault) (restore func()) {
	return r.cloud.Fail(fault, load, save)
}

// failSaves applies a fault to the saves with the given numbers, from 1.
func (r *rig) failSaves(fault emulator.Fault, numbers ...int) {
	r.cloud.Inject(func(c emulator.Call) emulator.Fault {
		if c.Action == save && slices.Contains(numbers, r.cloud.Calls()[save]) {
			return fault
		}
		return emulator.Fault{}
	})
}

// drain lets time pass until the queue is empty, and returns how long that took.
func (r *rig) drain() time.Duration {
	r.t.Helper()
	began := time.Now()
	for pass(time.Second); r.queue.Depth().Unsettled() > 0; pass(time.Second) {
		require.Less(r.t, time.Since(began), 5*time.Hour, "the queue does not empty:\n%s", &r.logs)
	}
	return time.Since(began)
}

// endsAs drains the queue, and checks the job's state, the handler's calls and the dead letters.
func (r *rig) endsAs(state track.State, calls, deadLetters int) {
	r.t.Helper()
	r.drain()
	assert.Equal(r.t, state, r.job().State)
	assert.Len(r.t, r.runs(), calls, "calls of the handler")
	assert.Len(r.t, r.dead.Fates(), deadLetters, "dead letters")
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func returns(err error) worker.Handler {
	return func(context.Context, *worker.Message) error { return err }
}

// takes is a job that makes no checkpoint.
func takes(d time.Duration) worker.Handler {
	return func(ctx context.Context, _ *worker.Message) error {
		backoff.Sleep(ctx, d)
		return ctx.Err()
	}
}

// countsTo is a job that checkpoints and notes its count each second.
func countsTo(n int) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		for i := count(string(m.Checkpoint)) + 1; i <= n; i++ {
			if !backoff.Sleep(ctx, time.Second) {
				return ctx.Err()
			}
			worker.Note(ctx, "step "+strconv.Itoa(i))
			if err := worker.Checkpoint(ctx, []byte(strconv.Itoa(i))); err != nil {
				return err
			}
		}
		return nil
	}
}

func count(checkpoint string) int {
	n, _ := strconv.Atoi(checkpoint) // no checkpoint is 0
	return n
}

// inTurn calls each handler once, and then the last for ever.
func inTurn(handlers ...worker.Handler) worker.Handler {
	var mu sync.Mutex
	return func(ctx context.Context, m *worker.Message) error {
		mu.Lock()
		h := handlers[0]
		if len(handlers) > 1 {
			handlers = handlers[1:]
		}
		mu.Unlock()
		return h(ctx, m)
	}
}
