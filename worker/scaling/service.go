package scaling

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/applicationautoscaling"
	apptypes "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	ecstypes "github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"github.com/holdfast/holdfast/internal/awscall"
	"github.com/holdfast/holdfast/internal/fleet"
)

const registerCure = "give it a minimum and a maximum with `aws application-autoscaling register-scalable-target`"

// service is an ECS service. Its bounds and policies are kept by Application Auto Scaling.
type service struct {
	fleet.Service
	scaling *applicationautoscaling.Client
}

// target returns nil if the service is not a scalable target.
func (s service) target(ctx context.Context) (*apptypes.ScalableTarget, error) {
	out, err := awscall.Do(ctx, "application-autoscaling:DescribeScalableTargets", s.scaling.DescribeScalableTargets,
		&applicationautoscaling.DescribeScalableTargetsInput{
			ServiceNamespace:  apptypes.ServiceNamespaceEcs,
			ScalableDimension: apptypes.ScalableDimensionECSServiceDesiredCount,
			ResourceIds:       []string{s.Ref.ResourceID()},
		})
	if err != nil || len(out.ScalableTargets) == 0 {
		return nil, err
	}
	return &out.ScalableTargets[0], nil
}

func (s service) capacity(ctx context.Context) (capacity, error) {
	described, err := s.Describe(ctx)
	if err != nil {
		return capacity{}, err
	}
	target, err := s.target(ctx)
	return serviceCapacity(described, target), err
}

func serviceCapacity(s *ecstypes.Service, target *apptypes.ScalableTarget) capacity {
	c := capacity{desired: int(s.DesiredCount)}
	if target != nil {
		c.bounded, c.min, c.max = true, int(aws.ToInt32(target.MinCapacity)), int(aws.ToInt32(target.MaxCapacity))
	}
	return c
}

// deployment allows for ECS protecting no more tasks than are desired: a
// replacement that runs beside a protected old task may be refused, and stay idle.
func (s service) deployment(ctx context.Context) (deployment, error) {
	described, err := s.Describe(ctx)
	if err != nil {
		return deployment{}, err
	}
	var old, replacements int
	for _, d := range described.Deployments {
		if fleet.Primary(d) {
			replacements = int(d.RunningCount)
		} else {
			old += int(d.RunningCount)
		}
	}
	return deployment{old: old, busy: max(old, replacements)}, nil
}

func (s service) resize(ctx context.Context, desired int) error {
	_, err := awscall.Do(ctx, "ecs:UpdateService", s.Client.UpdateService,
		&ecs.UpdateServiceInput{Cluster: &s.Ref.Cluster, Service: &s.Ref.Service, DesiredCount: new(int32(desired))})
	return err
}

func (s service) policies(ctx context.Context) ([]attachedPolicy, error) {
	pages := applicationautoscaling.NewDescribeScalingPoliciesPaginator(s.scaling, &applicationautoscaling.DescribeScalingPoliciesInput{
		ServiceNamespace:  apptypes.ServiceNamespaceEcs,
		ScalableDimension: apptypes.ScalableDimensionECSServiceDesiredCount,
		ResourceId:        new(s.Ref.ResourceID()),
	})
	return awscall.Collect(ctx, "application-autoscaling:DescribeScalingPolicies", pages,
		func(page *applicationautoscaling.DescribeScalingPoliciesOutput) (found []attachedPolicy) {
			for _, p := range page.ScalingPolicies {
				found = append(found, readServicePolicy(p))
			}
			return found
		})
}

func readServicePolicy(p apptypes.ScalingPolicy) attachedPolicy {
	policy := attachedPolicy{name: aws.ToString(p.PolicyName), kind: string(p.PolicyType)}
	tracking := p.TargetTrackingScalingPolicyConfiguration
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
