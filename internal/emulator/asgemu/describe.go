package asgemu

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/emulator"
)

// The API's limits on one call.
const (
	maxIDs     = 50
	maxRecords = 100
)

func (s *Service) describeInstances(in *autoscaling.DescribeAutoScalingInstancesInput) (*autoscaling.DescribeAutoScalingInstancesOutput, error) {
	ids := in.InstanceIds
	if len(ids) > maxIDs {
		return nil, invalid("The number of instance ids that may be passed in is limited to %d", maxIDs)
	}
	if len(ids) == 0 {
		ids = slices.Sorted(maps.Keys(s.instances))
	}
	var out autoscaling.DescribeAutoScalingInstancesOutput
	for _, id := range ids {
		if i := s.instances[id]; i != nil && i.listed() {
			out.AutoScalingInstances = append(out.AutoScalingInstances, types.AutoScalingInstanceDetails{
				InstanceId: &i.ID, AutoScalingGroupName: &i.group.Name, AvailabilityZone: new(emulator.ZoneName(i.zone)), HealthStatus: new("HEALTHY"),
				LifecycleState: new(string(i.state)), ProtectedFromScaleIn: new(i.protected), LaunchTemplate: i.group.template(i.release),
			})
		}
	}
	return &out, nil
}

func (s *Service) describeGroups(in *autoscaling.DescribeAutoScalingGroupsInput) (*autoscaling.DescribeAutoScalingGroupsOutput, error) {
	var out autoscaling.DescribeAutoScalingGroupsOutput
	for _, name := range slices.Sorted(maps.Keys(s.groups)) {
		if !asked(in.AutoScalingGroupNames, name) {
			continue
		}
		d := s.groups[name].describe()
		if in.IncludeInstances == nil || *in.IncludeInstances {
			d.Instances = s.groups[name].describeInstances()
		}
		out.AutoScalingGroups = append(out.AutoScalingGroups, d)
	}
	return &out, nil
}

func (g *Group) describe() types.AutoScalingGroup {
	cfg := g.cfg
	d := types.AutoScalingGroup{
		AutoScalingGroupName: &g.Name, AutoScalingGroupARN: &g.ARN, LaunchTemplate: g.template(g.release),
		MinSize: new(int32(cfg.Min)), MaxSize: new(int32(cfg.Max)), DesiredCapacity: new(int32(cfg.Desired)),
		HealthCheckType: new("EC2"), HealthCheckGracePeriod: seconds(cfg.HealthCheckGrace), DefaultCooldown: seconds(cfg.DefaultCooldown),
		NewInstancesProtectedFromScaleIn: &cfg.ProtectNew,
	}
	for zone := range cfg.Zones {
		d.AvailabilityZones = append(d.AvailabilityZones, emulator.ZoneName(zone))
	}
	if cfg.DefaultWarmup > 0 {
		d.DefaultInstanceWarmup = seconds(cfg.DefaultWarmup)
	}
	for _, name := range cfg.Suspended {
		d.SuspendedProcesses = append(d.SuspendedProcesses, types.SuspendedProcess{ProcessName: &name})
	}
	for _, name := range cfg.EnabledMetrics {
		d.EnabledMetrics = append(d.EnabledMetrics, types.EnabledMetric{Metric: &name, Granularity: new("1Minute")})
	}
	if pool := cfg.WarmPool; pool.Min > 0 || pool.Prepared > 0 {
		d.WarmPoolConfiguration = &types.WarmPoolConfiguration{
			MinSize: new(int32(pool.Min)), MaxGroupPreparedCapacity: new(int32(pool.Prepared)), PoolState: pool.State,
			InstanceReusePolicy: &types.InstanceReusePolicy{ReuseOnScaleIn: &pool.Reuse},
		}
	}
	return d
}

// describeInstances leaves out the warm pool, as AWS does.
func (g *Group) describeInstances() (all []types.Instance) {
	for _, i := range g.live {
		if i.listed() && !i.inPool() {
			all = append(all, types.Instance{
				InstanceId: &i.ID, AvailabilityZone: new(emulator.ZoneName(i.zone)), HealthStatus: new("Healthy"),
				LifecycleState: i.state, ProtectedFromScaleIn: new(i.protected), LaunchTemplate: g.template(i.release),
			})
		}
	}
	return all
}

func (g *Group) template(release int) *types.LaunchTemplateSpecification {
	if g.cfg.Refresh.SameTemplate {
		release = 0
	}
	return &types.LaunchTemplateSpecification{
		LaunchTemplateId: new("lt-00000000000000001"), LaunchTemplateName: &g.Name, Version: new(strconv.Itoa(release + 1)),
	}
}

// AddActivity records a scaling activity that the emulator would not have, such as a failed launch.
func (g *Group) AddActivity(status types.ScalingActivityStatusCode, description, message string) {
	g.s.mu.Lock()
	defer g.s.mu.Unlock()
	a := g.note(description)
	a.StatusCode, a.StatusMessage = status, &message
}

func (g *Group) note(description string) *types.Activity {
	g.activities = append(g.activities, types.Activity{
		ActivityId: new("activity-" + strconv.Itoa(len(g.activities)+1)), AutoScalingGroupName: &g.Name, StartTime: new(time.Now()),
		Description: &description, Cause: new("A difference between desired and actual capacity."),
		StatusCode: types.ScalingActivityStatusCodeSuccessful,
	})
	return &g.activities[len(g.activities)-1]
}

func (s *Service) describeActivities(in *autoscaling.DescribeScalingActivitiesInput) (*autoscaling.DescribeScalingActivitiesOutput, error) {
	g, err := s.findGroup(in.AutoScalingGroupName)
	if err != nil {
		return nil, err
	}
	activities, next, err := newestFirst(g.activities, in.MaxRecords, in.NextToken)
	return &autoscaling.DescribeScalingActivitiesOutput{Activities: activities, NextToken: next}, err
}

// newestFirst returns one page of a history, and the token for the next.
func newestFirst[T any](history []T, limit *int32, token *string) (page []T, next *string, err error) {
	size, end := int(cmp.Or(aws.ToInt32(limit), maxRecords)), len(history)
	if token != nil {
		end, err = strconv.Atoi(*token)
	}
	if err != nil || end < 0 || end > len(history) || size < 1 || size > maxRecords {
		return nil, nil, invalid("MaxRecords or NextToken is not valid")
	}
	start := max(0, end-size)
	if start > 0 {
		next = new(strconv.Itoa(start))
	}
	page = slices.Clone(history[start:end])
	slices.Reverse(page)
	return page, next, nil
}

// asked reports whether a filter by name lets name through. An empty one lets all.
func asked(names []string, name string) bool { return len(names) == 0 || slices.Contains(names, name) }
