package faulttest_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/testground/emulator"
	"github.com/holdfast/holdfast/internal/testground/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

var (
	first = flag.Uint64("first", 1, "the first seed")
	seeds = flag.Uint64("seeds", 40, "how many seeds to run")
	logs  = flag.Bool("logs", false, "print the workers' logs for a seed that fails")
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestPromisesHoldUnderSeededFaults(t *testing.T) {
	var mu sync.Mutex
	total := map[string]int{}
	t.Cleanup(func() { t.Logf("%d seeds saw %v", *seeds, total) })

	for seed := *first; seed < *first+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			defer func() {
				if p := recover(); p != nil { // synctest's way to say that goroutines remain
					t.Errorf("no goroutine remains: %v", p)
				}
				if t.Failed() {
					t.Logf("seed %d: %+v", seed, newPlan(seed))
				}
			}()
			synctest.Test(t, func(t *testing.T) {
				seen := runTrial(t, seed)
				mu.Lock()
				defer mu.Unlock()
				for what, n := range seen {
					total[what] += n
				}
			})
		})
	}
}

// trial is one seed's world.
type trial struct {
	plan
	dice     *dice
	cloud    *emulator.Cloud
	sqs      *sqsemu.Service
	queue    *sqsemu.Queue
	platform platform
	referee  *referee
	storming atomic.Bool
	logs     testenv.Logs

	mu      sync.Mutex
	members []*member
}

// member is one process's worker.
type member struct {
	*worker.Worker
	process *emulator.Process
	inRun   atomic.Bool
	running atomic.Int32 // handlers
}

func (m *member) dead() bool { return isClosed(m.process.Dead()) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Run notes when the worker is at work.
func (m *member) Run(ctx context.Context) error {
	m.inRun.Store(true)
	defer m.inRun.Store(false)
	return m.Worker.Run(ctx)
}

// runTrial returns counts of what happened, to show that the faults bite.
func runTrial(t *testing.T, seed uint64) map[string]int {
	tr := &trial{plan: newPlan(seed), dice: newDice(seed, 1), cloud: emulator.New()}
	tr.referee = newReferee(t, tr)
	tr.sqs = sqsemu.New(tr.cloud)
	tr.queue = tr.sqs.Create(map[bool]string{false: "jobs", true: "jobs.fifo"}[tr.FIFO], sqsemu.QueueConfig{
		MaxReceives: tr.MaxReceives, HonorStaleHandles: tr.OtherReading, EntryFault: tr.entryFault, Observe: tr.referee.changed,
	})
	tr.cloud.Inject(tr.callFault)
	tr.cloud.Inject(tr.referee.called)
	tr.storming.Store(true)
	tr.platform = newPlatform(tr)
	tr.platform.resize(tr.Workers)

	tr.storm()
	tr.storming.Store(false)
	tr.platform.resize(tr.Workers)

	// Long enough for one slot to run every job twice, after the longest hold and backoff.
	limit := time.Now().Add(time.Hour + time.Duration(2*tr.Messages)*slices.Max(tr.Longest))
	// A deployment is not rest: its new tasks test protection before they poll.
	for (tr.queue.Depth().Unsettled() > 0 || tr.platform.deploying()) && time.Now().Before(limit) {
		time.Sleep(5 * time.Second)
	}
	tr.aftershock()
	time.Sleep(slices.Max(tr.Longest) + 90*time.Second) // for a duplicate's run, then a delete's or a guard's last retry
	tr.referee.atRest()
	if tr.Platform == "bare" { // where every worker is in service
		tr.fillSlots()
	}

	tr.cloud.Close()
	time.Sleep(slices.Max(tr.Longest)) // for abandoned handlers
	seen := tr.referee.finish()
	if t.Failed() && *logs {
		t.Log(tr.logs.String())
	}
	return seen
}

// probe is the body of a job that takes probeLength, which outlasts a needless fetch ahead and its hand-back.
const probe, probeLength = "probe", 10 * time.Second

// fillSlots checks that the storm cost no worker a slot.
func (tr *trial) fillSlots() {
	for n := range tr.Workers * tr.Concurrency {
		tr.queue.SendMessage(sqsemu.Message{Body: probe, GroupID: fmt.Sprint(probe, n)})
	}
	time.Sleep(probeLength - time.Second)
	for _, m := range tr.living() {
		tr.referee.check(int(m.running.Load()) == tr.Concurrency, "once faults end, every slot takes work", m.process.ID)
	}
	time.Sleep(probeLength)
}

// program is the README's common case, with the plan's settings.
func (tr *trial) program(ctx context.Context, p *emulator.Process) error {
	awsCfg, log := p.Config(), slog.New(slog.DiscardHandler)
	if *logs {
		log = tr.logs.Logger().With("machine", p.ID)
	}
	guard, err := protect.Detect(ctx, awsCfg, protect.Config{BestEffort: tr.BestEffort, Logger: log})
	if err != nil {
		return err
	}
	defer guard.Close()

	var client worker.Client = tr.sqs.Client(p)
	if tr.SDK {
		client = sqs.NewFromConfig(awsCfg)
	}
	m := &member{process: p}
	m.Worker, err = worker.New(watchedClient{client, tr.referee}, tr.handler(m), worker.Config{
		Queue: tr.queue.Name, Concurrency: tr.Concurrency, MinLease: tr.MinLease, JobTimeout: tr.JobTimeout, ShutdownGrace: tr.Grace,
		Protector: guard, Logger: log, OnEvent: func(e worker.Event) { tr.referee.reported(m, e) },
	})
	if err != nil {
		return err
	}
	tr.mu.Lock()
	tr.members = append(tr.members, m)
	tr.mu.Unlock()

	defer tr.referee.timeStop(ctx, m)()
	return lifecycle.Run(ctx, awsCfg, lifecycle.Config{PollInterval: 30 * time.Second, Logger: log}, m)
}

func (tr *trial) living() []*member {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.members = slices.DeleteFunc(tr.members, (*member).dead)
	return slices.Clone(tr.members)
}

// handler misbehaves in every way that the plan allows, until the storm ends.
func (tr *trial) handler(m *member) worker.Handler {
	return func(ctx context.Context, msg *worker.Message) error {
		run := tr.referee.started(ctx, m, msg)
		defer tr.referee.ended(run)
		roll := func(p float64) bool { return tr.storming.Load() && tr.dice.chance(p) }

		work := ctx
		var stopping <-chan struct{}
		if roll(tr.Deaf) {
			work = context.WithoutCancel(ctx)
		} else if roll(tr.Saves) {
			stopping = worker.Stopping(ctx)
		}
		select {
		case <-time.After(tr.jobLength(msg)):
		case <-stopping:
			return worker.ErrShutdown
		case <-work.Done():
			return work.Err()
		}

		switch {
		case roll(tr.Panics):
			panic("in the handler")
		case roll(tr.Fails):
			return pick(tr.dice, strconv.ErrSyntax, worker.RetryAfter(tr.dice.upTo(20*time.Second), nil))
		}
		tr.referee.succeeded(run)
		if roll(tr.Discards) {
			return worker.Discard(nil)
		}
		return nil
	}
}

func (tr *trial) jobLength(msg *worker.Message) time.Duration {
	if msg.Body == probe {
		return probeLength
	}
	longest := pick(tr.dice, tr.Longest...)
	if !tr.storming.Load() && tr.JobTimeout > 0 { // to overrun is a fault too
		longest = min(longest, tr.JobTimeout)
	}
	return tr.dice.upTo(longest)
}
