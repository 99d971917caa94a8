package scalingemu_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	aas "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling"
	"github.com/aws/aws-sdk-go-v2/service/applicationautoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/scalingemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/scaling"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A published run on real Fargate tried these two, with a target of 2, at most
// five tasks, and jobs of 20 s.
const (
	unfilled = "IF(running > 0, backlog / running, backlog)"
	filled   = "IF(FILL(running, 0) > 0, backlog / FILL(running, 0), backlog)"

	job  = 20 * time.Second
	wait = job // for which Holdfast's target is 2 as well
)

// lab is that run's set-up.
type lab struct {
	*scalingemu.Service
	t       *testing.T
	cloud   *emulator.Cloud
	client  *aas.Client
	queue   *sqsemu.Queue
	service *ecsemu.Service
}

func inLab(t *testing.T, opts scalingemu.Options, messages int, test func(*testing.T, lab)) {
	synctest.Test(t, func(t *testing.T) {
		cloud := emulator.New()
		defer cloud.Close()
		queues, cluster := sqsemu.New(cloud), ecsemu.New(cloud, ecsemu.Options{ContainerInsights: "enabled"})
		l := lab{Service: scalingemu.New(cloud, opts), t: t, cloud: cloud, client: aas.NewFromConfig(cloud.Config())}
		l.queue = queues.Create("jobs", sqsemu.QueueConfig{Visibility: time.Minute})
		l.service = cluster.CreateService(ecsemu.ServiceConfig{StartUp: 30 * time.Second}, func(ctx context.Context, p *emulator.Process) error {
			w, err := worker.New(queues.Client(p), func(ctx context.Context, _ *worker.Message) error {
				backoff.Sleep(ctx, job)
				return ctx.Err()
			}, worker.Config{Queue: "jobs", Logger: slog.New(slog.DiscardHandler)})
			if err != nil {
				return err
			}
			return w.Run(ctx)
		})
		l.AddQueue(l.queue)
		l.AddService(cluster, l.service)
		_, err := l.client.RegisterScalableTarget(t.Context(), &aas.RegisterScalableTargetInput{
			ServiceNamespace: "ecs", ScalableDimension: "ecs:service:DesiredCount", ResourceId: new("service/default/worker"),
			MinCapacity: new(int32(0)), MaxCapacity: new(int32(5)),
		})
		require.NoError(t, err)
		for range messages {
			l.queue.Send("job")
		}
		time.Sleep(time.Second) // off the minute, on which the emulator acts
		test(t, l)
	})
}

// put puts the policy "lab", on the visible count and the task count.
func (l lab) put(expression, statistic string) error {
	metric := func(id, namespace, name, statistic string, dimensions ...types.TargetTrackingMetricDimension) types.TargetTrackingMetricDataQuery {
		return types.TargetTrackingMetricDataQuery{Id: &id, ReturnData: new(false), MetricStat: &types.TargetTrackingMetricStat{
			Stat: &statistic, Metric: &types.TargetTrackingMetric{Namespace: &namespace, MetricName: &name, Dimensions: dimensions},
		}}
	}
	dimension := func(name, value string) types.TargetTrackingMetricDimension {
		return types.TargetTrackingMetricDimension{Name: &name, Value: &value}
	}
	_, err := l.client.PutScalingPolicy(l.t.Context(), &aas.PutScalingPolicyInput{
		ServiceNamespace: "ecs", ScalableDimension: "ecs:service:DesiredCount", ResourceId: new("service/default/worker"),
		PolicyName: new("lab"), PolicyType: types.PolicyTypeTargetTrackingScaling,
		TargetTrackingScalingPolicyConfiguration: &types.TargetTrackingScalingPolicyConfiguration{
			TargetValue: new(2.0), ScaleOutCooldown: new(int32(60)), ScaleInCooldown: new(int32(300)),
			CustomizedMetricSpecification: &types.CustomizedMetricSpecification{Metrics: []types.TargetTrackingMetricDataQuery{
				metric("backlog", "AWS/SQS", "ApproximateNumberOfMessagesVisible", statistic, dimension("QueueName", "jobs")),
				metric("running", "ECS/ContainerInsights", "RunningTaskCount", "Average", dimension("ServiceName", "worker"), dimension("ClusterName", "default")),
				{Id: new("result"), Expression: &expression},
			}},
		},
	})
	return err
}

func underBothReadingsOfEmptyMetrics(t *testing.T, messages int, test func(*testing.T, lab)) {
	for _, skip := range []bool{false, true} {
		t.Run(fmt.Sprint("SkipEmpty=", skip), func(t *testing.T) { inLab(t, scalingemu.Options{SkipEmpty: skip}, messages, test) })
	}
}

func TestThePublishedRunIsReproduced(t *testing.T) {
	underBothReadingsOfEmptyMetrics(t, 10, func(t *testing.T, l lab) {
		require.NoError(t, l.put(unfilled, "Average"))
		time.Sleep(8 * time.Minute)
		high, low := l.Alarms("lab")
		t.Logf("without FILL, after 8 min: %d datapoints, alarms %s and %s, desired %d", len(low.Points), high.State, low.State, l.service.Desired())
		assert.Equal(t, scalingemu.Alarm{State: scalingemu.InsufficientData}, high)
		assert.Equal(t, scalingemu.Alarm{State: scalingemu.InsufficientData}, low)
		assert.Zero(t, l.service.Desired())

		require.NoError(t, l.put(filled, "Average"))
		time.Sleep(30 * time.Second)
		assert.Equal(t, 5, l.service.Desired())
		time.Sleep(30 * time.Second)
		t.Logf("with FILL, after 60 s: desired %d, running %d", l.service.Desired(), l.service.Running())
		assert.Equal(t, 5, l.service.Running())
		time.Sleep(time.Minute)
		assert.Equal(t, 10, l.queue.Depth().Deleted)
	})
}

func TestOneMessageWaitsForEverUnderFillAloneButNotUnderHoldfastsPolicy(t *testing.T) {
	underBothReadingsOfEmptyMetrics(t, 1, func(t *testing.T, l lab) {
		require.NoError(t, l.put(filled, "Average"))
		time.Sleep(24 * time.Hour)
		t.Logf("with FILL, after a day: desired %d", l.service.Desired())
		assert.Empty(t, l.service.Tasks())

		policy, err := scaling.NewPolicy(scaling.Config{Queue: "jobs", ECS: "default/worker", Wait: wait, Job: job})
		require.NoError(t, err)
		require.NoError(t, policy.Apply(t.Context(), l.cloud.Config()))
		time.Sleep(time.Minute)
		t.Logf("with Holdfast's (target %v), after 60 s: desired %d, done %d", policy.Target, l.service.Desired(), l.queue.Depth().Deleted)
		assert.Equal(t, 1, l.queue.Depth().Deleted)
	})
}

func TestSumReadsDoubledSamplesAsTwiceTheDepth(t *testing.T) {
	inLab(t, scalingemu.Options{DoubleSamples: true}, 1, func(t *testing.T, l lab) {
		time.Sleep(5 * time.Minute)
		for statistic, want := range map[string]float64{"Average": 1, "Sum": 2} {
			require.NoError(t, l.put(filled, statistic))
			high, _ := l.Alarms("lab")
			assert.Equal(t, []float64{want, want, want}, high.Points, statistic)
		}
	})
}

func TestALateTaskCountReadsAsNoTasksUnderFill(t *testing.T) {
	inLab(t, scalingemu.Options{LateWorkers: time.Minute}, 0, func(t *testing.T, l lab) {
		l.service.SetDesired(3)
		time.Sleep(10 * time.Minute)
		require.NoError(t, l.put("FILL(running, 0)", "Average"))
		high, _ := l.Alarms("lab")
		assert.Equal(t, []float64{3, 3, 0}, high.Points)
	})
}

func TestAQueueSleepsAfterSixHoursAndWakesLate(t *testing.T) {
	inLab(t, scalingemu.Options{}, 0, func(t *testing.T, l lab) {
		require.NoError(t, l.put("backlog", "Average"))
		after := func(d time.Duration) scalingemu.State {
			time.Sleep(d)
			high, _ := l.Alarms("lab")
			return high.State
		}
		assert.Equal(t, scalingemu.OK, after(6*time.Hour))
		assert.Equal(t, scalingemu.InsufficientData, after(10*time.Minute))
		l.queue.Send("job")
		assert.Equal(t, scalingemu.InsufficientData, after(15*time.Minute))
		assert.Equal(t, scalingemu.OK, after(2*time.Minute))
	})
}

func TestAServiceScalesInAfterFifteenMinutesButNotDuringADeployment(t *testing.T) {
	for deploy, want := range map[bool]int{false: 0, true: 2} {
		inLab(t, scalingemu.Options{}, 0, func(t *testing.T, l lab) {
			l.service.SetDesired(2)
			require.NoError(t, l.put("backlog", "Average"))
			time.Sleep(15 * time.Minute)
			assert.Equal(t, 2, l.service.Desired())
			if deploy {
				l.service.Deploy(func(context.Context, *emulator.Process) error { return nil }) // never healthy
			}
			time.Sleep(2 * time.Minute)
			assert.Equal(t, want, l.service.Desired())
		})
	}
}

func TestAPolicyThatCannotBeEvaluatedIsRefused(t *testing.T) {
	inLab(t, scalingemu.Options{}, 0, func(t *testing.T, l lab) {
		assert.ErrorContains(t, l.put("backlog / tasks", "Average"), "ValidationException: tasks is unknown")
		assert.ErrorContains(t, l.put(filled, "Mean"), "unknown statistic")
	})
}
