package terraform

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	aas "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling"
	aastypes "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/emulator/scalingemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/scaling"
)

var discard = slog.New(slog.DiscardHandler)

// stack is a stack on the emulator, with the settings that its files give.
type stack struct {
	*emulator.Cloud
	fleet
	t       *testing.T
	dir     string
	queue   *sqsemu.Queue
	metrics *scalingemu.Service
	config  scaling.Config
	ledger  ledger.Ledger
}

type fleet interface {
	SetDesired(int)
	Running() int
	Deploy(emulator.Program)
	Deploying() bool
}

// onEachStack runs test on virtual time, on a fleet of no workers and with no policy.
func onEachStack(t *testing.T, test func(*testing.T, *stack)) {
	for dir, create := range map[string]func(*stack){"fargate": (*stack).createService, "asg": (*stack).createGroup} {
		t.Run(dir, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &stack{Cloud: emulator.New(), t: t, dir: dir}
				defer s.Close()
				receives := number(t, settingDefault(t, "max_receive_count"))
				queues := sqsemu.New(s.Cloud)
				s.queue = queues.Create("jobs", sqsemu.QueueConfig{MaxReceives: receives, DeadLetters: queues.Create("jobs-dead", sqsemu.QueueConfig{})})
				s.metrics = scalingemu.New(s.Cloud, scalingemu.Options{})
				s.metrics.AddQueue(s.queue)
				s.config = scaling.Config{Queue: "jobs", Wait: time.Minute, Job: time.Minute, Startup: s.startup()}
				create(s)
				test(t, s)
			})
		})
	}
}

func (s *stack) file(name string) source { return open(s.t, s.dir+"/"+name) }

// platform is "ecs" or "asg".
func (s *stack) platform() string { return s.file("main.tf").word("platform") }

// startup is the default in module worker's table of platforms.
func (s *stack) startup() time.Duration {
	return source{s.t, find(s.t, read(s.t, "modules/worker/main.tf"), s.platform()+` = \{ (startup_seconds = \d+),`)}.seconds("startup_seconds")
}

func settingDefault(t *testing.T, name string) string {
	return find(t, read(t, "modules/worker/variables.tf"), `(?m)^ *`+name+` *= optional\(\w+, (.*)\)$`)
}

func (s *stack) createService() {
	file := s.file("service.tf")
	cluster := ecsemu.New(s.Cloud, ecsemu.Options{
		Name: "jobs", ContainerInsights: file.block(`resource "aws_ecs_cluster" "this"`).word("value"),
	})
	service := cluster.CreateService(ecsemu.ServiceConfig{
		Name: "jobs", StartUp: s.config.Startup, LaunchType: file.word("launch_type"), StopTimeout: file.seconds("stopTimeout"),
		MinPercent: file.number("deployment_minimum_healthy_percent"), MaxPercent: file.number("deployment_maximum_percent"),
	}, s.consumer)
	s.metrics.AddService(cluster, service)
	s.fleet, s.config.ECS = service, "jobs/jobs"
	_, err := aas.NewFromConfig(s.Config()).RegisterScalableTarget(s.t.Context(), &aas.RegisterScalableTargetInput{
		ServiceNamespace: aastypes.ServiceNamespaceEcs, ScalableDimension: aastypes.ScalableDimensionECSServiceDesiredCount,
		ResourceId: new("service/jobs/jobs"), MinCapacity: new(int32(0)), MaxCapacity: new(int32(10)),
	})
	require.NoError(s.t, err)
}

func (s *stack) createGroup() {
	file, unit := s.file("group.tf"), s.file("holdfast.service")
	api := asgemu.New(s.Cloud, asgemu.Config{})
	group := api.Create("jobs", asgemu.GroupConfig{
		MachineConfig: asgemu.MachineConfig{Boot: s.config.Startup, Restart: unit.seconds("RestartSec"), StopTimeout: unit.seconds("TimeoutStopSec")},
		Program:       s.consumer, Max: 10, EnabledMetrics: file.list("enabled_metrics"), HealthCheckGrace: s.config.Startup,
		Hooks: []asgemu.Hook{
			{Name: file.word("launch_hook"), Launch: true, Timeout: file.seconds("launch_timeout")},
			{Name: file.word("termination_hook"), Timeout: file.seconds("termination_timeout"), Continue: true},
		},
		WarmPool: asgemu.WarmPool{Prepared: s.file("variables.tf").block(`variable "warm_workers"`).number("default"), Reuse: true},
		Refresh:  asgemu.RefreshConfig{MinHealthy: file.number("min_healthy_percentage"), MaxHealthy: file.number("max_healthy_percentage")},
	})
	s.metrics.AddGroup(api, group)
	s.fleet, s.config.ASG = group, "jobs"
}

// consumer is the program that the stacks deploy, with jobs of 5 minutes.
func (s *stack) consumer(ctx context.Context, p *emulator.Process) error {
	guard, err := protect.Detect(ctx, p.Config(), protect.Config{Logger: discard})
	if err != nil {
		return err
	}
	defer guard.Close()
	w, err := worker.New(sqs.NewFromConfig(p.Config()), func(ctx context.Context, m *worker.Message) error {
		return s.ledger.Work(ctx, p, m.ID, 5*time.Minute)
	}, worker.Config{Queue: s.queue.Name, Protector: guard, Logger: discard})
	if err != nil {
		return err
	}
	// A slow poll of metadata keeps the test quick.
	return lifecycle.Run(ctx, p.Config(), lifecycle.Config{PollInterval: 30 * time.Second, Logger: discard}, w)
}

func (s *stack) await(what string, done func() bool) {
	s.t.Helper()
	for start := time.Now(); !done(); time.Sleep(10 * time.Second) {
		require.Less(s.t, time.Since(start), 2*time.Hour, "waiting for %s", what)
	}
}

func TestTheSetUpCheckFindsNothing(t *testing.T) {
	onEachStack(t, func(t *testing.T, s *stack) {
		p, err := scaling.NewPolicy(s.config)
		require.NoError(t, err)
		require.NoError(t, p.Apply(t.Context(), s.Config()))

		// These are the limits that docs/deploy.md gives.
		report, err := scaling.Check(t.Context(), s.Config(), s.config, scaling.CheckConfig{LongestJob: 12 * time.Hour, ShutdownGrace: 100 * time.Second})
		require.NoError(t, err)
		assert.Empty(t, report.Findings)
	})
}

func TestSystemdAllowsTheStopThatFargateDoes(t *testing.T) {
	assert.Equal(t, open(t, "fargate/service.tf").seconds("stopTimeout"), open(t, "asg/holdfast.service").seconds("TimeoutStopSec"))
}

func TestTheHooksModuleMakesTheStacksHooks(t *testing.T) {
	stack, module := open(t, "asg/group.tf"), open(t, "modules/hooks/main.tf")
	termination := module.block(`resource "aws_autoscaling_lifecycle_hook" "termination"`)
	assert.Equal(t, stack.word("termination_hook"), termination.word("name"))
	assert.Equal(t, stack.word("termination_timeout"), termination.word("heartbeat_timeout"))
	assert.Equal(t, stack.word("launch_hook"), module.block(`resource "aws_autoscaling_lifecycle_hook" "launch"`).word("name"))
}

func TestTheDocsGiveEverySetting(t *testing.T) {
	documented := matches(read(t, "../../docs/deploy.md"), "`(\\w+)(?: = \\w+)?`")
	for path, pattern := range map[string]string{
		"modules/worker/variables.tf":      `(?m)^ +(\w+) += (?:optional|number|string|list)\b`,
		"fargate/variables.tf":             `variable "(\w+)"`,
		"asg/variables.tf":                 `variable "(\w+)"`,
		"modules/permissions/variables.tf": `variable "(\w+)"`,
		"modules/policy/variables.tf":      `variable "(\w+)"`,
		"modules/scaler/variables.tf":      `variable "(\w+)"`,
		"modules/tracker/variables.tf":     `variable "(\w+)"`,
		"modules/hooks/variables.tf":       `variable "(\w+)"`,
		"modules/alarms/variables.tf":      `variable "(\w+)"`,
	} {
		names := slices.DeleteFunc(matches(read(t, path), pattern), func(name string) bool { return name == "type" })
		require.NotEmpty(t, names, path)
		assert.Subset(t, documented, names, path)
	}
}
