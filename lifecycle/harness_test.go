package lifecycle_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	describe  = "autoscaling:DescribeAutoScalingInstances"
	listHooks = "autoscaling:DescribeLifecycleHooks"
	heartbeat = "autoscaling:RecordLifecycleActionHeartbeat"
	complete  = "autoscaling:CompleteLifecycleAction"

	inService  = types.LifecycleStateInService
	terminated = types.LifecycleStateTerminated
	noRestart  = -1
)

// Both have the shortest timeout that AWS allows, and so a global one of 50 minutes.
var (
	terminationHook = asgemu.Hook{Name: "holdfast", Timeout: 30 * time.Second}
	launchHook      = asgemu.Hook{Name: "holdfast-launch", Launch: true, Timeout: 30 * time.Second}
	bothHooks       = []asgemu.Hook{launchHook, terminationHook}

	unavailable = emulator.Fault{Err: emulator.Errorf(503, "ServiceUnavailable", "try later")}
	throttled   = emulator.Fault{Err: emulator.Errorf(400, "Throttling", "Rate exceeded")}
)

// world is an account with a queue and, once started, a group.
type world struct {
	*testing.T
	*emulator.Cloud
	asg    *asgemu.Service
	sqs    *sqsemu.Service
	queue  *sqsemu.Queue
	group  *asgemu.Group
	jobs   ledger.Ledger
	logs   testenv.Logs
	cfg    lifecycle.Config
	lagged bool

	events  journal[string]
	results journal[error] // of lifecycle.Run
}

func simulate(t *testing.T, scenario func(w *world)) { simulateWith(t, asgemu.Config{}, scenario) }

// underBothReadings also runs a scenario with the other answer to all that AWS leaves unsettled.
func underBothReadings(t *testing.T, scenario func(w *world)) {
	t.Run("prompt", func(t *testing.T) { simulate(t, scenario) })
	t.Run("lagging", func(t *testing.T) {
		simulateWith(t, asgemu.Config{TakeAfter: 20 * time.Second, DecisionLag: 5 * time.Second, QuietMetadata: true}, func(w *world) {
			w.lagged = true
			scenario(w)
		})
	})
}

func simulateWith(t *testing.T, reading asgemu.Config, scenario func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, Cloud: emulator.New()}
		defer w.Close()
		w.asg, w.sqs = asgemu.New(w.Cloud, reading), sqsemu.New(w.Cloud)
		w.queue, w.cfg.Logger = w.sqs.Create("jobs", sqsemu.QueueConfig{}), w.logs.Logger()
		defer func() {
			if t.Failed() {
				t.Log(w.logs.String(), w.events.all())
			}
		}()
		scenario(w)
	})
}

// start makes a group of one, or none if it has a warm pool, and returns its first instance.
// Only that instance runs the program, so that its replacement stays out of the story.
func (w *world) start(cfg asgemu.GroupConfig, program emulator.Program) *asgemu.Instance {
	if cfg.WarmPool == (asgemu.WarmPool{}) {
		cfg.Desired = 1
	}
	if w.lagged {
		cfg.TargetLag = 8 * time.Second
	}
	if cfg.Restart == 0 {
		cfg.Restart = noRestart
	}
	cfg.Program = func(ctx context.Context, p *emulator.Process) error {
		if p.ID != w.asg.Group("workers").Instances()[0].ID {
			return nil
		}
		return program(ctx, p)
	}
	w.group = w.asg.Create("workers", cfg)
	return w.asg.Instance(w.group.Instances()[0].ID)
}

// serving is start, up to when the instance has been in service for a while.
func (w *world) serving(program emulator.Program, hooks ...asgemu.Hook) *asgemu.Instance {
	i := w.start(asgemu.GroupConfig{Hooks: hooks}, program)
	w.pass(time.Minute)
	require.Equal(w, inService, i.Snapshot().State)
	return i
}

// program runs the services under lifecycle.
func (w *world) program(services ...lifecycle.Service) emulator.Program {
	return func(ctx context.Context, p *emulator.Process) error {
		err := lifecycle.Run(ctx, p.Config(), w.cfg, services...)
		w.results.add(err)
		return err
	}
}

// consumer is the common case: a worker and a guard under lifecycle. A message's body is its job's length.
func (w *world) consumer(around ...func(ctx context.Context)) emulator.Program {
	return func(ctx context.Context, p *emulator.Process) error {
		guard, err := protect.Detect(ctx, p.Config(), protect.Config{Logger: w.cfg.Logger})
		if err != nil {
			w.results.add(err)
			return err
		}
		defer guard.Close()
		handle := func(ctx context.Context, m *worker.Message) error {
			s := w.asg.Instance(p.ID).Snapshot()
			w.events.add(fmt.Sprintf("job starts: %s, protected %t", s.State, s.Protected))
			for _, f := range around {
				f(ctx)
			}
			length, _ := time.ParseDuration(m.Body)
			return w.jobs.Work(ctx, p, m.ID, length)
		}
		consumer, err := worker.New(w.sqs.Client(p), handle, worker.Config{Queue: "jobs", Protector: guard, Logger: w.cfg.Logger})
		assert.NoError(w, err)
		return w.program(consumer)(ctx, p)
	}
}

// warmUp sets a Warmup that takes d and returns err.
func (w *world) warmUp(d time.Duration, err error) {
	w.cfg.Warmup = func(ctx context.Context, target string) error {
		w.events.add("warm up for " + target)
		return cmp.Or(wait(ctx, d), err)
	}
}

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// until passes time until the instance is in a state.
func (w *world) until(i *asgemu.Instance, state types.LifecycleState, within time.Duration) {
	w.Helper()
	for end := time.Now().Add(within); i.Snapshot().State != state; w.pass(time.Second) {
		require.True(w, time.Now().Before(end), "still %s, not %s, after %v", i.Snapshot().State, state, within)
	}
}

// action returns the first instance's last action for a hook.
func (w *world) action(hook asgemu.Hook) asgemu.Action {
	w.Helper()
	for _, a := range slices.Backward(w.group.Actions()) {
		if a.Hook == hook.Name && a.Instance == w.group.Instances()[0].ID {
			return a
		}
	}
	require.FailNow(w, "the hook never fired", hook.Name)
	return asgemu.Action{}
}

// answered asserts that the hook's last action was completed, not timed out.
func (w *world) answered(hook asgemu.Hook, result string) asgemu.Action {
	w.Helper()
	a := w.action(hook)
	assert.False(w, a.TimedOut, "%s timed out", hook.Name)
	assert.Equal(w, result, a.Result, hook.Name)
	return a
}

// result returns what the only Run returned.
func (w *world) result() error {
	w.Helper()
	require.Len(w, w.results.all(), 1, "Runs that have returned")
	return w.results.all()[0]
}

func (w *world) apiCalls() (n int) {
	for action, count := range w.Calls() {
		if strings.HasPrefix(action, "autoscaling:") {
			n += count
		}
	}
	return n
}

// service makes a Service whose drain takes d.
func (w *world) service(d time.Duration) lifecycle.Service {
	return funcs{
		run: func(ctx context.Context) error {
			w.events.add("run")
			<-ctx.Done()
			w.events.add("stop")
			return ctx.Err()
		},
		drain: func(ctx context.Context) error {
			w.events.add("drain")
			return wait(ctx, d)
		},
	}
}

type funcs struct{ run, drain func(context.Context) error }

func (f funcs) Run(ctx context.Context) error   { return f.run(ctx) }
func (f funcs) Drain(ctx context.Context) error { return f.drain(ctx) }

func idle(ctx context.Context) error { return wait(ctx, emulator.Forever) }

func wait(ctx context.Context, d time.Duration) error {
	if d == 0 { // under synctest, timers that are due at once can crash the race detector
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}
