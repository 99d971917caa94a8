package scaling_test

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	aas "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/emulator/scalingemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/scaling"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var discard = slog.New(slog.DiscardHandler)

// setup says how a rig differs from a sound fleet of 0 to 50 workers that take a minute to start.
type setup struct {
	asg     bool
	queue   string // "jobs"
	metrics scalingemu.Options

	idle        bool // the workers take no messages
	unprotected bool // they take them without protection
	unbounded   bool // the service is not a scalable target
	slots       int  // of one worker: 1
	maxReceives int
	retention   time.Duration
	cluster     ecsemu.Options
	service     ecsemu.ServiceConfig
	group       func(*asgemu.GroupConfig)
}

// rig is a queue and a fleet of real workers. Each message's body is the time that its job takes.
type rig struct {
	*emulator.Cloud
	fleet
	t       *testing.T
	cfg     scaling.Config // for a target of 31
	logs    testenv.Logs
	sqs     *sqsemu.Service
	queue   *sqsemu.Queue
	mail    *sqsemu.Queue // a second queue, or nil
	program emulator.Program
	metrics *scalingemu.Service
	ledger  ledger.Ledger
	canned  *cannedReply

	cluster *ecsemu.Cluster
	service *ecsemu.Service
	groups  *asgemu.Service
	group   *asgemu.Group
}

type fleet interface {
	Desired() int
	SetDesired(int)
	Running() int
	Deploy(emulator.Program)
	Deploying() bool
}

func onBothFleets(t *testing.T, s setup, test func(*testing.T, *rig)) {
	t.Helper()
	t.Run("ECS", func(t *testing.T) { s.asg = false; s.run(t, test) })
	t.Run("ASG", func(t *testing.T) { s.asg = true; s.run(t, test) })
}

func (s setup) run(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Cloud: emulator.New(), t: t}
		t.Cleanup(r.Close)
		r.sqs = sqsemu.New(r.Cloud)
		r.queue = r.sqs.Create(cmp.Or(s.queue, "jobs"), sqsemu.QueueConfig{
			MaxReceives: cmp.Or(s.maxReceives, 3), DeadLetters: r.sqs.Create("dead", sqsemu.QueueConfig{}), Retention: s.retention,
		})
		r.cfg = scaling.Config{Queue: r.queue.Name, Wait: 120 * time.Second, Job: 4 * time.Second, Concurrency: s.slots, Logger: r.logs.Logger()}
		r.metrics = scalingemu.New(r.Cloud, s.metrics)
		r.metrics.AddQueue(r.queue)
		if r.program = r.newProgram(s); s.asg {
			r.createGroup(s)
		} else {
			r.createService(s)
		}
		time.Sleep(time.Second) // off the minute, on which the emulator acts
		test(t, r)
	})
}

func (r *rig) createService(s setup) {
	s.cluster.ContainerInsights, s.service.StartUp = cmp.Or(s.cluster.ContainerInsights, "enabled"), time.Minute
	r.cluster = ecsemu.New(r.Cloud, s.cluster)
	r.service = r.cluster.CreateService(s.service, r.program)
	r.fleet, r.cfg.ECS = r.service, "default/worker"
	r.metrics.AddService(r.cluster, r.service)
	if !s.unbounded {
		r.setBounds(0, 50)
	}
}

func (r *rig) createGroup(s setup) {
	cfg := asgemu.GroupConfig{
		MachineConfig: asgemu.MachineConfig{Boot: time.Minute}, Program: r.program, Max: 50,
		EnabledMetrics: []string{"GroupInServiceInstances"}, HealthCheckGrace: 5 * time.Minute,
	}
	if s.group != nil {
		s.group(&cfg)
	}
	r.groups = asgemu.New(r.Cloud, asgemu.Config{})
	r.group = r.groups.Create("workers", cfg)
	r.fleet, r.cfg.ASG = r.group, "workers"
	r.metrics.AddGroup(r.groups, r.group)
}

func (r *rig) newProgram(s setup) emulator.Program {
	return func(ctx context.Context, p *emulator.Process) error {
		if s.idle {
			<-ctx.Done()
			return nil
		}
		cfg := worker.Config{Queue: r.queue.Name, Concurrency: max(s.slots, 1), Logger: discard}
		if !s.unprotected {
			guard, err := protect.Detect(ctx, p.Config(), protect.Config{Logger: discard})
			if err != nil {
				return err
			}
			defer guard.Close()
			cfg.Protector = guard
		}
		configs := []worker.Config{cfg}
		if r.mail != nil {
			cfg.Slots = worker.NewSlots(cfg.Concurrency)
			configs = []worker.Config{cfg, cfg}
			configs[1].Queue, configs[1].Priority = r.mail.Name, 1
		}
		var workers []*worker.Worker
		for _, cfg := range configs {
			w, err := worker.New(r.sqs.Client(p), func(ctx context.Context, m *worker.Message) error {
				length, err := time.ParseDuration(m.Body)
				return cmp.Or(err, r.ledger.Work(ctx, p, m.ID, length))
			}, cfg)
			if err != nil {
				return err
			}
			workers = append(workers, w)
		}
		var runs errgroup.Group
		for _, w := range workers {
			runs.Go(func() error { return w.Run(ctx) })
		}
		return runs.Wait()
	}
}

// cannedReply answers the requests that match, and passes the rest to the emulator.
type cannedReply struct {
	next        aws.HTTPClient
	match, body string
	status      int
}

func (c *cannedReply) Do(request *http.Request) (*http.Response, error) {
	text, err := httputil.DumpRequest(request, true)
	if err != nil || !bytes.Contains(text, []byte(c.match)) {
		return c.next.Do(request)
	}
	return &http.Response{StatusCode: c.status, Body: io.NopCloser(strings.NewReader(c.body))}, nil
}

// answer gives a reply that the emulator cannot, to every request that contains match.
func (r *rig) answer(match string, status int, body string) {
	r.canned = &cannedReply{r.Cloud.Config().HTTPClient, match, body, status}
}

func (r *rig) Config() aws.Config {
	cfg := r.Cloud.Config()
	if r.canned != nil {
		cfg.HTTPClient = r.canned
	}
	return cfg
}

// setBounds changes the fleet's bounds, as a scheduled action does.
func (r *rig) setBounds(least, most int) {
	if r.group != nil {
		r.group.SetBounds(least, most)
		return
	}
	r.register(aas.RegisterScalableTargetInput{MinCapacity: new(int32(least)), MaxCapacity: new(int32(most))})
}

func (r *rig) register(in aas.RegisterScalableTargetInput) {
	in.ServiceNamespace, in.ScalableDimension, in.ResourceId = "ecs", "ecs:service:DesiredCount", new("service/"+r.cfg.ECS)
	_, err := aas.NewFromConfig(r.Config()).RegisterScalableTarget(r.t.Context(), &in)
	require.NoError(r.t, err)
}

func (r *rig) send(n int, length time.Duration) {
	for range n {
		r.queue.Send(length.String())
	}
}

// applyPolicy puts the policy for r.cfg, after any changes to it.
func (r *rig) applyPolicy(changes ...func(*scaling.Policy)) *scaling.Policy {
	policy, err := scaling.NewPolicy(r.cfg)
	require.NoError(r.t, err)
	for _, change := range changes {
		change(policy)
	}
	require.NoError(r.t, policy.Apply(r.t.Context(), r.Config()))
	return policy
}

func (r *rig) scaler() *scaling.Scaler {
	scaler, err := scaling.NewScaler(r.Config(), r.cfg)
	require.NoError(r.t, err)
	return scaler
}

// runScaler runs one until the test ends.
func (r *rig) runScaler() {
	scaler := r.scaler()
	r.Go(func(ctx context.Context) { assert.NoError(r.t, scaler.Run(ctx)) })
	synctest.Wait()
}

// await returns how long it took, to the second, until done. It fails the test after limit.
func (r *rig) await(limit time.Duration, done func() bool) time.Duration {
	r.t.Helper()
	start := time.Now()
	for synctest.Wait(); !done(); synctest.Wait() {
		if time.Since(start) >= limit {
			r.t.Fatalf("not done after %v: desired %d, running %d, queue %+v", limit, r.Desired(), r.Running(), r.queue.Depth())
		}
		time.Sleep(time.Second)
	}
	return time.Since(start)
}

// extent returns the lowest and highest desired count over the next span.
func (r *rig) extent(span time.Duration) (lowest, highest int) {
	lowest, highest = r.Desired(), r.Desired()
	for end := time.Now().Add(span); time.Now().Before(end); {
		time.Sleep(time.Second)
		lowest, highest = min(lowest, r.Desired()), max(highest, r.Desired())
	}
	return lowest, highest
}

func (r *rig) awake() bool   { return r.Desired() > 0 }
func (r *rig) atZero() bool  { return r.Desired() == 0 && r.Running() == 0 }
func (r *rig) drained() bool { return r.queue.Depth().Unsettled() == 0 }
func (r *rig) busy(n int) func() bool {
	return func() bool { return r.queue.Depth().InFlight == n }
}
