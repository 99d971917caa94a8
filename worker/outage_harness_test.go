package worker_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

// outageShape is a time in which healthy jobs fail. The zero value has one worker of
// ten slots, a standard queue, jobs of a second and failures of 10 ms.
type outageShape struct {
	name string

	backlog int // jobs that are sent just before it begins
	trickle int // jobs that are sent evenly while it lasts
	groups  int // of a FIFO queue

	hits            func(job int, since time.Duration) bool // nil for every job, all the time
	err             error
	length, failure time.Duration // of a job that succeeds, and of one that fails

	workers, batch          int
	cfg                     worker.Config
	retention               time.Duration
	deny                    string
	deployEvery, crashEvery time.Duration
}

func everyOtherJob(job int, _ time.Duration) bool   { return job%2 == 0 }
func twoMinutesInThree(_ int, t time.Duration) bool { return t%(3*time.Minute) < 2*time.Minute }

type outageResult struct {
	jobs, deadLettered, expired, repeated int
	unlogged                              int           // dead letters whose id is in no line of the log
	recovery                              time.Duration // from the end until 95% were done, less one job's length
}

// outageRun is an outage under way.
type outageRun struct {
	*world
	outageShape
	lasts time.Duration
	logs  testenv.Logs

	mu       sync.Mutex
	done     map[int]time.Duration
	repeated int
}

// outageBegins lets the first jobs of a backlog start, so that they fail in flight.
const outageBegins = 500 * time.Millisecond

func (s outageShape) run(t *testing.T, maxReceives int, lasts time.Duration) (result outageResult) {
	t.Helper()
	s.length, s.cfg.Concurrency = cmp.Or(s.length, time.Second), cmp.Or(s.cfg.Concurrency, 10)
	scenarioOn(t, queueFor(s.groups), sqsemu.QueueConfig{MaxReceives: maxReceives, Retention: s.retention}, func(w *world) {
		o := &outageRun{world: w, outageShape: s, lasts: lasts, done: map[int]time.Duration{}}
		w.latency(10 * time.Millisecond)
		if s.deny != "" {
			w.cloud.Deny(s.deny)
		}
		for job := range s.backlog {
			o.sendJob(job)
		}
		for i := range cmp.Or(s.workers, 1) {
			w.cloud.Go(func(ctx context.Context) { o.supervise(ctx, i) })
		}
		for i := range s.trickle {
			o.sendJob(s.backlog + i)
			time.Sleep(lasts / time.Duration(s.trickle))
		}
		w.drain(6 * time.Hour)
		w.cloud.Close()
		result = o.result()
	})
	return result
}

func (o *outageRun) sendJob(job int) {
	m := sqsemu.Message{Body: strconv.Itoa(job)}
	if o.groups > 0 {
		m.GroupID = strconv.Itoa(job % o.groups)
	}
	o.queue.SendMessage(m)
}

// supervise keeps one machine's process running, and replaces or kills it while the outage lasts.
func (o *outageRun) supervise(ctx context.Context, machine int) {
	every := cmp.Or(o.deployEvery, o.crashEvery)
	for n := 0; ; n++ {
		p := o.cloud.Start(fmt.Sprint(machine, "-", n), nil, o.program)
		if every == 0 || o.now() > o.lasts {
			return
		}
		select {
		case <-time.After(upTo(every) + every/4):
		case <-ctx.Done():
			return
		}
		if o.crashEvery > 0 {
			p.Kill()
		} else {
			p.Stop(30 * time.Second)
		}
	}
}

func (o *outageRun) program(ctx context.Context, p *emulator.Process) (err error) {
	cfg := o.cfg
	cfg.Queue, cfg.Logger = o.queue.ARN, o.logs.Logger() // an ARN has the Region, which a real client would know
	var w *worker.Worker
	if o.batch > 0 {
		w, err = worker.NewBatch(o.sqs.Client(p), func(ctx context.Context, batch []*worker.Message) error {
			return o.handle(ctx, p, batch...)
		}, cfg, worker.BatchConfig{Size: o.batch})
	} else {
		w, err = worker.New(o.sqs.Client(p), func(ctx context.Context, m *worker.Message) error { return o.handle(ctx, p, m) }, cfg)
	}
	if !assert.NoError(o, err) {
		return err
	}
	return w.Run(ctx)
}

// handle needs what is down at its start and at its end.
func (o *outageRun) handle(ctx context.Context, p *emulator.Process, messages ...*worker.Message) error {
	jobs := make([]int, len(messages))
	for i, m := range messages {
		jobs[i], _ = strconv.Atoi(m.Body)
	}
	failsAtOnce, length := slices.ContainsFunc(jobs, o.isDown), o.length
	if failsAtOnce {
		length = upTo(cmp.Or(o.failure, 10*time.Millisecond))
	}
	select {
	case <-time.After(length):
	case <-ctx.Done():
		return ctx.Err()
	case <-p.Dead():
		return errBoom
	}
	if failsAtOnce || slices.ContainsFunc(jobs, o.isDown) {
		return cmp.Or(o.err, errDatabaseDown)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, job := range jobs {
		if _, again := o.done[job]; again {
			o.repeated++
		}
		o.done[job] = o.now()
	}
	return nil
}

func (o *outageRun) isDown(job int) bool {
	since := o.now() - outageBegins
	return since >= 0 && since < o.lasts && (o.hits == nil || o.hits(job, since))
}

func (o *outageRun) result() outageResult {
	o.mu.Lock()
	defer o.mu.Unlock()
	depth := o.queue.Depth()
	r := outageResult{jobs: o.backlog + o.trickle, deadLettered: depth.DeadLettered, expired: depth.Expired, repeated: o.repeated}
	assert.GreaterOrEqual(o, len(o.done)+r.deadLettered+r.expired, r.jobs, "a job is lost")
	if times := slices.Sorted(maps.Values(o.done)); len(times) > 0 {
		r.recovery = max(0, times[(len(times)*95+99)/100-1]-outageBegins-o.lasts-o.length)
	}
	r.unlogged = len(o.deadLettersNotIn(o.logs.String()))
	return r
}

// assertPromises holds a result to what docs/outages.md says of its shape.
func (s outageShape) assertPromises(t *testing.T, r outageResult, lasts time.Duration) {
	t.Helper()
	assert.Zero(t, r.expired, "expired")
	if s.crashEvery > 0 { // SQS counts the receive of each message that dies with a process
		assert.LessOrEqual(t, r.deadLettered, max(1, r.jobs/100), "dead-lettered")
	} else {
		assert.Zero(t, r.repeated, "ran twice")
		assert.Zero(t, r.unlogged, "dead-lettered without a log line")
		if s.retentionPermits(lasts) {
			assert.Zero(t, r.deadLettered, "dead-lettered")
		}
	}
	if copies := s.groups == 0 && !s.cfg.NoCopies && s.deny != sendCall; copies || s.deployEvery+s.crashEvery == 0 {
		assert.LessOrEqual(t, r.recovery, 5*time.Minute, "until 95% were done")
	}
}

func (s outageShape) retentionPermits(lasts time.Duration) bool {
	return s.retention == 0 || lasts < s.retention/4*3
}
