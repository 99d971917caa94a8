package protect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"github.com/holdfast/holdfast/internal/awserr"
)

// surveySpacing comes to 7 calls a second, of the 20 that an account has for DescribeServices.
func (*ecsTask) surveySpacing() time.Duration { return 140 * time.Millisecond }

func (t *ecsTask) survey(ctx context.Context) (fleet, error) {
	var opts []func(*ecs.Options)
	if !t.surveyed { // the start waits for this one, and must see a throttle for what it is
		t.surveyed, opts = true, append(opts, withoutRetries)
	}
	if t.service == "" {
		if err := t.findService(ctx, opts); err != nil {
			return fleet{}, err
		}
	}
	out, err := t.client.DescribeServices(ctx, &ecs.DescribeServicesInput{Cluster: &t.meta.Cluster, Services: []string{t.service}}, opts...)
	if err != nil {
		return fleet{}, awserr.Explain("ecs:DescribeServices", err)
	}
	if len(out.Services) == 0 {
		return fleet{}, fmt.Errorf("ECS does not know the service %q", t.service)
	}
	return serviceFleet(out.Services[0], t.id(), t.deployment)
}

// findService asks ECS, since metadata does not name the deployment, and a
// forced deployment keeps the task definition.
func (t *ecsTask) findService(ctx context.Context, opts []func(*ecs.Options)) error {
	if t.agent.metadataURL == "" {
		return fmt.Errorf("%w: ECS_CONTAINER_METADATA_URI_V4 is not set", errUnreadable)
	}
	if t.client == nil {
		if err := t.identify(ctx); err != nil {
			return err
		}
	}
	out, err := t.client.DescribeTasks(ctx, &ecs.DescribeTasksInput{Cluster: &t.meta.Cluster, Tasks: []string{t.meta.TaskARN}}, opts...)
	if err != nil {
		return awserr.Explain("ecs:DescribeTasks", err)
	}
	if len(out.Tasks) == 0 {
		return errors.New("ECS does not know this task")
	}
	service, ok := strings.CutPrefix(aws.ToString(out.Tasks[0].Group), "service:")
	if !ok {
		return fmt.Errorf("%w: the task's group names no service", errUnreadable)
	}
	t.service, t.deployment = service, aws.ToString(out.Tasks[0].StartedBy)
	t.inService.Store(true)
	return nil
}

// foundService reports whether ECS names a service for the task, which metadata may not have done.
func (t *ecsTask) foundService(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, firstSurveyTimeout)
	defer cancel()
	return t.findService(ctx, nil) == nil
}

// serviceFleet reads a service from the viewpoint of a task in the given deployment.
func serviceFleet(service types.Service, self, startedBy string) (fleet, error) {
	i := slices.IndexFunc(service.Deployments, func(d types.Deployment) bool { return aws.ToString(d.Status) == "PRIMARY" })
	if i < 0 || startedBy == "" {
		return fleet{}, fmt.Errorf("%w: it does not use the ECS deployment controller", errUnreadable)
	}
	primary := service.Deployments[i]
	limits := cmp.Or(service.DeploymentConfiguration, &types.DeploymentConfiguration{})
	desired := int(service.DesiredCount)
	f := fleet{
		self:          self,
		desired:       desired,
		size:          int(service.RunningCount + service.PendingCount),
		deployment:    aws.ToString(primary.Id),
		old:           int(service.RunningCount - primary.RunningCount),
		current:       int(primary.RunningCount),
		superseded:    startedBy != aws.ToString(primary.Id),
		refusalLikely: service.RunningCount > primary.RunningCount,
		minHealthy:    percentUp(desired, *cmp.Or(limits.MinimumHealthyPercent, aws.Int32(100))),
		maxSize:       desired * int(*cmp.Or(limits.MaximumPercent, aws.Int32(200))) / 100,
		bakes:         cmp.Or(limits.Strategy, types.DeploymentStrategyRolling) != types.DeploymentStrategyRolling,
		completed:     primary.RolloutState == types.DeploymentRolloutStateCompleted,
		failed:        primary.RolloutState == types.DeploymentRolloutStateFailed,
	}
	if f.bakes {
		f.minHealthy = desired // the percentages apply to rolling deployments only
	}
	return f, nil
}

func (t *ecsTask) peers(ctx context.Context) ([]string, error) {
	if t.mayNotList {
		return nil, nil
	}
	out, err := t.client.ListTasks(ctx, &ecs.ListTasksInput{Cluster: &t.meta.Cluster, StartedBy: &t.deployment})
	if err != nil {
		t.mayNotList = awserr.Denied(err)
		return nil, awserr.Explain("ecs:ListTasks", err)
	}
	var ids []string
	for _, arn := range out.TaskArns {
		ids = append(ids, path.Base(arn))
	}
	if slices.ContainsFunc(ids, func(id string) bool { return t.zones[id] == "" }) {
		err = t.findZones(ctx, out.TaskArns)
	}
	return yieldOrder(ids, t.zones), err
}

func (t *ecsTask) findZones(ctx context.Context, arns []string) error {
	out, err := t.client.DescribeTasks(ctx, &ecs.DescribeTasksInput{Cluster: &t.meta.Cluster, Tasks: arns})
	if err != nil {
		return awserr.Explain("ecs:DescribeTasks", err)
	}
	t.zones = map[string]string{}
	for _, task := range out.Tasks {
		t.zones[path.Base(aws.ToString(task.TaskArn))] = aws.ToString(task.AvailabilityZone)
	}
	return nil
}
