package worker_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

// poolSetup is one way to run a scenario of several queues.
type poolSetup struct {
	slots     int
	protected bool
	uneven    bool // jobs take 0.1 to 3.7 times their mean, and calls 5 to 25 ms in place of 10
}

// eachPool runs a scenario on every set-up with so many slots. All but one of them are slow tests.
func eachPool(t *testing.T, slots []int, test func(*pool)) {
	t.Helper()
	for i, n := range slots {
		for _, setup := range []poolSetup{{n, false, false}, {n, false, true}, {n, true, false}, {n, true, true}} {
			t.Run(fmt.Sprintf("slots=%d,protected=%t,uneven=%t", n, setup.protected, setup.uneven), func(t *testing.T) {
				if i > 0 || !setup.protected || !setup.uneven {
					testenv.Slow(t)
				}
				poolScenario(t, setup, test)
			})
		}
	}
}

func poolScenario(t *testing.T, setup poolSetup, test func(*pool)) {
	t.Helper()
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		p := &pool{world: w, poolSetup: setup, shared: worker.NewSlots(setup.slots), random: rand.New(rand.NewPCG(1, 2))}
		w.cloud.Inject(func(emulator.Call) emulator.Fault {
			half := 5 * time.Millisecond
			if setup.uneven {
				half = time.Duration(float64(half) * (0.5 + 2*p.draw()*p.draw()))
			}
			return emulator.Fault{Delay: half, ReplyDelay: half}
		})
		test(p)
		for _, q := range p.queues {
			assert.Zero(w, q.redelivered.Load(), "jobs of %s that had lost a receive", q.Name)
			assert.Empty(w, q.worker.seen(worker.EventReleased), "messages of %s that went back", q.Name)
		}
	})
}

// pool is a world with several queues whose workers share slots.
type pool struct {
	*world
	poolSetup
	shared *worker.Slots
	queues []*pooledQueue

	mu            sync.Mutex
	random        *rand.Rand
	running, peak int
}

// pooledQueue is a queue, its worker and the record of its jobs.
type pooledQueue struct {
	*sqsemu.Queue
	worker    *running
	protector *turnstile
	pollFault atomic.Pointer[emulator.Fault]

	polls, redelivered atomic.Int64
	jobs               []pooledJob // guarded by the pool's mutex
}

type pooledJob struct {
	id         string
	start, end time.Duration // end is zero while it runs
}

func (p *pool) draw() float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.random.Float64()
}

// add starts a worker on a new queue. A message's body is the mean length of its job.
func (p *pool) add(name string, cfg worker.Config) *pooledQueue {
	q := &pooledQueue{Queue: p.sqs.Create(name, sqsemu.QueueConfig{MaxReceives: 5}), protector: &turnstile{}}
	cfg.Queue, cfg.Slots, cfg.ShutdownGrace = q.URL, p.shared, time.Second
	if p.protected {
		cfg.Protector = q.protector
	}
	p.client = pooledClient{p.sqs.Client(nil), q}
	q.worker = p.start(cfg, func(ctx context.Context, m *worker.Message) error { return p.handle(ctx, q, m) })
	p.queues = append(p.queues, q)
	return q
}

// ranked adds three queues, in falling order of priority.
func (p *pool) ranked() (high, middle, low *pooledQueue) {
	return p.add("high", worker.Config{Priority: 2}), p.add("middle", worker.Config{Priority: 1}), p.add("low", worker.Config{})
}

func (p *pool) handle(ctx context.Context, q *pooledQueue, m *worker.Message) error {
	length, err := time.ParseDuration(m.Body)
	if err != nil {
		return err
	}
	if p.uneven {
		length = time.Duration(float64(length) * (0.1 + 3.6*p.draw()*p.draw()))
	}
	if m.ReceiveCount > 1 {
		q.redelivered.Add(1)
	}
	p.mu.Lock()
	at := len(q.jobs)
	q.jobs = append(q.jobs, pooledJob{id: m.ID, start: p.now()})
	p.running++
	p.peak = max(p.peak, p.running)
	p.mu.Unlock()

	select {
	case <-time.After(length):
	case <-ctx.Done():
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.running--
	q.jobs[at].end = p.now()
	return nil
}

// backlog sends jobs of one mean length, more than the slots can finish in so long.
func (p *pool) backlog(q *pooledQueue, job, lasting time.Duration) {
	for i := range p.slots*int(lasting/job)*5/4 + 4*p.slots {
		q.SendMessage(sqsemu.Message{Body: job.String(), GroupID: fmt.Sprint(i)})
	}
}

// slotsUsed is how many slots the queue's jobs kept, on average, over the last while.
func (p *pool) slotsUsed(q *pooledQueue, while time.Duration) float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	var total time.Duration
	for _, j := range q.jobs {
		if j.end == 0 {
			j.end = p.now()
		}
		total += max(0, j.end-max(j.start, p.now()-while))
	}
	return total.Seconds() / while.Seconds()
}

func (p *pool) shareUsed(q *pooledQueue, while time.Duration) float64 {
	return p.slotsUsed(q, while) / float64(p.slots)
}

func (p *pool) jobsOf(q *pooledQueue) []pooledJob {
	p.mu.Lock()
	defer p.mu.Unlock()
	return append([]pooledJob(nil), q.jobs...)
}

// takePeak returns the most jobs that ran at once since it was last called.
func (p *pool) takePeak() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	peak := p.peak
	p.peak = p.running
	return peak
}

// timeToStart sends one job, and returns how long it takes until the queue next starts one.
func (p *pool) timeToStart(q *pooledQueue, body string) time.Duration {
	p.Helper()
	before, sent := len(p.jobsOf(q)), p.now()
	q.Send(body)
	for len(p.jobsOf(q)) == before {
		if p.pass(100 * time.Millisecond); p.now() > sent+time.Hour {
			p.Fatalf("no job of %s started", q.Name)
		}
	}
	return p.jobsOf(q)[before].start - sent
}

func (w *world) sqsRequests() (n int) {
	for _, calls := range w.cloud.Calls() {
		n += calls
	}
	return n
}

// pooledClient counts one queue's polls, and can make them fail.
type pooledClient struct {
	worker.Client
	queue *pooledQueue
}

func (c pooledClient) ReceiveMessage(ctx context.Context, in *sqs.ReceiveMessageInput, opts ...func(*sqs.Options)) (*sqs.ReceiveMessageOutput, error) {
	c.queue.polls.Add(1)
	if in.WaitTimeSeconds == 0 {
		panic("a poll left its wait to the queue")
	}
	fault := c.queue.pollFault.Load()
	if fault == nil {
		return c.Client.ReceiveMessage(ctx, in, opts...)
	}
	select {
	case <-time.After(fault.Delay):
	case <-ctx.Done():
	}
	return nil, errors.Join(ctx.Err(), fault.Err)
}

// turnstile is a Protector that counts its holds, takes a moment to grant the first, and can be closed.
type turnstile struct {
	holds, grants, inReady atomic.Int64
	closed, wanted, lags   atomic.Bool // with lags, Ready returns a moment late
}

func (s *turnstile) Ready(ctx context.Context) error {
	s.inReady.Add(1)
	defer s.inReady.Add(-1)
	for s.closed.Load() {
		select {
		case <-time.After(time.Second - time.Duration(time.Now().Nanosecond())): // all look at the same moment
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if s.lags.Load() {
		time.Sleep(20 * time.Millisecond)
	}
	return nil
}

func (s *turnstile) Acquire(context.Context, time.Time) (func(), error) {
	if s.grants.Add(1) == 1 {
		time.Sleep(100 * time.Millisecond)
	}
	s.holds.Add(1)
	return sync.OnceFunc(func() { s.holds.Add(-1) }), nil
}

func (s *turnstile) WhyNotReady() string { return "" }
func (s *turnstile) WaitedFor() bool     { return s.wanted.Load() }
