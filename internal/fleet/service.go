package fleet

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"github.com/holdfast/holdfast/internal/awscall"
	"github.com/holdfast/holdfast/internal/awserr"
)

// tasksPerCall is the most that DescribeTasks and GetTaskProtection take.
const tasksPerCall = 100

// Service reads an ECS service.
type Service struct {
	Ref    Ref
	Client *ecs.Client
}

// NewService returns a reader for the service that ref names.
func NewService(awsCfg aws.Config, ref Ref) Service {
	awsCfg.Region = cmp.Or(ref.Region, awsCfg.Region)
	return Service{ref, ecs.NewFromConfig(awsCfg)}
}

// Describe returns ECS's description of the service, or [ErrNotFound].
func (s Service) Describe(ctx context.Context) (*types.Service, error) {
	out, err := awscall.Do(ctx, "ecs:DescribeServices", s.Client.DescribeServices,
		&ecs.DescribeServicesInput{Cluster: &s.Ref.Cluster, Services: []string{s.Ref.Service}})
	switch {
	case err != nil && awserr.Code(err) != "ClusterNotFoundException":
		return nil, err
	case err != nil || len(out.Services) == 0 || aws.ToString(out.Services[0].Status) == "INACTIVE": // a deleted service is listed for a while
		return nil, fmt.Errorf("%v %w", s.Ref, ErrNotFound)
	}
	return &out.Services[0], nil
}

// Primary reports whether d is its service's newest deployment.
func Primary(d types.Deployment) bool { return aws.ToString(d.Status) == "PRIMARY" }

// DeployingSince returns when the service's deployment began, or zero if it has no other left.
func DeployingSince(service *types.Service) time.Time {
	at := slices.IndexFunc(service.Deployments, Primary)
	if at < 0 || len(service.Deployments) == 1 {
		return time.Time{}
	}
	return aws.ToTime(service.Deployments[at].CreatedAt)
}

// Status lists the tasks of each of the service's deployments, but for those that ECS is stopping.
func (s Service) Status(ctx context.Context) (Status, error) {
	described, err := s.Describe(ctx)
	if err != nil {
		return Status{}, err
	}
	status := Status{Desired: int(described.DesiredCount), DeployingSince: DeployingSince(described)}
	for _, d := range described.Deployments {
		pages := ecs.NewListTasksPaginator(s.Client, &ecs.ListTasksInput{Cluster: &s.Ref.Cluster, StartedBy: d.Id})
		arns, err := awscall.Collect(ctx, "ecs:ListTasks", pages, func(page *ecs.ListTasksOutput) []string { return page.TaskArns })
		if err != nil {
			return Status{}, err
		}
		for some := range slices.Chunk(arns, tasksPerCall) {
			machines, err := s.machines(ctx, d, some)
			if err != nil {
				return Status{}, err
			}
			status.Machines = append(status.Machines, machines...)
		}
	}
	slices.SortFunc(status.Machines, byID)
	return status, nil
}

// machines describes some of a deployment's tasks. A task's id ends its ARN, in both the long and the short form.
func (s Service) machines(ctx context.Context, d types.Deployment, arns []string) (machines []Machine, _ error) {
	described, err := awscall.Do(ctx, "ecs:DescribeTasks", s.Client.DescribeTasks, &ecs.DescribeTasksInput{Cluster: &s.Ref.Cluster, Tasks: arns})
	if err != nil {
		return nil, err
	}
	protection, err := awscall.Do(ctx, "ecs:GetTaskProtection", s.Client.GetTaskProtection, &ecs.GetTaskProtectionInput{Cluster: &s.Ref.Cluster, Tasks: arns})
	if err != nil {
		return nil, err
	}
	protected := map[string]bool{}
	for _, task := range protection.ProtectedTasks {
		protected[path.Base(aws.ToString(task.TaskArn))] = task.ProtectionEnabled
	}
	for _, task := range described.Tasks {
		id := path.Base(aws.ToString(task.TaskArn))
		machines = append(machines, Machine{
			ID: id, Release: path.Base(aws.ToString(d.TaskDefinition)), State: aws.ToString(task.LastStatus), Protected: protected[id], Old: !Primary(d),
		})
	}
	return machines, nil
}
