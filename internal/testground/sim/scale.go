package sim

import (
	"context"
	"time"

	aas "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling"
	aastypes "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling/types"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/worker/scaling"
)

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
	if w.cfg.Setup == WhenIdle {
		disableScaleIn(policy)
		w.Go(w.scaleInWhenIdle)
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

// scaleInWhenIdle is the rule that spares unprotected jobs: go to zero once the queue
// has had no message, waiting or in flight, at two readings a minute apart.
func (w *world) scaleInWhenIdle(ctx context.Context) {
	for wasIdle := false; backoff.Sleep(ctx, time.Minute); {
		idle := w.queue.Depth().Unsettled() == 0
		if idle && wasIdle {
			w.fleet.SetDesired(0)
		}
		wasIdle = idle
	}
}

func disableScaleIn(p *scaling.Policy) {
	if p.ECS != nil {
		p.ECS.TargetTrackingScalingPolicyConfiguration.DisableScaleIn = new(true)
	} else {
		p.ASG.TargetTrackingConfiguration.DisableScaleIn = new(true)
	}
}
