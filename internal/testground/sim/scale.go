package sim

import (
	"context"
	"slices"
	"time"

	aas "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling"
	aastypes "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling/types"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/worker/scaling"
)

// usualExpression is the backlog per worker that AWS recommends, with the FILL that lets it start from zero.
const usualExpression = "IF(FILL(workers, 0) > 0, visible / FILL(workers, 0), visible)"

// scale puts the set-up's policy or scaler in charge of the fleet.
func (w *world) scale(job time.Duration) error {
	ctx := context.Background()
	cfg := scaling.Config{
		Queue: w.queue.Name, Wait: w.cfg.Wait, Job: job, Concurrency: w.cfg.Concurrency, Startup: w.cfg.Startup, Logger: silent,
	}
	switch f := w.fleet.(type) {
	case group:
		cfg.ASG = f.Name
	case service:
		cfg.ECS = f.cluster.Name + "/" + f.Name
		if _, err := aas.NewFromConfig(w.Config()).RegisterScalableTarget(ctx, &aas.RegisterScalableTargetInput{
			ServiceNamespace: aastypes.ServiceNamespaceEcs, ScalableDimension: aastypes.ScalableDimensionECSServiceDesiredCount,
			ResourceId: new("service/" + cfg.ECS), MinCapacity: new(int32(0)), MaxCapacity: new(int32(w.cfg.Workers)),
		}); err != nil {
			return err
		}
	}

	if w.cfg.Setup == Scaler {
		return w.startScaler(cfg)
	}
	policy, err := scaling.NewPolicy(cfg)
	if err != nil {
		return err
	}
	if !w.cfg.Setup.Holdfast() {
		makeUsual(policy, float64(cfg.Concurrency)*float64(cfg.Wait)/float64(job))
	}
	return policy.Apply(ctx, w.Config())
}

func (w *world) startScaler(cfg scaling.Config) error {
	scaler, err := scaling.NewScaler(w.Config(), cfg)
	if err != nil {
		return err
	}
	w.Go(func(ctx context.Context) {
		err := scaler.Run(ctx)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.scaler = err
	})
	return nil
}

func (w *world) scalerFault() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.scaler
}

// makeUsual turns Holdfast's policy into the usual one. Only the two raw metrics,
// the cooldowns and the warm-up remain, so the comparison is of the expressions alone.
func makeUsual(p *scaling.Policy, target float64) {
	unused := func(id *string) bool { return *id != "visible" && *id != "workers" }
	if p.ECS != nil {
		c := p.ECS.TargetTrackingScalingPolicyConfiguration
		c.TargetValue = &target
		c.CustomizedMetricSpecification.Metrics = append(
			slices.DeleteFunc(c.CustomizedMetricSpecification.Metrics, func(q aastypes.TargetTrackingMetricDataQuery) bool { return unused(q.Id) }),
			aastypes.TargetTrackingMetricDataQuery{Id: new("backlog"), Expression: new(usualExpression), ReturnData: new(true)})
		return
	}
	c := p.ASG.TargetTrackingConfiguration
	c.TargetValue = &target
	c.CustomizedMetricSpecification.Metrics = append(
		slices.DeleteFunc(c.CustomizedMetricSpecification.Metrics, func(q asgtypes.TargetTrackingMetricDataQuery) bool { return unused(q.Id) }),
		asgtypes.TargetTrackingMetricDataQuery{Id: new("backlog"), Expression: new(usualExpression), ReturnData: new(true)})
}
