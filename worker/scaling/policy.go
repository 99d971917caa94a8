package scaling

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/applicationautoscaling"
	apptypes "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/asynclog"
	"github.com/holdfast/holdfast/internal/awscall"
	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/queueinfo"
)

const (
	// policyPrefix and the first queue's name make the policy's, so that putting
	// it again replaces it, even with more queues.
	policyPrefix = "holdfast-"

	// maxPolicyQueues have two metrics each, beside the worker count, of the ten that an alarm can read.
	maxPolicyQueues = 4

	targetTracking = "TargetTrackingScaling"

	// metricLag is how long a change in the fleet can take to show in its count:
	// the minute of the sample, one to publish it and one more when it is late.
	// A step taken sooner would multiply the new size by the old load.
	metricLag = 3 * time.Minute
)

var errEmptyPolicy = errors.New("scaling: the Policy is empty: make one with NewPolicy")

// Policy is a target-tracking policy on the work per worker, where work is
// waiting messages plus running jobs. It reads up to four queues, and counts
// the work of all in messages of the first, which also gives the policy its name.
//
// It divides by the fleet's size, which AWS publishes only with Container
// Insights (ECS) or group metrics (ASG) turned on. Without that, any work takes
// the fleet to its maximum. [Check] reports it.
type Policy struct {
	// Waiting is how many waiting messages one worker is good for:
	// Concurrency × Wait ÷ Job.
	Waiting float64
	// Target is the value that the policy tracks: Waiting + Concurrency.
	Target float64

	// ECS or ASG is the request that puts the policy, and the other is nil.
	// It may be changed before [Policy.Apply] or [Policy.JSON].
	ECS *applicationautoscaling.PutScalingPolicyInput
	ASG *autoscaling.PutScalingPolicyInput

	settings settings // zero in a Policy that was made by hand
}

// NewPolicy works out the policy for cfg. It calls nothing. An error is a [*ConfigError].
func NewPolicy(cfg Config) (*Policy, error) {
	s, err := cfg.settleSized("")
	if err != nil {
		return nil, err
	}
	if len(s.queues) > maxPolicyQueues {
		return nil, badField("Queue", "names %d queues, and a policy has room for %d in its 10 metrics: use the direct scaler, which takes any number", len(s.queues), maxPolicyQueues)
	}
	if err := s.queuesAreIn(s.fleet.Region); err != nil {
		return nil, err
	}
	p := &Policy{Waiting: s.queues[0].waiting(), Target: s.target(), settings: s}
	if s.fleet.Group != "" {
		p.ASG = s.groupPolicy()
	} else {
		p.ECS = s.servicePolicy()
	}
	return p, nil
}

// queuesAreIn fails if a queue is known to be outside the fleet's Region.
func (s settings) queuesAreIn(region string) error {
	for _, q := range s.queues {
		if !agree(q.Region, region) {
			return badField("Queue", "is in %s and the fleet in %s: a policy reads only its own Region's metrics, so use the direct scaler for %q", q.Region, region, q.Name)
		}
	}
	return nil
}

func (s settings) servicePolicy() *applicationautoscaling.PutScalingPolicyInput {
	queries := s.queries()
	metrics := make([]apptypes.TargetTrackingMetricDataQuery, len(queries))
	for i, q := range queries {
		metrics[i] = apptypes.TargetTrackingMetricDataQuery{Id: &q.id, ReturnData: new(i == len(queries)-1)}
		if q.expression != "" {
			metrics[i].Expression = &q.expression
			continue
		}
		metric := &apptypes.TargetTrackingMetric{Namespace: &q.namespace, MetricName: &q.name}
		for _, d := range q.dimensions {
			metric.Dimensions = append(metric.Dimensions, apptypes.TargetTrackingMetricDimension{Name: &d[0], Value: &d[1]})
		}
		metrics[i].MetricStat = &apptypes.TargetTrackingMetricStat{Metric: metric, Stat: &q.stat}
	}
	return &applicationautoscaling.PutScalingPolicyInput{
		PolicyName:        new(policyPrefix + s.queues[0].Name),
		PolicyType:        targetTracking,
		ServiceNamespace:  apptypes.ServiceNamespaceEcs,
		ScalableDimension: apptypes.ScalableDimensionECSServiceDesiredCount,
		ResourceId:        new(s.fleet.ResourceID()),
		TargetTrackingScalingPolicyConfiguration: &apptypes.TargetTrackingScalingPolicyConfiguration{
			TargetValue:                   new(s.target()),
			CustomizedMetricSpecification: &apptypes.CustomizedMetricSpecification{Metrics: metrics},
			ScaleOutCooldown:              seconds(s.Startup + metricLag),
			ScaleInCooldown:               seconds(metricLag),
		},
	}
}

func (s settings) groupPolicy() *autoscaling.PutScalingPolicyInput {
	queries := s.queries()
	metrics := make([]asgtypes.TargetTrackingMetricDataQuery, len(queries))
	for i, q := range queries {
		metrics[i] = asgtypes.TargetTrackingMetricDataQuery{Id: &q.id, ReturnData: new(i == len(queries)-1)}
		if q.expression != "" {
			metrics[i].Expression = &q.expression
			continue
		}
		metric := &asgtypes.Metric{Namespace: &q.namespace, MetricName: &q.name}
		for _, d := range q.dimensions {
			metric.Dimensions = append(metric.Dimensions, asgtypes.MetricDimension{Name: &d[0], Value: &d[1]})
		}
		metrics[i].MetricStat = &asgtypes.TargetTrackingMetricStat{Metric: metric, Stat: &q.stat}
	}
	return &autoscaling.PutScalingPolicyInput{
		PolicyName:              new(policyPrefix + s.queues[0].Name),
		PolicyType:              new(targetTracking),
		AutoScalingGroupName:    &s.fleet.Group,
		EstimatedInstanceWarmup: seconds(s.Startup + metricLag),
		TargetTrackingConfiguration: &asgtypes.TargetTrackingConfiguration{
			TargetValue:                   new(s.target()),
			CustomizedMetricSpecification: &asgtypes.CustomizedMetricSpecification{Metrics: metrics},
		},
	}
}

func seconds(d time.Duration) *int32 { return new(int32(d.Round(time.Second) / time.Second)) }

// Apply puts the policy, replacing any of the same name. An ECS service must
// already be a scalable target, which is where its bounds are set.
//
// It refuses if SQS says that a queue does not exist. If SQS cannot be asked, it
// logs that and goes on.
func (p *Policy) Apply(ctx context.Context, awsCfg aws.Config) error {
	if p.ECS == nil && p.ASG == nil {
		return errEmptyPolicy
	}
	s := p.settings
	awsCfg, err := s.locate(awsCfg)
	if err != nil {
		return err
	}
	if err := s.queuesAreIn(awsCfg.Region); err != nil {
		return err
	}
	if err := s.findQueues(ctx, awsCfg); err != nil {
		return fmt.Errorf("scaling: %w", err)
	}
	if p.ECS != nil {
		_, err = awscall.Do(ctx, "application-autoscaling:PutScalingPolicy", applicationautoscaling.NewFromConfig(awsCfg).PutScalingPolicy, p.ECS)
	} else {
		_, err = awscall.Do(ctx, "autoscaling:PutScalingPolicy", autoscaling.NewFromConfig(awsCfg).PutScalingPolicy, p.ASG)
	}
	if awserr.Code(err) == "ObjectNotFoundException" {
		err = fmt.Errorf("the service is not a scalable target: %s: %w", registerCure, err)
	}
	if err != nil {
		return fmt.Errorf("scaling: %w", err)
	}
	return nil
}

// findQueues fails only for a missing queue: a role that puts policies need have no access to SQS.
func (s settings) findQueues(ctx context.Context, awsCfg aws.Config) error {
	log := asynclog.New(s.Logger)
	defer log.Flush()
	for _, q := range s.openQueues(awsCfg) {
		_, err := q.Depth(ctx)
		if queueinfo.CertainlyMissing(err) {
			return err
		}
		if err != nil {
			log.InfoContext(ctx, "could not confirm that the queue exists; putting the policy anyway", "error", err)
		}
	}
	return nil
}

// JSON returns the policy's target-tracking configuration, as the AWS CLI's
// put-scaling-policy takes it: in --target-tracking-scaling-policy-configuration
// for ECS, and in --target-tracking-configuration for a group. A group's
// instance warm-up is not part of it, and has a flag of its own there.
func (p *Policy) JSON() ([]byte, error) {
	var config any // the two services share no type
	switch {
	case p.ECS != nil:
		config = p.ECS.TargetTrackingScalingPolicyConfiguration
	case p.ASG != nil:
		config = p.ASG.TargetTrackingConfiguration
	default:
		return nil, errEmptyPolicy
	}
	text, err := json.Marshal(config)
	if err != nil {
		return nil, fmt.Errorf("scaling: %w", err)
	}
	var tree any
	_ = json.Unmarshal(text, &tree) // it was just written
	prune(tree)

	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // expressions are full of >
	encoder.SetIndent("", "  ")
	err = encoder.Encode(tree)
	return out.Bytes(), err
}

// prune drops the unset fields of decoded JSON. The SDK's types have no tags to
// omit them, and the CLI refuses them.
func prune(node any) {
	switch node := node.(type) {
	case map[string]any:
		maps.DeleteFunc(node, func(_ string, value any) bool {
			prune(value)
			list, isList := value.([]any)
			return value == nil || value == "" || isList && len(list) == 0
		})
	case []any:
		for _, item := range node {
			prune(item)
		}
	}
}
