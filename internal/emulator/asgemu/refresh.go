package asgemu

import (
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/emulator"
)

// refreshPatience is how long AWS lets a refresh go without progress.
const refreshPatience = time.Hour

// Refresh records one instance refresh.
type Refresh struct {
	ID         string
	Status     types.InstanceRefreshStatus
	Start, End time.Time
}

type refresh struct {
	Refresh
	release     int
	reason      string
	total, left int
	progressed  time.Time
}

// Deploy starts an instance refresh to a new program, and cancels any under way.
func (g *Group) Deploy(program emulator.Program) {
	g.s.mu.Lock()
	defer g.s.mu.Unlock()
	if r := g.refreshing(); r != nil {
		r.finish(types.InstanceRefreshStatusCancelled)
	}
	g.cfg.Program = program
	g.release++
	old := len(g.where((*Instance).active))
	g.refreshes = append(g.refreshes, &refresh{
		Refresh: Refresh{ID: fmt.Sprintf("refresh-%d", g.release), Status: types.InstanceRefreshStatusInProgress, Start: time.Now()},
		release: g.release, total: old, left: old, progressed: time.Now(),
	})
}

// Deploying reports whether a refresh is under way.
func (g *Group) Deploying() bool {
	g.s.mu.Lock()
	defer g.s.mu.Unlock()
	return g.refreshing() != nil
}

// Refreshes returns every refresh, in the order begun.
func (g *Group) Refreshes() (all []Refresh) {
	g.s.mu.Lock()
	defer g.s.mu.Unlock()
	for _, r := range g.refreshes {
		all = append(all, r.Refresh)
	}
	return all
}

func (g *Group) refreshing() *refresh {
	if n := len(g.refreshes); n > 0 && g.refreshes[n-1].End.IsZero() {
		return g.refreshes[n-1]
	}
	return nil
}

func (r *refresh) finish(status types.InstanceRefreshStatus) { r.Status, r.End = status, time.Now() }

// advance terminates the old instances that it may, and returns the range in which the group's size should lie.
func (r *refresh) advance(g *Group) (low, high int) {
	cfg, desired := g.cfg.Refresh, g.cfg.Desired
	floor, ceiling := cfg.bounds(desired)
	healthy := len(g.where((*Instance).healthy))
	var free, held []*Instance
	for _, i := range g.where(func(i *Instance) bool { return i.active() && i.release < r.release }) {
		switch available := i.exposed() || cfg.Protected == types.ScaleInProtectedInstancesRefresh; {
		case i.protected && cfg.Protected == types.ScaleInProtectedInstancesIgnore:
		case !available:
			held = append(held, i)
		case i.state != types.LifecycleStateInService || healthy <= floor:
			free = append(free, i)
		default:
			i.take(false)
			healthy--
		}
	}
	unfinished := func(i *Instance) bool { return i.leaving() || i.pooled() && i.release < r.release }
	r.record(len(free)+len(held), held, healthy >= desired && !slices.ContainsFunc(g.live, unfinished))

	high = min(ceiling, desired+len(free)+len(held))
	if cfg.LaunchAhead {
		return high, high
	}
	return min(ceiling, desired+len(free)), high
}

// record updates what DescribeInstanceRefreshes reports, and ends a refresh that is done or stuck.
func (r *refresh) record(left int, held []*Instance, settled bool) {
	if left < r.left {
		r.progressed = time.Now()
	}
	r.left, r.reason = left, "Waiting for instances to warm up before continuing."
	if len(held) > 0 && len(held) == left {
		r.reason = "Waiting for remaining instances to be available. For example: " + held[0].ID + " is protected."
	}
	switch {
	case left == 0 && settled:
		r.reason = ""
		r.finish(types.InstanceRefreshStatusSuccessful)
	case time.Since(r.progressed) >= refreshPatience:
		r.finish(types.InstanceRefreshStatusFailed)
	}
}

// bounds turns the percentages into counts. Where they leave no room, AWS breaks one by a single instance.
func (c RefreshConfig) bounds(desired int) (floor, ceiling int) {
	floor, ceiling = (desired*c.MinHealthy+99)/100, desired*c.MaxHealthy/100
	switch {
	case floor < ceiling:
		return floor, ceiling
	case c.MinHealthy < 100 && c.MaxHealthy == 100:
		return max(0, floor-1), ceiling
	}
	return floor, ceiling + 1
}

// healthy reports whether the instance counts toward the refresh's minimum.
func (i *Instance) healthy() bool {
	cfg := i.group.cfg.Refresh
	switch {
	case !i.active() || i.state != types.LifecycleStateInService:
		return false
	case i.release < i.group.release:
		return true
	case cfg.CheckProgram && (i.process == nil || time.Since(i.started) < cfg.Warmup):
		return false
	}
	return time.Since(i.entered) >= cfg.Warmup
}

// leaving reports whether an old instance has been taken and is not yet gone.
func (i *Instance) leaving() bool {
	return i.bound == toNowhere && i.release < i.group.release && i.powered && i.state != types.LifecycleStateTerminatingRetained &&
		i.state != types.LifecycleStateStandby
}

func (s *Service) describeRefreshes(in *autoscaling.DescribeInstanceRefreshesInput) (*autoscaling.DescribeInstanceRefreshesOutput, error) {
	g, err := s.findGroup(in.AutoScalingGroupName)
	if err != nil {
		return nil, err
	}
	var out autoscaling.DescribeInstanceRefreshesOutput
	refreshes, next, err := newestFirst(g.refreshes, in.MaxRecords, in.NextToken)
	for _, r := range refreshes {
		if asked(in.InstanceRefreshIds, r.ID) {
			out.InstanceRefreshes = append(out.InstanceRefreshes, r.describe(g))
		}
	}
	out.NextToken = next
	return &out, err
}

func (r *refresh) describe(g *Group) types.InstanceRefresh {
	cfg := g.cfg.Refresh
	d := types.InstanceRefresh{
		AutoScalingGroupName: &g.Name, InstanceRefreshId: &r.ID, Status: r.Status, StatusReason: new(r.reason), StartTime: &r.Start,
		Strategy:          types.RefreshStrategyRolling,
		InstancesToUpdate: new(int32(r.left)), PercentageComplete: new(int32(100 - 100*r.left/max(1, r.total, r.left))),
		Preferences: &types.RefreshPreferences{
			ScaleInProtectedInstances: cfg.Protected, InstanceWarmup: seconds(cfg.Warmup),
			MinHealthyPercentage: new(int32(cfg.MinHealthy)), MaxHealthyPercentage: new(int32(cfg.MaxHealthy)),
		},
	}
	if !cfg.SameTemplate && !cfg.NoDesiredConfiguration {
		d.DesiredConfiguration = &types.DesiredConfiguration{LaunchTemplate: g.template(r.release)}
	}
	if !r.End.IsZero() {
		d.EndTime = new(r.End)
	}
	return d
}
