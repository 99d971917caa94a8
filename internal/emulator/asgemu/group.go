package asgemu

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator"
)

// Group is an Auto Scaling group.
type Group struct {
	Name, ARN string

	s           *Service
	cfg         GroupConfig // Program and Desired are kept current
	release     int         // counts deployments
	all         []*Instance // in launch order
	live        []*Instance // those not yet terminated, as of the scheduler's last pass
	inService   int
	lastDesired int  // as of the scheduler's last pass
	rebalancing bool // the group has one extra instance, to even out its zones
	actions     []*Action
	refreshes   []*refresh
	activities  []types.Activity
}

// Create makes a group and launches its first instances.
func (s *Service) Create(name string, cfg GroupConfig) *Group {
	g := &Group{
		Name: name, s: s, cfg: cfg.withDefaults(),
		ARN: "arn:aws:autoscaling:" + emulator.Region + ":" + emulator.Account + ":autoScalingGroup:0:autoScalingGroupName/" + name,
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups[name] = g
	g.schedule()
	s.cloud.Go(func(ctx context.Context) {
		for backoff.Sleep(ctx, g.cfg.Tick) {
			s.mu.Lock()
			g.schedule()
			s.mu.Unlock()
		}
	})
	return g
}

// Config returns the group's settings, with defaults filled in.
func (g *Group) Config() GroupConfig {
	g.s.mu.Lock()
	defer g.s.mu.Unlock()
	return g.cfg
}

// Desired returns the desired capacity.
func (g *Group) Desired() int { return g.Config().Desired }

// SetDesired sets the desired capacity, within the group's bounds. The scheduler acts on its next pass.
func (g *Group) SetDesired(n int) {
	g.s.mu.Lock()
	defer g.s.mu.Unlock()
	g.cfg.Desired = min(max(n, g.cfg.Min), g.cfg.Max)
}

// SetHooks replaces the group's hooks, for transitions that begin from now on.
func (g *Group) SetHooks(hooks ...Hook) {
	g.s.mu.Lock()
	defer g.s.mu.Unlock()
	g.cfg.Hooks = hooks
}

// Running returns how many instances are InService.
func (g *Group) Running() int {
	g.s.mu.Lock()
	defer g.s.mu.Unlock()
	return g.inService
}

// AddZone gives the group one more Availability Zone, into which it then rebalances.
func (g *Group) AddZone() {
	g.s.mu.Lock()
	defer g.s.mu.Unlock()
	g.cfg.Zones++
}

// Instances describes every instance that the group has had, in launch order.
func (g *Group) Instances() []Snapshot {
	g.s.mu.Lock()
	defer g.s.mu.Unlock()
	return snapshots(g.all)
}

// LiveInstances is Instances without those that are terminated or detached. Its cost does not grow with the history.
func (g *Group) LiveInstances() []Snapshot {
	g.s.mu.Lock()
	defer g.s.mu.Unlock()
	return snapshots(g.where((*Instance).listed))
}

func snapshots(instances []*Instance) []Snapshot {
	all := make([]Snapshot, len(instances))
	for n, i := range instances {
		all[n] = i.snapshot()
	}
	return all
}

// where returns the live instances that match, oldest first.
func (g *Group) where(match func(*Instance) bool) []*Instance {
	return slices.DeleteFunc(slices.Clone(g.live), func(i *Instance) bool { return !match(i) })
}

func (s *Service) setDesiredCapacity(in *autoscaling.SetDesiredCapacityInput) (*autoscaling.SetDesiredCapacityOutput, error) {
	g, err := s.findGroup(in.AutoScalingGroupName)
	switch {
	case err != nil:
		return nil, err
	case in.DesiredCapacity == nil:
		return nil, invalid("DesiredCapacity must not be null")
	}
	n := int(*in.DesiredCapacity)
	if n < g.cfg.Min || n > g.cfg.Max {
		return nil, invalid("New SetDesiredCapacity value %d is outside min value %d and max value %d for the AutoScalingGroup.", n, g.cfg.Min, g.cfg.Max)
	}
	g.cfg.Desired = n
	return &autoscaling.SetDesiredCapacityOutput{}, nil
}

func (s *Service) setInstanceProtection(in *autoscaling.SetInstanceProtectionInput) (*autoscaling.SetInstanceProtectionOutput, error) {
	g, err := s.findGroup(in.AutoScalingGroupName)
	switch {
	case err != nil:
		return nil, err
	case in.ProtectedFromScaleIn == nil || len(in.InstanceIds) == 0 || len(in.InstanceIds) > maxIDs:
		return nil, invalid("ProtectedFromScaleIn and between 1 and %d instance ids are required", maxIDs)
	}
	for _, id := range in.InstanceIds {
		switch i := s.instances[id]; {
		case i == nil || i.group != g || !i.listed():
			return nil, invalid("The instance %s is not part of Auto Scaling group %s.", id, g.Name)
		case i.state != types.LifecycleStateInService && i.state != types.LifecycleStateStandby:
			return nil, invalid("The instance %s is not in InService or EnteringStandby or Standby.", id)
		}
	}
	for _, id := range in.InstanceIds {
		s.instances[id].protect(*in.ProtectedFromScaleIn)
	}
	return &autoscaling.SetInstanceProtectionOutput{}, nil
}
