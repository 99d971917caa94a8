package scaling

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// group is an Auto Scaling group.
type group struct {
	ref    fleetRef
	client *autoscaling.Client
}

// describe leaves the instances out unless asked, since a large group's fill hundreds of kilobytes.
func (g group) describe(ctx context.Context, instances bool) (*types.AutoScalingGroup, error) {
	out, err := call(ctx, "autoscaling:DescribeAutoScalingGroups", g.client.DescribeAutoScalingGroups,
		&autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{g.ref.group}, IncludeInstances: &instances})
	if err != nil {
		return nil, err
	}
	if len(out.AutoScalingGroups) == 0 {
		return nil, fmt.Errorf("%v %w", g.ref, errNoFleet)
	}
	return &out.AutoScalingGroups[0], nil
}

func (g group) capacity(ctx context.Context) (capacity, error) {
	described, err := g.describe(ctx, false)
	if err != nil {
		return capacity{}, err
	}
	if unit := aws.ToString(described.DesiredCapacityType); unit != "" && unit != "units" {
		return capacity{}, badField("ASG", "counts its capacity in %s, and workers are counted in instances: set its desired capacity type to units", unit)
	}
	return groupCapacity(described), nil
}

func groupCapacity(g *types.AutoScalingGroup) capacity {
	return capacity{desired: int(aws.ToInt32(g.DesiredCapacity)), bounded: true, min: int(aws.ToInt32(g.MinSize)), max: int(aws.ToInt32(g.MaxSize))}
}

func (g group) deployment(ctx context.Context) (deployment, error) {
	// The newest comes first, and only one runs at a time.
	out, err := call(ctx, "autoscaling:DescribeInstanceRefreshes", g.client.DescribeInstanceRefreshes,
		&autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: &g.ref.group, MaxRecords: new(int32(1))})
	if err != nil || len(out.InstanceRefreshes) == 0 {
		return deployment{}, err
	}
	refresh := out.InstanceRefreshes[0]
	left := refresh.InstancesToUpdate
	switch {
	case refresh.Status == types.InstanceRefreshStatusRollbackInProgress && refresh.RollbackDetails != nil:
		left = nil // the count is of the refresh, and not of its rollback
	case refresh.Status != types.InstanceRefreshStatusInProgress:
		return deployment{}, nil
	}
	described, err := g.describe(ctx, true)
	if err != nil {
		return deployment{}, err
	}
	busy := countProtected(described.Instances)
	if left == nil {
		return deployment{old: busy, busy: busy}, nil
	}
	return deployment{old: min(int(*left), busy), busy: busy}, nil
}

func countProtected(instances []types.Instance) (n int) {
	for _, i := range instances {
		if aws.ToBool(i.ProtectedFromScaleIn) {
			n++
		}
	}
	return n
}

func (g group) resize(ctx context.Context, desired int) error {
	_, err := call(ctx, "autoscaling:SetDesiredCapacity", g.client.SetDesiredCapacity,
		&autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: &g.ref.group, DesiredCapacity: new(int32(desired))})
	return err
}

func (g group) policies(ctx context.Context) ([]attachedPolicy, error) {
	pages := autoscaling.NewDescribePoliciesPaginator(g.client, &autoscaling.DescribePoliciesInput{AutoScalingGroupName: &g.ref.group})
	return collect(ctx, "autoscaling:DescribePolicies", pages, func(page *autoscaling.DescribePoliciesOutput) (found []attachedPolicy) {
		for _, p := range page.ScalingPolicies {
			if p.Enabled == nil || *p.Enabled {
				found = append(found, readGroupPolicy(p))
			}
		}
		return found
	})
}

func readGroupPolicy(p types.ScalingPolicy) attachedPolicy {
	policy := attachedPolicy{name: aws.ToString(p.PolicyName), kind: aws.ToString(p.PolicyType), warmup: p.EstimatedInstanceWarmup}
	tracking := p.TargetTrackingConfiguration
	if tracking == nil {
		return policy
	}
	policy.disableScaleIn = aws.ToBool(tracking.DisableScaleIn)
	spec := tracking.CustomizedMetricSpecification
	if spec == nil {
		return policy
	}
	if spec.MetricName != nil { // one metric, without math
		q := query{namespace: aws.ToString(spec.Namespace), name: *spec.MetricName, stat: string(spec.Statistic)}
		for _, d := range spec.Dimensions {
			q.dimensions = append(q.dimensions, [2]string{aws.ToString(d.Name), aws.ToString(d.Value)})
		}
		policy.queries = []query{q}
	}
	for _, m := range spec.Metrics {
		q := query{id: aws.ToString(m.Id), expression: aws.ToString(m.Expression)}
		if stat := m.MetricStat; stat != nil && stat.Metric != nil {
			q.namespace, q.name, q.stat = aws.ToString(stat.Metric.Namespace), aws.ToString(stat.Metric.MetricName), aws.ToString(stat.Stat)
			for _, d := range stat.Metric.Dimensions {
				q.dimensions = append(q.dimensions, [2]string{aws.ToString(d.Name), aws.ToString(d.Value)})
			}
		}
		policy.queries = append(policy.queries, q)
	}
	return policy
}
