package ecsemu

import (
	"context"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"github.com/holdfast/holdfast/internal/emulator"
)

type tasksReply struct {
	Tasks    []taskDescription `json:"tasks"`
	Failures []failure         `json:"failures"`
}

type taskDescription struct {
	ARN           string `json:"taskArn"`
	Cluster       string `json:"clusterArn"`
	Group         string `json:"group"`
	StartedBy     string `json:"startedBy,omitempty"`
	Zone          string `json:"availabilityZone"`
	LastStatus    State  `json:"lastStatus"`
	DesiredStatus State  `json:"desiredStatus"`
}

func (c *Cluster) describeTasks(_ context.Context, in *ecs.DescribeTasksInput) (*tasksReply, error) {
	if err := c.check(in.Cluster, in.Tasks, 100); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var reply tasksReply
	for _, ref := range in.Tasks {
		t := c.tasks[path.Base(ref)]
		if t == nil {
			reply.Failures = append(reply.Failures, failure{ref, "MISSING"})
			continue
		}
		reply.Tasks = append(reply.Tasks, taskDescription{t.arn, c.ARN, t.group(), t.Deployment, emulator.ZoneName(t.Zone), t.State, t.desiredStatus()})
	}
	return &reply, nil
}

type taskList struct {
	ARNs []string `json:"taskArns"`
	Next string   `json:"nextToken,omitempty"`
}

// listTasks serves the first page of one deployment's tasks.
func (c *Cluster) listTasks(_ context.Context, in *ecs.ListTasksInput) (*taskList, error) {
	if err := c.check(in.Cluster, []string{aws.ToString(in.StartedBy)}, 1); err != nil {
		return nil, err
	}
	if in.StartedBy == nil || in.ServiceName != nil || in.DesiredStatus != "" || in.NextToken != nil {
		return nil, invalid("The emulator lists by startedBy, which must be the only filter.")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var list taskList
	for _, s := range c.services {
		for _, t := range s.live {
			if t.Deployment != *in.StartedBy || t.desiredStatus() != Running {
				continue
			}
			if len(list.ARNs) == 100 {
				list.Next = t.ID
				return &list, nil
			}
			list.ARNs = append(list.ARNs, t.arn)
		}
	}
	return &list, nil
}

type servicesReply struct {
	Services []serviceDescription `json:"services"`
	Failures []failure            `json:"failures"`
}

type counts struct {
	Desired int `json:"desiredCount"`
	Running int `json:"runningCount"`
	Pending int `json:"pendingCount"`
}

type serviceDescription struct {
	counts
	Name           string                  `json:"serviceName"`
	ARN            string                  `json:"serviceArn"`
	Cluster        string                  `json:"clusterArn"`
	Status         string                  `json:"status"`
	TaskDefinition string                  `json:"taskDefinition"`
	LaunchType     string                  `json:"launchType,omitempty"`
	Providers      []capacityProvider      `json:"capacityProviderStrategy,omitempty"`
	Limits         deploymentLimits        `json:"deploymentConfiguration"`
	Deployments    []deploymentDescription `json:"deployments"`
}

type capacityProvider struct {
	Name   string `json:"capacityProvider"`
	Weight int    `json:"weight"`
}

type deploymentLimits struct {
	Min      int                      `json:"minimumHealthyPercent"`
	Max      int                      `json:"maximumPercent"`
	Strategy types.DeploymentStrategy `json:"strategy"`
	Bake     int                      `json:"bakeTimeInMinutes"`
}

type deploymentDescription struct {
	counts
	ID             string  `json:"id"`
	Status         string  `json:"status"`
	RolloutState   string  `json:"rolloutState"`
	TaskDefinition string  `json:"taskDefinition"`
	Created        float64 `json:"createdAt"`
}

func (c *Cluster) describeServices(_ context.Context, in *ecs.DescribeServicesInput) (*servicesReply, error) {
	if err := c.check(in.Cluster, in.Services, 10); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var reply servicesReply
	for _, ref := range in.Services {
		if s := c.services[path.Base(ref)]; s != nil {
			reply.Services = append(reply.Services, s.describe())
		} else {
			reply.Failures = append(reply.Failures, failure{ref, "MISSING"})
		}
	}
	return &reply, nil
}

func (s *Service) describe() serviceDescription {
	out := serviceDescription{
		counts: counts{s.desired, s.count(Running), s.count(Pending)},
		Name:   s.Name, ARN: s.ARN, Cluster: s.cluster.ARN, Status: "ACTIVE", TaskDefinition: s.taskDefinitionARN(),
		LaunchType: s.cfg.LaunchType, Limits: deploymentLimits{s.cfg.MinPercent, s.cfg.MaxPercent, s.cfg.Strategy, int(s.cfg.Bake.Minutes())},
	}
	for _, name := range s.cfg.CapacityProviders {
		out.Providers = append(out.Providers, capacityProvider{name, 1})
	}
	listed := s.deployments
	if s.deferred() && s.cluster.opts.UnlistDeferred {
		listed = listed[:1]
		out.Running, out.Pending = listed[0].tasks[Running], listed[0].tasks[Pending]
	}
	for i, d := range listed {
		status, rollout := "ACTIVE", "COMPLETED"
		if i == 0 {
			status = "PRIMARY"
			if s.deploying() {
				rollout = "IN_PROGRESS"
			}
		}
		out.Deployments = append(out.Deployments, deploymentDescription{
			counts{d.desired(), d.tasks[Running], d.tasks[Pending]}, d.id, status, rollout, out.TaskDefinition, epoch(d.created),
		})
	}
	return out
}

type taskDefinitionReply struct {
	Definition taskDefinition `json:"taskDefinition"`
}

type taskDefinition struct {
	ARN        string                `json:"taskDefinitionArn"`
	Family     string                `json:"family"`
	Revision   int                   `json:"revision"`
	Containers []containerDefinition `json:"containerDefinitions"`
}

type containerDefinition struct {
	Name        string `json:"name"`
	Essential   bool   `json:"essential"`
	StopTimeout int    `json:"stopTimeout,omitempty"`
}

func (c *Cluster) describeTaskDefinition(_ context.Context, in *ecs.DescribeTaskDefinitionInput) (*taskDefinitionReply, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.services[strings.TrimSuffix(path.Base(aws.ToString(in.TaskDefinition)), ":1")]
	if s == nil {
		return nil, emulator.Errorf(http.StatusBadRequest, "ClientException", "Unable to describe task definition.")
	}
	container := containerDefinition{Name: s.Name, Essential: true}
	if s.cfg.StopTimeout != defaultStopTimeout { // ECS leaves out what was never set
		container.StopTimeout = int(s.cfg.StopTimeout.Seconds())
	}
	return &taskDefinitionReply{taskDefinition{s.taskDefinitionARN(), s.Name, 1, []containerDefinition{container}}}, nil
}

type clustersReply struct {
	Clusters []clusterDescription `json:"clusters"`
	Failures []failure            `json:"failures"`
}

type clusterDescription struct {
	Name     string           `json:"clusterName"`
	ARN      string           `json:"clusterArn"`
	Status   string           `json:"status"`
	Settings []clusterSetting `json:"settings"`
}

type clusterSetting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (c *Cluster) describeClusters(_ context.Context, in *ecs.DescribeClustersInput) (*clustersReply, error) {
	refs := in.Clusters
	if len(refs) == 0 {
		refs = []string{"default"}
	}
	var reply clustersReply
	for _, ref := range refs {
		if !c.named(ref) {
			reply.Failures = append(reply.Failures, failure{ref, "MISSING"})
			continue
		}
		cluster := clusterDescription{Name: c.Name, ARN: c.ARN, Status: "ACTIVE"}
		if slices.Contains(in.Include, types.ClusterFieldSettings) {
			cluster.Settings = []clusterSetting{{"containerInsights", c.opts.ContainerInsights}}
		}
		reply.Clusters = append(reply.Clusters, cluster)
	}
	return &reply, nil
}
