package scalingemu

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/scalingemu/metricmath"
)

const groupSize = "GroupInServiceInstances"

// asgGroup is a group, with its policies and scheduled actions by name.
type asgGroup struct {
	tracking
	group    *asgemu.Group
	policies map[string]types.ScalingPolicy
	schedule map[string]types.ScheduledUpdateGroupAction
}

func newGroup(group *asgemu.Group) *asgGroup {
	return &asgGroup{newTracking(group), group, map[string]types.ScalingPolicy{}, map[string]types.ScheduledUpdateGroupAction{}}
}

func (s *Service) mountGroupActions(api *asgemu.Service) {
	asgemu.Handle(api, "PutScalingPolicy", locked(s, s.putGroupPolicy))
	asgemu.Handle(api, "DescribePolicies", locked(s, s.describeGroupPolicies))
	asgemu.Handle(api, "PutScheduledUpdateGroupAction", locked(s, s.putScheduledAction))
	asgemu.Handle(api, "DescribeScheduledActions", locked(s, s.describeScheduledActions))
}

func (s *Service) sampleGroup(g *asgGroup) {
	if slices.Contains(g.group.Config().EnabledMetrics, groupSize) {
		s.publish(metricOf("AWS/AutoScaling", groupSize, "AutoScalingGroupName="+g.group.Name), g.group.Running(), 1, s.opts.LateWorkers)
	}
}

func (s *Service) trackGroup(g *asgGroup) {
	cfg := g.group.Config()
	listening := !slices.Contains(cfg.Suspended, "AlarmNotification")
	s.track(&g.tracking, limits{min: cfg.Min, max: cfg.Max, out: listening, in: listening && !g.settling()})
}

func (g *asgGroup) runSchedule() {
	for _, a := range sortedValues(g.schedule) {
		cfg := g.group.Config()
		if a.StartTime == nil || time.Now().Before(*a.StartTime) || slices.Contains(cfg.Suspended, "ScheduledActions") {
			continue
		}
		or := func(set *int32, current int) int { return int(*cmp.Or(set, new(int32(current)))) }
		g.group.SetBounds(or(a.MinSize, cfg.Min), or(a.MaxSize, cfg.Max))
		g.group.SetDesired(or(a.DesiredCapacity, cfg.Desired))
		delete(g.schedule, *a.ScheduledActionName)
	}
}

func (s *Service) findGroup(name *string) (*asgGroup, error) {
	g, ok := s.groups[aws.ToString(name)]
	if !ok {
		return nil, invalidGroup("Group %s not found", aws.ToString(name))
	}
	return g, nil
}

func (s *Service) putGroupPolicy(in *autoscaling.PutScalingPolicyInput) (*autoscaling.PutScalingPolicyOutput, error) {
	g, err := s.findGroup(in.AutoScalingGroupName)
	if err != nil {
		return nil, err
	}
	name, config, enabled := aws.ToString(in.PolicyName), in.TargetTrackingConfiguration, in.Enabled == nil || *in.Enabled
	if enabled && config != nil && config.CustomizedMetricSpecification != nil && len(config.CustomizedMetricSpecification.Metrics) > 0 {
		t, err := groupTracker(config)
		if err != nil {
			return nil, invalidGroup("%v", err)
		}
		t.lowShare = cmp.Or(s.opts.GroupLowShare, groupLowShare)
		t.settling = cmp.Or(g.group.Config().DefaultWarmup, g.group.Config().DefaultCooldown)
		if in.EstimatedInstanceWarmup != nil {
			t.settling = time.Duration(*in.EstimatedInstanceWarmup) * time.Second
		}
		g.trackers[name] = t
	} else {
		delete(g.trackers, name)
	}
	arn := policyARNPrefix + "autoScalingGroupName/" + g.group.Name + ":policyName/" + name
	g.policies[name] = types.ScalingPolicy{
		PolicyARN: &arn, PolicyName: &name, PolicyType: cmp.Or(in.PolicyType, new("SimpleScaling")), Enabled: &enabled,
		AutoScalingGroupName: &g.group.Name, EstimatedInstanceWarmup: in.EstimatedInstanceWarmup, TargetTrackingConfiguration: config,
	}
	s.trackGroup(g) // new alarms judge the datapoints that are already there
	return &autoscaling.PutScalingPolicyOutput{PolicyARN: &arn}, nil
}

func groupTracker(config *types.TargetTrackingConfiguration) (*tracker, error) {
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
	t := &tracker{target: aws.ToFloat64(config.TargetValue), disableScaleIn: aws.ToBool(config.DisableScaleIn)}
	return t, t.compile(queries)
}

func (s *Service) describeGroupPolicies(in *autoscaling.DescribePoliciesInput) (*autoscaling.DescribePoliciesOutput, error) {
	g, err := s.findGroup(in.AutoScalingGroupName)
	if err != nil {
		return nil, err
	}
	return &autoscaling.DescribePoliciesOutput{ScalingPolicies: sortedValues(g.policies)}, nil
}

func (s *Service) putScheduledAction(in *autoscaling.PutScheduledUpdateGroupActionInput) (*autoscaling.PutScheduledUpdateGroupActionOutput, error) {
	g, err := s.findGroup(in.AutoScalingGroupName)
	if err != nil {
		return nil, err
	}
	name := aws.ToString(in.ScheduledActionName)
	g.schedule[name] = types.ScheduledUpdateGroupAction{
		AutoScalingGroupName: &g.group.Name, ScheduledActionName: &name, StartTime: in.StartTime, Recurrence: in.Recurrence,
		MinSize: in.MinSize, MaxSize: in.MaxSize, DesiredCapacity: in.DesiredCapacity,
	}
	return &autoscaling.PutScheduledUpdateGroupActionOutput{}, nil
}

func (s *Service) describeScheduledActions(in *autoscaling.DescribeScheduledActionsInput) (*autoscaling.DescribeScheduledActionsOutput, error) {
	g, err := s.findGroup(in.AutoScalingGroupName)
	if err != nil {
		return nil, err
	}
	return &autoscaling.DescribeScheduledActionsOutput{ScheduledUpdateGroupActions: sortedValues(g.schedule)}, nil
}

// sortedValues returns m's values in the order of their names.
func sortedValues[T any](m map[string]T) (values []T) {
	for _, name := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[name])
	}
	return values
}

func invalidGroup(format string, args ...any) error {
	return emulator.Errorf(http.StatusBadRequest, "ValidationError", format, args...)
}
