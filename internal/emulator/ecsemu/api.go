package ecsemu

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"

	"github.com/holdfast/holdfast/internal/emulator"
)

// ErrThrottled is ECS's reply when a bucket is empty.
var ErrThrottled = emulator.Errorf(http.StatusBadRequest, "ThrottlingException", "Rate exceeded")

var (
	errNoCluster = emulator.Errorf(http.StatusBadRequest, "ClusterNotFoundException", "Cluster not found.")
	errNoService = emulator.Errorf(http.StatusBadRequest, "ServiceNotFoundException", "Service not found.")
)

// throttles returns each action's bucket, as published for one account and Region.
func throttles() map[string]*emulator.Bucket {
	protection := &emulator.Bucket{Burst: 200, PerSecond: 80}
	resourceReads := &emulator.Bucket{Burst: 100, PerSecond: 20}
	return map[string]*emulator.Bucket{
		"ecs:UpdateTaskProtection": protection,
		"ecs:GetTaskProtection":    protection,
		"ecs:DescribeServices":     {Burst: 100, PerSecond: 20},
		"ecs:DescribeTasks":        resourceReads,
		"ecs:ListTasks":            resourceReads,
		"ecs:UpdateService":        {Burst: 50, PerSecond: 5},
	}
}

func (c *Cluster) mountAPI() {
	buckets := throttles()
	c.cloud.Inject(func(call emulator.Call) emulator.Fault {
		if bucket, ok := buckets[call.Action]; ok && !bucket.Take() {
			return emulator.Fault{Err: ErrThrottled}
		}
		return emulator.Fault{}
	})
	c.api = c.cloud.MountJSON("ecs", "AmazonEC2ContainerServiceV20141113", "1.1")
	emulator.Handle(c.api, "UpdateTaskProtection", c.updateTaskProtection)
	emulator.Handle(c.api, "GetTaskProtection", c.getTaskProtection)
	emulator.Handle(c.api, "DescribeTasks", c.describeTasks)
	emulator.Handle(c.api, "ListTasks", c.listTasks)
	emulator.Handle(c.api, "DescribeServices", c.describeServices)
	emulator.Handle(c.api, "DescribeTaskDefinition", c.describeTaskDefinition)
	emulator.Handle(c.api, "DescribeClusters", c.describeClusters)
	emulator.Handle(c.api, "UpdateService", c.updateService)
}

type failure struct {
	ARN    string `json:"arn"`
	Reason string `json:"reason"`
}

type updateServiceReply struct {
	Service serviceDescription `json:"service"`
}

func (c *Cluster) updateService(_ context.Context, in *ecs.UpdateServiceInput) (*updateServiceReply, error) {
	name := aws.ToString(in.Service)
	if err := c.check(in.Cluster, []string{name}, 1); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.services[path.Base(name)]
	switch {
	case s == nil:
		return nil, errNoService
	case in.DesiredCount == nil || in.ForceNewDeployment || in.TaskDefinition != nil:
		return nil, invalid("The emulator updates only desiredCount.")
	case *in.DesiredCount < 0:
		return nil, invalid("desiredCount must not be negative.")
	}
	s.desired = int(*in.DesiredCount)
	s.prompt()
	return &updateServiceReply{s.describe()}, nil
}

// check refuses a call for another cluster, or with too few or too many names.
func (c *Cluster) check(cluster *string, names []string, limit int) error {
	if !c.named(cmp.Or(aws.ToString(cluster), "default")) {
		return errNoCluster
	}
	if len(names) < 1 || len(names) > limit {
		return invalid("A call takes between 1 and %d names.", limit)
	}
	return nil
}

func (c *Cluster) named(ref string) bool { return ref == c.Name || ref == c.ARN }

func invalid(format string, args ...any) *emulator.Error {
	return emulator.Errorf(http.StatusBadRequest, "InvalidParameterException", format, args...)
}

// epoch is a time as the JSON protocol carries it, or 0 for none.
func epoch(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}
