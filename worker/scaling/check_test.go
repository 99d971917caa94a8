package scaling_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	aas "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling"
	apptypes "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	ecstypes "github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/worker/scaling"
)

// checkCase is a sound set-up with one thing changed, and all that the check should find.
type checkCase struct {
	name string
	setup
	bare   bool // it has no policy
	policy func(*scaling.Policy)
	then   func(*rig)
	opts   scaling.CheckConfig
	want   string // "level kind", comma-separated
	says   string
}

func (c checkCase) check(t *testing.T) {
	group := c.group
	c.idle, c.group = true, func(g *asgemu.GroupConfig) {
		g.Hooks = []asgemu.Hook{{Name: "holdfast"}, {Name: "holdfast-launch", Launch: true}}
		if group != nil {
			group(g)
		}
	}
	c.run(t, func(t *testing.T, r *rig) {
		switch {
		case c.policy != nil:
			r.applyPolicy(c.policy)
		case !c.bare:
			r.applyPolicy()
		}
		if c.then != nil {
			c.then(r)
		}
		report, err := scaling.Check(t.Context(), r.Config(), r.cfg, c.opts)
		require.NoError(t, err)
		var found []string
		for _, f := range report.Findings {
			found = append(found, fmt.Sprint(f.Level, " ", f.Kind))
			assert.NotEmpty(t, f.Cure)
			t.Log(f.Problem, f.Cure)
		}
		assert.Equal(t, c.want, strings.Join(found, ", "))
		assert.Contains(t, fmt.Sprint(report.Findings), c.says)
		assert.Equal(t, !strings.Contains(c.want, "error") && !strings.Contains(c.want, "unchecked"), report.Passed())
	})
}

var direct = scaling.CheckConfig{Direct: true}

func TestCheckFindsWhatEitherFleetCanHaveWrong(t *testing.T) {
	for _, c := range []checkCase{
		{name: "sound"},
		{name: "sound, under the scaler", bare: true, opts: direct},
		{name: "no queue", then: func(r *rig) { r.cfg.Queue = "other" }, want: "error not-found, error no-policy"},
		{name: "no fleet", want: "error not-found", then: func(r *rig) {
			r.cfg.ECS, r.cfg.ASG = strings.ToUpper(r.cfg.ECS), strings.ToUpper(r.cfg.ASG)
		}},
		{name: "two receives", setup: setup{maxReceives: 2}, want: "error max-receive-count", says: "3 or more"},
		{name: "no redrive", setup: setup{maxReceives: -1}, want: "warning no-dead-letter-queue"},
		{name: "redrive to nowhere", then: func(r *rig) { r.queue.SetRedrive(3, nil) }, want: "warning no-dead-letter-queue", says: "does not exist"},
		{name: "dead letters", then: func(r *rig) { r.sqs.Queue("dead").Send("job") }, want: "warning dead-letters", says: `"dead" holds 1`},
		{name: "where dead letters go back to", then: func(r *rig) { r.sqs.Queue("dead").Send("job") }, want: "warning dead-letters", says: "dead redrive -queue jobs"},
		{name: "job outlasts retention", setup: setup{retention: time.Minute}, want: "error retention", then: func(r *rig) {
			r.cfg.Wait, r.cfg.Job = 0, 30*time.Minute
		}},
		{name: "wait outlasts retention", setup: setup{retention: time.Minute}, want: "error retention"},
		{name: "retries outlast retention", setup: setup{retention: time.Hour}, opts: scaling.CheckConfig{LongestJob: 30 * time.Minute}, want: "warning retention"},
		{name: "retention cuts the hour of retries short", setup: setup{retention: 75 * time.Minute}, want: "warning retention", says: "more than 1h20m"},
		{name: "retention outlasts the hour", setup: setup{retention: 2 * time.Hour}},
		{name: "longer retries", setup: setup{retention: 2 * time.Hour}, opts: scaling.CheckConfig{RetryFor: 3 * time.Hour}, want: "warning retention"},
		{name: "no retries by time", setup: setup{retention: 30 * time.Minute}, opts: scaling.CheckConfig{RetryFor: -1}},
		{name: "no scaler", bare: true, opts: direct, then: func(r *rig) { r.send(3, time.Second) }, want: "warning no-scaler", says: "3 waiting"},
		{name: "another fleet's workers", policy: reword("worker", "web", "workers", "web"), want: "error other-fleet", says: "web"},
		{name: "another queue's policy", policy: reword("jobs", "mail"), want: "error no-policy"},
		{name: "a second queue without a policy", then: func(r *rig) { r.addMail(0, 0) }, want: "error no-policy", says: `"mail"`},
		{name: "a policy for two queues", bare: true, then: func(r *rig) { r.addMail(0, 0); r.applyPolicy() }},
		{name: "the user's own metric", policy: reword("jobs", "mail", "AWS/SQS", "Shop"), want: "warning no-policy"},
		{name: "maximum of zero", then: func(r *rig) { r.setBounds(0, 0) }, want: "error at-maximum"},
		{name: "at maximum", then: func(r *rig) { r.SetDesired(50); r.send(7, time.Second) }, want: "warning at-maximum", says: "50, with 7 waiting"},
		{name: "at the scaler's maximum", bare: true, opts: direct, want: "warning at-maximum", then: func(r *rig) {
			r.cfg.Max = 2
			r.SetDesired(2)
			r.send(1, time.Second)
		}},
		{name: "at minimum", then: func(r *rig) { r.setBounds(2, 50) }, want: "warning at-minimum"},
		{name: "no policy", bare: true, want: "error no-policy"},
		{name: "policy beside the scaler", opts: direct, want: "error policy-conflict"},
		{name: "forecast beside the scaler", policy: predictive, opts: direct, want: "warning policy-conflict"},
		{name: "no scale-in", want: "warning scale-in-disabled", policy: func(p *scaling.Policy) {
			if p.ECS != nil {
				p.ECS.TargetTrackingScalingPolicyConfiguration.DisableScaleIn = new(true)
			} else {
				p.ASG.TargetTrackingConfiguration.DisableScaleIn = new(true)
			}
		}},
		{name: "no FILL", policy: reword("FILL(FILL(workers, REPEAT), 0)", "workers"), want: "error no-fill"},
		{name: "visible only", policy: reword("ApproximateNumberOfMessagesNotVisible", "Other"), want: "warning visible-only"},
		{name: "Sum", policy: reword("Average", "Sum"), want: "warning sum-statistic"},
		{name: "no worker count", setup: noWorkerCount, want: "error no-worker-count"},
		{name: "no worker count, under the scaler", setup: noWorkerCount, bare: true, opts: direct},
		{name: "AWS is down", then: func(r *rig) { r.Fail(unavailable) }, want: "unchecked call-failed, unchecked call-failed"},
	} {
		t.Run(c.name+"/ECS", c.check)
		c.asg = true
		t.Run(c.name+"/ASG", c.check)
	}
}

var noWorkerCount = setup{cluster: ecsemu.Options{ContainerInsights: "disabled"}, group: func(g *asgemu.GroupConfig) { g.EnabledMetrics = nil }}

// reword replaces whole texts in a policy's metric math. It takes pairs of old and new.
func reword(pairs ...string) func(*scaling.Policy) {
	return func(p *scaling.Policy) {
		var texts []*string
		if p.ECS != nil {
			for _, m := range p.ECS.TargetTrackingScalingPolicyConfiguration.CustomizedMetricSpecification.Metrics {
				if texts = append(texts, m.Expression); m.MetricStat != nil {
					texts = append(texts, m.MetricStat.Stat, m.MetricStat.Metric.MetricName, m.MetricStat.Metric.Namespace)
					for _, d := range m.MetricStat.Metric.Dimensions {
						texts = append(texts, d.Value)
					}
				}
			}
		} else {
			for _, m := range p.ASG.TargetTrackingConfiguration.CustomizedMetricSpecification.Metrics {
				if texts = append(texts, m.Expression); m.MetricStat != nil {
					texts = append(texts, m.MetricStat.Stat, m.MetricStat.Metric.MetricName, m.MetricStat.Metric.Namespace)
					for _, d := range m.MetricStat.Metric.Dimensions {
						texts = append(texts, d.Value)
					}
				}
			}
		}
		for _, text := range texts {
			for pair := range slices.Chunk(pairs, 2) {
				if text != nil && *text == pair[0] {
					*text = pair[1]
					break
				}
			}
		}
	}
}

func TestCheckFindsWhatAServiceCanHaveWrong(t *testing.T) {
	service := func(cfg ecsemu.ServiceConfig) setup { return setup{service: cfg} }
	suspend := func(r *rig) {
		r.register(aas.RegisterScalableTargetInput{SuspendedState: &apptypes.SuspendedState{
			DynamicScalingInSuspended: new(true), DynamicScalingOutSuspended: new(true), ScheduledScalingSuspended: new(true),
		}})
	}
	for _, c := range []checkCase{
		{name: "no target", setup: setup{unbounded: true}, bare: true, want: "error no-bounds, error no-policy"},
		{name: "no target, but a Max", setup: setup{unbounded: true}, bare: true, opts: direct, then: func(r *rig) { r.cfg.Max = 5 }},
		{name: "suspended", then: suspend, want: "error suspended, error suspended, warning suspended"},
		{name: "suspended, under the scaler", then: suspend, bare: true, opts: direct, want: "warning suspended"},
		{name: "pinned tasks", bare: true, opts: direct, want: "warning idle-protected", then: pinTasks},
		{name: "EC2 launch type", setup: service(ecsemu.ServiceConfig{LaunchType: "EC2"}), want: "warning no-managed-scaling"},
		{name: "providers", setup: service(ecsemu.ServiceConfig{CapacityProviders: []string{"managed", "fixed"}}), want: "warning no-managed-scaling", says: `"fixed"`,
			then: func(r *rig) {
				r.cluster.ServeCapacityProviders(map[string]ecstypes.ManagedScalingStatus{"managed": "ENABLED", "fixed": "DISABLED"})
			}},
		{name: "Fargate Spot", setup: service(ecsemu.ServiceConfig{CapacityProviders: []string{"FARGATE_SPOT"}})},
		{name: "short stopTimeout", setup: service(ecsemu.ServiceConfig{StopTimeout: 10 * time.Second}), want: "error stop-timeout", says: "29s or more"},
		{name: "long grace", opts: scaling.CheckConfig{ShutdownGrace: time.Minute}, want: "error stop-timeout", says: "after 30s"},
		{name: "no room", setup: service(ecsemu.ServiceConfig{MinPercent: 50, MaxPercent: 100}), want: "error deployment-room"},
		{name: "little room", setup: service(ecsemu.ServiceConfig{MaxPercent: 125}), want: "warning deployment-room", says: "3 or fewer"},
	} {
		t.Run(c.name, c.check)
	}
}

func TestCheckFindsWhatAGroupCanHaveWrong(t *testing.T) {
	type config = asgemu.GroupConfig
	group := func(change func(*config)) setup { return setup{group: change} }
	suspended := group(func(g *config) {
		g.Suspended = []string{"Launch", "Terminate", "AlarmNotification", "ScheduledActions", "AZRebalance"}
	})
	shortHook := group(func(g *config) { g.Hooks[0].Timeout = 30 * time.Second })
	failLaunch := func(r *rig) { r.group.AddActivity("Failed", "Launching a new EC2 instance", "no capacity") }
	for _, c := range []checkCase{
		{name: "suspended", setup: suspended, want: "error suspended, error suspended, error suspended, warning suspended"},
		{name: "suspended, under the scaler", setup: suspended, bare: true, opts: direct, want: "error suspended, error suspended, warning suspended"},
		{name: "failed launch", then: failLaunch, want: "error launch-failing", says: "no capacity"},
		{name: "failed launch, since mended", then: func(r *rig) { failLaunch(r); r.SetDesired(1); time.Sleep(time.Minute) }},
		{name: "pinned instances", setup: group(func(g *config) { g.Desired, g.ProtectNew, g.Hooks = 2, true, g.Hooks[:1] }), want: "warning idle-protected",
			bare: true, opts: direct, then: func(*rig) { time.Sleep(2 * time.Minute) }},
		{name: "foreign launch hook", setup: group(func(g *config) { g.Hooks[1].Name = "boot" }), want: "warning launch-hook", says: `"boot"`},
		{name: "unanswered launch hook", setup: group(func(g *config) { g.Desired = 1 }), want: "warning launch-hook", says: "Pending:Wait",
			bare: true, opts: direct, then: func(*rig) { time.Sleep(2 * time.Minute) }},
		{name: "own launch hook", setup: group(func(g *config) { g.Hooks[1].Name = "boot" }), opts: scaling.CheckConfig{LaunchHook: " boot"}},
		{name: "slow start", then: func(r *rig) { r.cfg.Startup = 6 * time.Minute }, want: "warning health-check-grace, warning no-warmup"},
		{name: "no warm-up", policy: func(p *scaling.Policy) { p.ASG.EstimatedInstanceWarmup = nil }, want: "warning no-warmup"},
		{name: "default warm-up", policy: func(p *scaling.Policy) { p.ASG.EstimatedInstanceWarmup = nil },
			setup: group(func(g *config) { g.DefaultWarmup = 4 * time.Minute })},
		{name: "scheduled desired", then: schedule(0, 10), want: "warning scheduled-desired"},
		{name: "scheduled minimum", then: schedule(10, 10)},
		{name: "no termination hook", opts: scaling.CheckConfig{TerminationHook: "drain"}, want: "warning termination-hook"},
		{name: "hook outlasts the job", setup: shortHook, opts: scaling.CheckConfig{LongestJob: 49 * time.Minute}},
		{name: "job outlasts the hook", setup: shortHook, opts: scaling.CheckConfig{LongestJob: time.Hour}, want: "error termination-hook", says: "37s or more"},
		{name: "mean job outlasts the hook", setup: shortHook, then: func(r *rig) { r.cfg.Job = time.Hour }, want: "error termination-hook"},
		{name: "job may outlast the hook", setup: shortHook, want: "warning termination-hook"},
	} {
		c.asg = true
		t.Run(c.name, c.check)
	}
}

func TestAPolicyOnCPUIsAnErrorOnlyWhereTheFleetCanReachZero(t *testing.T) {
	onCPU := func(p *scaling.Policy) {
		config := p.ECS.TargetTrackingScalingPolicyConfiguration
		config.CustomizedMetricSpecification = nil
		config.PredefinedMetricSpecification = &apptypes.PredefinedMetricSpecification{PredefinedMetricType: "ECSServiceAverageCPUUtilization"}
	}
	checkCase{policy: onCPU, want: "error no-policy"}.check(t)
	checkCase{policy: onCPU, then: func(r *rig) { r.setBounds(1, 50); r.send(1, time.Second) }, want: "warning no-policy"}.check(t)
}

func TestADeadLetterQueueThatMayNotBeReadIsOnlyANote(t *testing.T) {
	checkCase{want: "note denied", says: "allow sqs:GetQueueAttributes", then: func(r *rig) {
		r.answer(`/dead"`, http.StatusBadRequest, `{"__type": "AccessDeniedException"}`)
	}}.check(t)
}

func schedule(least, desired int32) func(*rig) {
	return func(r *rig) {
		_, err := autoscaling.NewFromConfig(r.Config()).PutScheduledUpdateGroupAction(r.t.Context(), &autoscaling.PutScheduledUpdateGroupActionInput{
			AutoScalingGroupName: &r.group.Name, ScheduledActionName: new("peak"), Recurrence: new("0 8 * * *"), MinSize: &least, DesiredCapacity: &desired,
		})
		require.NoError(r.t, err)
	}
}

// pinTasks leaves two idle tasks protected above the desired count.
func pinTasks(r *rig) {
	r.SetDesired(2)
	time.Sleep(2 * time.Minute)
	for _, task := range r.service.Tasks() {
		_, err := ecs.NewFromConfig(r.Config()).UpdateTaskProtection(r.t.Context(), &ecs.UpdateTaskProtectionInput{
			Cluster: &r.cluster.Name, Tasks: []string{task.ID}, ProtectionEnabled: true,
		})
		require.NoError(r.t, err)
	}
	r.SetDesired(0)
	time.Sleep(time.Minute)
}

func TestCheckOnlyReadsAndNeverPassesWhatWasDenied(t *testing.T) {
	for asg, want := range map[bool][]string{
		false: {"application-autoscaling:DescribeScalableTargets", "application-autoscaling:DescribeScalingPolicies",
			"ecs:DescribeClusters", "ecs:DescribeServices", "ecs:DescribeTaskDefinition", "sqs:GetQueueAttributes", "sqs:GetQueueUrl"},
		true: {"autoscaling:DescribeAutoScalingGroups", "autoscaling:DescribeLifecycleHooks", "autoscaling:DescribePolicies",
			"autoscaling:DescribeScalingActivities", "autoscaling:DescribeScheduledActions", "sqs:GetQueueAttributes", "sqs:GetQueueUrl"},
	} {
		checkCase{setup: setup{asg: asg}, then: func(r *rig) {
			called := map[string]bool{}
			defer r.Inject(func(call emulator.Call) emulator.Fault { called[call.Action] = true; return emulator.Fault{} })()
			_, err := scaling.Check(r.t.Context(), r.Config(), r.cfg, scaling.CheckConfig{})
			require.NoError(r.t, err)
			delete(called, "autoscaling:DescribeInstanceRefreshes") // optional, and tested apart
			assert.Equal(r.t, want, slices.Sorted(maps.Keys(called)))
		}}.check(t)
		for _, action := range want {
			t.Run(action, checkCase{setup: setup{asg: asg}, then: func(r *rig) { r.Deny(action) }, want: "unchecked denied", says: "allow " + action}.check)
		}
	}
}

func TestCheckReturnsAnErrorForBadOptionsAndForCancellation(t *testing.T) {
	setup{}.run(t, func(t *testing.T, r *rig) {
		_, err := scaling.Check(t.Context(), r.Config(), r.cfg, scaling.CheckConfig{LongestJob: -time.Second})
		assert.ErrorContains(t, err, "LongestJob is -1s")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err = scaling.Check(ctx, r.Config(), r.cfg, scaling.CheckConfig{})
		assert.ErrorIs(t, err, context.Canceled)
	})
}
