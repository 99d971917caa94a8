package ecsemu

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
)

// linearSteps is how many of a linear deployment's ten steps are followed by StepBake.
const linearSteps = 9

func (s *Service) rolling() bool { return s.cfg.Strategy == types.DeploymentStrategyRolling }

// baking reports whether the strategy keeps the old tasks running, protected or not.
func (s *Service) baking() bool {
	primary := s.deployments[0]
	if s.rolling() || primary.restored {
		return false
	}
	bake := s.cfg.Bake
	switch s.cfg.Strategy {
	case types.DeploymentStrategyCanary:
		bake += s.cfg.StepBake
	case types.DeploymentStrategyLinear:
		bake += linearSteps * s.cfg.StepBake
	}
	return primary.fullStrength.IsZero() || time.Since(primary.fullStrength) < bake
}

// deferred reports whether the deployment is complete, whatever old tasks remain.
func (s *Service) deferred() bool {
	return s.cfg.DeferredCleanup > 0 && !s.deployments[0].fullStrength.IsZero()
}

func (s *Service) deploying() bool { return len(s.deployments) > 1 && !s.deferred() }

// stopOld stops the tasks of older deployments that the strategy can spare.
func (s *Service) stopOld(old []*task) {
	primary, now := s.deployments[0], time.Now()
	if primary.fullStrength.IsZero() && primary.healthy >= s.desired {
		primary.fullStrength = now
	}
	if s.baking() || now.Before(primary.nextCleanup) {
		return
	}
	if s.deferred() {
		primary.nextCleanup = now.Add(s.cfg.DeferredCleanup)
	}

	spare := len(old)
	if s.rolling() {
		spare = -ceilPercent(s.desired, s.cfg.MinPercent)
		for _, d := range s.deployments {
			spare += d.healthy
		}
	}
	for _, t := range old {
		if healthy := s.healthy(t); s.stoppable(t) && (spare > 0 || !healthy) {
			s.retire(t)
			if healthy {
				spare--
			}
		}
	}
}

// room is how many more tasks the strategy allows. maximumPercent binds only a rolling deployment.
func (s *Service) room(wanted int) int {
	if !s.rolling() || !s.deploying() {
		return wanted
	}
	return min(wanted, s.desired*s.cfg.MaxPercent/100-s.count(Pending)-s.count(Running)-s.count(Stopping))
}
