package sim

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ecstypes "github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/host"
)

const (
	// A deployment may double the fleet, and may not shrink it.
	minHealthy, maxHealthy = 100, 200
	// stopTimeout is ECS's default.
	stopTimeout = 30 * time.Second
	// decisionLag lets an instance win protection that comes too late, which only its hook can make good.
	decisionLag = 2 * time.Second
	// stepBake follows each step of a linear or canary deployment, before its bake time.
	stepBake = 5 * time.Minute
)

var strategies = map[Strategy]ecstypes.DeploymentStrategy{
	Rolling: ecstypes.DeploymentStrategyRolling, BlueGreen: ecstypes.DeploymentStrategyBlueGreen,
	Linear: ecstypes.DeploymentStrategyLinear, Canary: ecstypes.DeploymentStrategyCanary,
}

// fleet is an ECS service or an Auto Scaling group.
type fleet interface {
	SetDesired(n int)
	Running() int
	Deploy(emulator.Program)
	Deploying() bool

	// gaveUp reports whether the last deployment ended in failure.
	gaveUp() bool
	// machines returns every machine that there has been, and live those that have not stopped.
	machines() []machine
	live() []machine
	// reclaim warns a Spot machine, which is gone after notice at the latest.
	reclaim(id string)
	notice() time.Duration
	// flag returns the call by which a hand-written worker on p sets its protection.
	flag(p *emulator.Process) func(ctx context.Context, on bool) error
}

// machine is a task or an instance. It is paid for from launched to stopped.
type machine struct {
	id                 string
	launched, stopped  time.Time
	running, protected bool
}

type service struct {
	*ecsemu.Service
	cluster        *ecsemu.Cluster
	checksRefusals bool // whether a hand-written worker reads the agent's reply
}

func newService(w *world) service {
	strict := w.cfg.Platform == StrictECS
	cluster := ecsemu.New(w.Cloud, ecsemu.Options{
		ContainerInsights: "enabled", StopLag: w.cfg.StopLag,
		CountPerDeployment: strict, BlockRenewals: strict, BlockWhileOldProtected: w.cfg.Platform == HarshECS,
	})
	s := cluster.CreateService(ecsemu.ServiceConfig{
		StartUp: w.cfg.Startup, StopTimeout: stopTimeout, MinPercent: minHealthy, MaxPercent: maxHealthy,
		Strategy: strategies[w.cfg.Strategy], Bake: w.cfg.Bake, StepBake: stepBake,
	}, w.program)
	w.metrics.AddService(cluster, s)
	return service{s, cluster, w.cfg.Setup == HandChecked}
}

func (service) gaveUp() bool          { return false }
func (service) notice() time.Duration { return stopTimeout }
func (s service) reclaim(id string)   { s.cluster.Reclaim(id) }

func (s service) machines() []machine { return ofTasks(s.Tasks()) }
func (s service) live() []machine     { return ofTasks(s.LiveTasks()) }

func ofTasks(tasks []ecsemu.Task) (all []machine) {
	for _, t := range tasks {
		all = append(all, machine{t.ID, t.Launched, t.Stopped, t.State == ecsemu.Running, t.Protected})
	}
	return all
}

// flag takes HTTP 200 for success, as AWS's sample does, unless it checks for refusals, which have that status too.
func (s service) flag(p *emulator.Process) func(context.Context, bool) error {
	env := host.Of(p.Config())
	return func(ctx context.Context, on bool) error {
		body, _ := json.Marshal(map[string]bool{"ProtectionEnabled": on}) // which cannot fail
		request, err := http.NewRequestWithContext(ctx, http.MethodPut, env.Getenv("ECS_AGENT_URI")+"/task-protection/v1/state", bytes.NewReader(body))
		if err != nil {
			return err
		}
		reply, err := env.Local.Do(request)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			return fmt.Errorf("the agent answered %s", reply.Status)
		}
		var answer struct{ Failure *struct{ Reason string } }
		if err := json.NewDecoder(reply.Body).Decode(&answer); err != nil {
			return err
		}
		if s.checksRefusals && answer.Failure != nil {
			return fmt.Errorf("ECS refused: %s", answer.Failure.Reason)
		}
		return nil
	}
}

type group struct {
	*asgemu.Group
	api *asgemu.Service
}

func newGroup(w *world) group {
	cfg := asgemu.GroupConfig{
		MachineConfig: asgemu.MachineConfig{Boot: w.cfg.Startup}, Program: w.program, Max: w.cfg.Workers,
		EnabledMetrics: []string{"GroupInServiceInstances"},
		Refresh:        asgemu.RefreshConfig{MinHealthy: minHealthy, MaxHealthy: maxHealthy, Warmup: time.Minute},
	}
	if w.cfg.Setup.Holdfast() { // nobody else would answer it
		cfg.Hooks = []asgemu.Hook{{Name: "holdfast", Timeout: 10 * time.Minute}}
	}
	api := asgemu.New(w.Cloud, asgemu.Config{DecisionLag: decisionLag})
	g := api.Create("workers", cfg)
	w.metrics.AddGroup(api, g)
	return group{g, api}
}

func (group) notice() time.Duration { return asgemu.SpotNotice }
func (g group) reclaim(id string)   { g.api.Instance(id).Interrupt(asgemu.SpotNotice) }

func (g group) gaveUp() bool {
	refreshes := g.Refreshes()
	return refreshes[len(refreshes)-1].Status == types.InstanceRefreshStatusFailed
}

func (g group) machines() []machine { return ofInstances(g.Instances()) }
func (g group) live() []machine     { return ofInstances(g.LiveInstances()) }

func ofInstances(instances []asgemu.Snapshot) (all []machine) {
	for _, i := range instances {
		all = append(all, machine{i.ID, i.Launched, i.Stopped, i.State == types.LifecycleStateInService, i.Protected})
	}
	return all
}

func (g group) flag(p *emulator.Process) func(context.Context, bool) error {
	client := autoscaling.NewFromConfig(p.Config())
	return func(ctx context.Context, on bool) error {
		_, err := client.SetInstanceProtection(ctx, &autoscaling.SetInstanceProtectionInput{
			AutoScalingGroupName: &g.Name, InstanceIds: []string{p.ID}, ProtectedFromScaleIn: &on,
		})
		return err
	}
}
