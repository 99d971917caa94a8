package scalingemu

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	aas "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling"
	"github.com/aws/aws-sdk-go-v2/service/applicationautoscaling/types"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/scalingemu/metricmath"
)

const (
	defaultCooldown = 300 // seconds, for ECS
	policiesPerPage = 10
	policyARNPrefix = "arn:aws:autoscaling:" + emulator.Region + ":" + emulator.Account + ":scalingPolicy:0:"
)

// ecsService is a service, and what Application Auto Scaling keeps about it.
type ecsService struct {
	tracking
	service  *ecsemu.Service
	count    *metric               // nil without Container Insights
	target   *types.ScalableTarget // nil until it is registered; replaced, never changed
	policies map[string]types.ScalingPolicy
}

func (s *Service) mountApplicationAutoScaling() {
	api := s.cloud.MountJSON("application-autoscaling", "AnyScaleFrontendService", "1.1")
	emulator.Handle(api, "RegisterScalableTarget", locked(s, s.registerScalableTarget))
	emulator.Handle(api, "DescribeScalableTargets", locked(s, s.describeScalableTargets))
	emulator.Handle(api, "PutScalingPolicy", locked(s, s.putServicePolicy))
	emulator.Handle(api, "DescribeScalingPolicies", locked(s, s.describeServicePolicies))
}

func locked[In, Out any](s *Service, f func(*In) (*Out, error)) func(context.Context, *In) (*Out, error) {
	return func(_ context.Context, in *In) (*Out, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		return f(in)
	}
}

func (s *Service) sampleService(e *ecsService) {
	if n := e.service.Running(); e.count != nil && n > 0 {
		s.publish(*e.count, n, 1, s.opts.LateWorkers)
	}
}

func (s *Service) trackService(e *ecsService) {
	if e.target == nil {
		return
	}
	suspended := cmp.Or(e.target.SuspendedState, &types.SuspendedState{})
	s.track(&e.tracking, limits{
		min: int(*e.target.MinCapacity), max: int(*e.target.MaxCapacity),
		out: !aws.ToBool(suspended.DynamicScalingOutSuspended),
		in:  !aws.ToBool(suspended.DynamicScalingInSuspended) && !e.service.Deploying(),
	})
}

func (s *Service) findService(namespace types.ServiceNamespace, dimension types.ScalableDimension, id string) *ecsService {
	if namespace != types.ServiceNamespaceEcs || dimension != "" && dimension != types.ScalableDimensionECSServiceDesiredCount {
		return nil
	}
	return s.services[id]
}

// registerScalableTarget also brings the desired count within the bounds, as a scheduled action does.
func (s *Service) registerScalableTarget(in *aas.RegisterScalableTargetInput) (*struct{}, error) {
	e := s.findService(in.ServiceNamespace, in.ScalableDimension, aws.ToString(in.ResourceId))
	if e == nil {
		return nil, invalidApplication("ECS service doesn't exist: %s", aws.ToString(in.ResourceId))
	}
	old := cmp.Or(e.target, &types.ScalableTarget{})
	target := &types.ScalableTarget{
		ServiceNamespace: in.ServiceNamespace, ScalableDimension: in.ScalableDimension, ResourceId: in.ResourceId,
		MinCapacity: cmp.Or(in.MinCapacity, old.MinCapacity), MaxCapacity: cmp.Or(in.MaxCapacity, old.MaxCapacity),
		SuspendedState: cmp.Or(in.SuspendedState, old.SuspendedState),
	}
	if target.MinCapacity == nil || target.MaxCapacity == nil || *target.MinCapacity > *target.MaxCapacity {
		return nil, invalidApplication("A scalable target needs a minimum, and a maximum that is no lower.")
	}
	e.target = target
	e.service.SetDesired(min(max(e.service.Desired(), int(*target.MinCapacity)), int(*target.MaxCapacity)))
	return &struct{}{}, nil
}

func (s *Service) describeScalableTargets(in *aas.DescribeScalableTargetsInput) (*aas.DescribeScalableTargetsOutput, error) {
	var out aas.DescribeScalableTargetsOutput
	for _, id := range in.ResourceIds {
		if e := s.findService(in.ServiceNamespace, in.ScalableDimension, id); e != nil && e.target != nil {
			out.ScalableTargets = append(out.ScalableTargets, *e.target)
		}
	}
	return &out, nil
}

func (s *Service) putServicePolicy(in *aas.PutScalingPolicyInput) (*aas.PutScalingPolicyOutput, error) {
	id, name := aws.ToString(in.ResourceId), aws.ToString(in.PolicyName)
	e := s.findService(in.ServiceNamespace, in.ScalableDimension, id)
	if e == nil || e.target == nil {
		return nil, emulator.Errorf(http.StatusBadRequest, "ObjectNotFoundException", "No scalable target registered for resource ID: %s", id)
	}
	config := in.TargetTrackingScalingPolicyConfiguration
	if config != nil && config.CustomizedMetricSpecification != nil && len(config.CustomizedMetricSpecification.Metrics) > 0 {
		t, err := serviceTracker(config)
		if err != nil {
			return nil, invalidApplication("%v", err)
		}
		e.trackers[name] = t
	} else {
		delete(e.trackers, name)
	}
	arn := policyARNPrefix + "resource/ecs/" + id + ":policyName/" + name
	e.policies[name] = types.ScalingPolicy{
		PolicyARN: &arn, PolicyName: &name, PolicyType: in.PolicyType, TargetTrackingScalingPolicyConfiguration: config,
		ServiceNamespace: in.ServiceNamespace, ScalableDimension: in.ScalableDimension, ResourceId: &id,
	}
	s.trackService(e) // new alarms judge the datapoints that are already there
	return &aas.PutScalingPolicyOutput{PolicyARN: &arn}, nil
}

func serviceTracker(config *types.TargetTrackingScalingPolicyConfiguration) (*tracker, error) {
	var queries []query
	for _, m := range config.CustomizedMetricSpecification.Metrics {
		q := query{Query: metricmath.Query{ID: aws.ToString(m.Id), Expression: aws.ToString(m.Expression), ReturnData: m.ReturnData == nil || *m.ReturnData}}
		if stat := m.MetricStat; stat != nil && stat.Metric != nil {
			var dimensions []string
			for _, d := range stat.Metric.Dimensions {
				dimensions = append(dimensions, aws.ToString(d.Name)+"="+aws.ToString(d.Value))
			}
			q.input = &input{metricOf(aws.ToString(stat.Metric.Namespace), aws.ToString(stat.Metric.MetricName), dimensions...), aws.ToString(stat.Stat)}
		}
		queries = append(queries, q)
	}
	cooldown := func(seconds *int32) time.Duration {
		return time.Duration(*cmp.Or(seconds, new(int32(defaultCooldown)))) * time.Second
	}
	t := &tracker{
		target: aws.ToFloat64(config.TargetValue), lowShare: serviceLowShare, disableScaleIn: aws.ToBool(config.DisableScaleIn),
		settling: cooldown(config.ScaleOutCooldown), inCooldown: cooldown(config.ScaleInCooldown),
	}
	return t, t.compile(queries)
}

func (s *Service) describeServicePolicies(in *aas.DescribeScalingPoliciesInput) (*aas.DescribeScalingPoliciesOutput, error) {
	var out aas.DescribeScalingPoliciesOutput
	e := s.findService(in.ServiceNamespace, in.ScalableDimension, aws.ToString(in.ResourceId))
	if e == nil {
		return &out, nil
	}
	from, _ := strconv.Atoi(aws.ToString(in.NextToken)) // none means the start
	for i, policy := range sortedValues(e.policies) {
		if i >= from+policiesPerPage {
			out.NextToken = new(strconv.Itoa(i))
			break
		}
		if i >= from {
			out.ScalingPolicies = append(out.ScalingPolicies, policy)
		}
	}
	return &out, nil
}

func invalidApplication(format string, args ...any) error {
	return emulator.Errorf(http.StatusBadRequest, "ValidationException", format, args...)
}
