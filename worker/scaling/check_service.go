package scaling

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	apptypes "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"github.com/holdfast/holdfast/internal/awscall"
	"github.com/holdfast/holdfast/internal/fleet"
)

func (s service) inspect(ctx context.Context, c *checker) {
	described, err := s.Describe(ctx)
	if !c.read("the service", err) {
		return
	}
	c.checkTasks(described)
	c.checkDeployment(described)
	c.checkDeploymentRoom(described.DeploymentConfiguration)
	if len(described.LoadBalancers) > 0 {
		c.checkHealthGrace(LevelError, described.HealthCheckGracePeriodSeconds)
	}
	if target, err := s.target(ctx); c.read("the service's bounds", err) {
		c.checkBounds(serviceCapacity(described, target))
		c.checkTargetSuspended(target)
	}
	if policies, ok := c.checkPolicies(ctx, s); ok && c.needsWorkerCount(policies) {
		s.inspectInsights(ctx, c)
	}
	s.inspectProviders(ctx, c, described)
	definition, err := awscall.Do(ctx, "ecs:DescribeTaskDefinition", s.Client.DescribeTaskDefinition,
		&ecs.DescribeTaskDefinitionInput{TaskDefinition: described.TaskDefinition})
	if c.read("the task definition", err) && definition.TaskDefinition != nil {
		c.checkContainers(definition.TaskDefinition.ContainerDefinitions)
	}
}

func (s service) inspectInsights(ctx context.Context, c *checker) {
	out, err := awscall.Do(ctx, "ecs:DescribeClusters", s.Client.DescribeClusters,
		&ecs.DescribeClustersInput{Clusters: []string{s.Ref.Cluster}, Include: []types.ClusterField{types.ClusterFieldSettings}})
	if !c.read("Container Insights", err) {
		return
	}
	for _, cluster := range out.Clusters {
		for _, setting := range cluster.Settings {
			if setting.Name == types.ClusterSettingNameContainerInsights && aws.ToString(setting.Value) != "disabled" {
				return
			}
		}
	}
	c.noWorkerCount(tasksMetric, "Turn on Container Insights for the cluster.")
}

func (s service) inspectProviders(ctx context.Context, c *checker, described *types.Service) {
	const cure = "Give the service a capacity provider with managed scaling."
	if described.LaunchType == types.LaunchTypeEc2 {
		c.add(LevelWarning, KindNoManagedScaling, "The service uses the EC2 launch type, so nothing adds instances for tasks that have no room.", cure)
	}
	var names []string
	for _, item := range described.CapacityProviderStrategy {
		if name := aws.ToString(item.CapacityProvider); name != "FARGATE" && name != "FARGATE_SPOT" {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return
	}
	out, err := awscall.Do(ctx, "ecs:DescribeCapacityProviders", s.Client.DescribeCapacityProviders, &ecs.DescribeCapacityProvidersInput{CapacityProviders: names})
	if !c.read("the capacity providers", err) {
		return
	}
	for _, p := range out.CapacityProviders {
		if g := p.AutoScalingGroupProvider; g != nil && (g.ManagedScaling == nil || g.ManagedScaling.Status != types.ManagedScalingStatusEnabled) {
			c.add(LevelWarning, KindNoManagedScaling,
				fmt.Sprintf("Capacity provider %q has no managed scaling, so nothing adds instances for tasks that have no room.", aws.ToString(p.Name)), cure)
		}
	}
}

func (c *checker) checkTargetSuspended(target *apptypes.ScalableTarget) {
	if target == nil || target.SuspendedState == nil {
		return
	}
	state := target.SuspendedState
	for _, process := range []struct {
		name      string
		level     Level
		suspended bool
	}{
		{"DynamicScalingOutSuspended", LevelError, aws.ToBool(state.DynamicScalingOutSuspended) && !c.opts.Direct},
		{"DynamicScalingInSuspended", LevelError, aws.ToBool(state.DynamicScalingInSuspended) && !c.opts.Direct},
		{"ScheduledScalingSuspended", LevelWarning, aws.ToBool(state.ScheduledScalingSuspended)},
	} {
		if process.suspended {
			c.add(process.level, KindSuspended, "The scalable target has "+process.name+".",
				"Clear it with `aws application-autoscaling register-scalable-target --suspended-state`.")
		}
	}
}

func (c *checker) checkTasks(s *types.Service) {
	for _, d := range s.Deployments {
		if fleet.Primary(d) && d.RunningCount < d.DesiredCount {
			c.checkLaunches(d, s.Events)
		}
	}
	// Outside a deployment, only protection keeps tasks above the desired count.
	if c.depth != nil && len(s.Deployments) <= 1 && int(s.RunningCount) > max(int(s.DesiredCount), c.depth.InFlight) {
		c.add(LevelWarning, KindIdleProtected,
			fmt.Sprintf("The service runs %d tasks and desires %d, with %d in flight in the queue. If that lasts, idle tasks are protected.", s.RunningCount, s.DesiredCount, c.depth.InFlight),
			"See which with `holdfast status`, and clear protection when the last job ends, as package protect does.")
	}
}

// checkLaunches is for a deployment that is short of tasks. events has the newest first.
func (c *checker) checkLaunches(d types.Deployment, events []types.ServiceEvent) {
	const cure = "Mend what the service's events and its stopped tasks give as the reason."
	events = slices.DeleteFunc(slices.Clone(events), func(e types.ServiceEvent) bool {
		return strings.Contains(aws.ToString(e.Message), "unable to scale in") // protection at work
	})
	switch {
	case len(events) > 0 && strings.Contains(aws.ToString(events[0].Message), "unable to"):
		c.add(LevelError, KindLaunchFailing, fmt.Sprintf("Tasks do not start: %q.", aws.ToString(events[0].Message)), cure)
	case d.FailedTasks > 0:
		c.add(LevelError, KindLaunchFailing, fmt.Sprintf("The deployment runs %d of %d tasks, and %d in a row have failed.", d.RunningCount, d.DesiredCount, d.FailedTasks), cure)
	}
}
