package scaling

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/awscall"
	"github.com/holdfast/holdfast/internal/fleet"
)

// group is an Auto Scaling group.
type group struct{ fleet.Group }

func (g group) capacity(ctx context.Context) (capacity, error) {
	described, err := g.Describe(ctx, false)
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
	refresh, err := g.LastRefresh(ctx)
	if err != nil {
		return deployment{}, err
	}
	left := refresh.InstancesToUpdate
	switch {
	case fleet.RollingBack(refresh):
		left = nil // the count is of the refresh, and not of its rollback
	case refresh.Status != types.InstanceRefreshStatusInProgress:
		return deployment{}, nil
	}
	described, err := g.Describe(ctx, true)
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
	_, err := awscall.Do(ctx, "autoscaling:SetDesiredCapacity", g.Client.SetDesiredCapacity,
		&autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: &g.Ref.Group, DesiredCapacity: new(int32(desired))})
	return err
}

func (g group) policies(ctx context.Context) ([]attachedPolicy, error) {
	pages := autoscaling.NewDescribePoliciesPaginator(g.Client, &autoscaling.DescribePoliciesInput{AutoScalingGroupName: &g.Ref.Group})
	return awscall.Collect(ctx, "autoscaling:DescribePolicies", pages, func(page *autoscaling.DescribePoliciesOutput) (found []attachedPolicy) {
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
