package scaling

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/awscall"
)

const (
	launching   = "autoscaling:EC2_INSTANCE_LAUNCHING"
	terminating = "autoscaling:EC2_INSTANCE_TERMINATING"

	hookMargin       = 15 * time.Second // how long before a hook's end package lifecycle cancels jobs
	hookHeartbeats   = 100              // a hook ends after this many heartbeat timeouts
	recentActivities = 20               // enough to reach past a scale-in to the last launch
)

func (g group) inspect(ctx context.Context, c *checker) {
	described, err := g.Describe(ctx, true)
	if !c.read("the group", err) {
		return
	}
	c.checkBounds(groupCapacity(described))
	c.checkProcesses(described.SuspendedProcesses)
	c.checkInstances(described.Instances)
	level := LevelError
	if aws.ToString(described.HealthCheckType) == "EC2" {
		level = LevelWarning // EC2's own checks do not wait for the application, so they seldom fail a slow start
	}
	c.checkHealthGrace(level, described.HealthCheckGracePeriod)
	if policies, ok := c.checkPolicies(ctx, g); ok {
		c.checkGroupMetrics(described, policies)
		c.checkWarmup(described, policies)
	}

	hooks, err := awscall.Do(ctx, "autoscaling:DescribeLifecycleHooks", g.Client.DescribeLifecycleHooks,
		&autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &g.Ref.Group})
	if c.read("the lifecycle hooks", err) {
		c.checkLaunchHooks(hooks.LifecycleHooks)
		c.checkTerminationHook(hooks.LifecycleHooks)
	}
	activities, err := awscall.Do(ctx, "autoscaling:DescribeScalingActivities", g.Client.DescribeScalingActivities,
		&autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &g.Ref.Group, MaxRecords: new(int32(recentActivities))})
	if c.read("recent launches", err) {
		c.checkActivities(activities.Activities)
	}
	if refresh, err := g.LastRefresh(ctx); c.readOptional("the last instance refresh", err) {
		c.checkRefresh(refresh, len(described.Instances))
	}
	pages := autoscaling.NewDescribeScheduledActionsPaginator(g.Client, &autoscaling.DescribeScheduledActionsInput{AutoScalingGroupName: &g.Ref.Group})
	schedule, err := awscall.Collect(ctx, "autoscaling:DescribeScheduledActions", pages,
		func(page *autoscaling.DescribeScheduledActionsOutput) []types.ScheduledUpdateGroupAction {
			return page.ScheduledUpdateGroupActions
		})
	if c.read("the scheduled actions", err) {
		c.checkSchedule(schedule)
	}
}

func (c *checker) checkProcesses(suspended []types.SuspendedProcess) {
	for _, p := range suspended {
		name, level := aws.ToString(p.ProcessName), LevelError
		switch {
		case name == "ScheduledActions":
			level = LevelWarning
		case name == "Launch", name == "Terminate", name == "AlarmNotification" && !c.opts.Direct:
		default:
			continue
		}
		c.add(level, KindSuspended, "The group's "+name+" process is suspended.", "Resume it with `aws autoscaling resume-processes`.")
	}
}

func (c *checker) checkInstances(instances []types.Instance) {
	protected, held := countProtected(instances), 0
	for _, i := range instances {
		if i.LifecycleState == types.LifecycleStatePendingWait {
			held++
		}
	}
	if held > 0 {
		c.add(LevelWarning, KindLaunchHook, fmt.Sprintf("The group has %d in Pending:Wait. If that outlasts start-up, nobody completes its launch hook.", held),
			"Run the workers under lifecycle.Run, with that hook as their LaunchHook, or delete the hook.")
	}
	if c.depth != nil && protected > c.depth.InFlight {
		c.add(LevelWarning, KindIdleProtected,
			fmt.Sprintf("The group has %d protected from scale-in, and the queue has %d in flight. If that lasts, idle instances are pinned.", protected, c.depth.InFlight),
			"Clear the flag on instances whose worker has crashed, with `aws autoscaling set-instance-protection`: it never expires.")
	}
}

func (c *checker) checkGroupMetrics(g *types.AutoScalingGroup, policies []attachedPolicy) {
	enabled := slices.ContainsFunc(g.EnabledMetrics, func(m types.EnabledMetric) bool { return aws.ToString(m.Metric) == instancesMetric })
	if !enabled && c.needsWorkerCount(policies) {
		c.noWorkerCount(instancesMetric, "Turn on group metrics with `aws autoscaling enable-metrics-collection --granularity 1Minute`.")
	}
}

func (c *checker) checkWarmup(g *types.AutoScalingGroup, policies []attachedPolicy) {
	cure := fmt.Sprintf("Set the policy's instance warm-up, or the group's default, to %v.", c.Startup+metricLag)
	for _, p := range policies {
		switch warmup := cmp.Or(p.warmup, g.DefaultInstanceWarmup); {
		case p.kind != targetTracking && p.kind != "StepScaling":
		case warmup == nil:
			c.add(LevelWarning, KindNoWarmup, fmt.Sprintf("Policy %q has no instance warm-up, and makes do with the group's default cooldown of %v.", p.name, duration(g.DefaultCooldown)), cure)
		case duration(warmup) < c.Startup:
			c.add(LevelWarning, KindNoWarmup, fmt.Sprintf("Policy %q has an instance warm-up of %v and start-up takes %v, so the group overshoots.", p.name, duration(warmup), c.Startup), cure)
		}
	}
}

func (c *checker) checkLaunchHooks(hooks []types.LifecycleHook) {
	for _, h := range hooks {
		// A hook with a target presumably has a listener. One without may, through EventBridge.
		if name := aws.ToString(h.LifecycleHookName); aws.ToString(h.LifecycleTransition) == launching && name != c.opts.LaunchHook && aws.ToString(h.NotificationTargetARN) == "" {
			c.add(LevelWarning, KindLaunchHook,
				fmt.Sprintf("Workers do not complete launch hook %q. Unless something else does, each new instance hangs for %v.", name, duration(h.HeartbeatTimeout)),
				"Name it as the workers' LaunchHook, or delete it.")
		}
	}
}

func (c *checker) checkTerminationHook(hooks []types.LifecycleHook) {
	at := slices.IndexFunc(hooks, func(h types.LifecycleHook) bool {
		return aws.ToString(h.LifecycleHookName) == c.opts.TerminationHook && aws.ToString(h.LifecycleTransition) == terminating
	})
	if at < 0 {
		c.add(LevelWarning, KindTerminationHook,
			fmt.Sprintf("The group has no termination hook %q, so a termination that overrides protection does not wait for jobs.", c.opts.TerminationHook),
			"Add the hook, or name yours as the workers' TerminationHook.")
		return
	}
	allowed := cmp.Or(duration(hooks[at].GlobalTimeout), hookHeartbeats*duration(hooks[at].HeartbeatTimeout)) - hookMargin
	level, job := LevelError, c.longestJob()
	if c.opts.LongestJob == 0 && job <= allowed {
		level, job = LevelWarning, maxJob
	}
	if job > allowed {
		heartbeat := ((job + hookMargin) / hookHeartbeats).Truncate(time.Second) + time.Second
		c.add(level, KindTerminationHook,
			fmt.Sprintf("Termination hook %q gives jobs %v, and one may take %v.", c.opts.TerminationHook, allowed, job),
			fmt.Sprintf("Set its heartbeat timeout to %v or more: a hook lasts for %d of them.", heartbeat, hookHeartbeats))
	}
}

// checkActivities looks at the last launch that has ended. activities has the newest first.
func (c *checker) checkActivities(activities []types.Activity) {
	for _, a := range activities {
		if !strings.HasPrefix(aws.ToString(a.Description), "Launching") {
			continue
		}
		switch a.StatusCode {
		case types.ScalingActivityStatusCodeSuccessful:
			return
		case types.ScalingActivityStatusCodeFailed, types.ScalingActivityStatusCodeCancelled:
			c.add(LevelError, KindLaunchFailing, fmt.Sprintf("The last launch did not succeed: %q.", aws.ToString(a.StatusMessage)),
				"Mend that cause. `aws autoscaling describe-scaling-activities` has the history.")
			return
		}
	}
}

func (c *checker) checkSchedule(actions []types.ScheduledUpdateGroupAction) {
	for _, a := range actions {
		if desired := aws.ToInt32(a.DesiredCapacity); desired > aws.ToInt32(a.MinSize) {
			c.add(LevelWarning, KindScheduledDesired,
				fmt.Sprintf("Scheduled action %q sets the desired capacity to %d, which scale-in will undo.", aws.ToString(a.ScheduledActionName), desired),
				"Have it raise the minimum instead, and another action lower it after the peak.")
		}
	}
}
