package ecsemu_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
)

func (f fixture) described() types.Service {
	out, err := f.api.DescribeServices(f.t.Context(), &ecs.DescribeServicesInput{Services: []string{f.Name}})
	require.NoError(f.t, err)
	return out.Services[0]
}

func TestABakeKeepsBothFleetsWhateverTheRollingLimits(t *testing.T) {
	for strategy, bake := range map[types.DeploymentStrategy]time.Duration{
		types.DeploymentStrategyBlueGreen: 10 * time.Minute,
		types.DeploymentStrategyCanary:    13 * time.Minute,
		types.DeploymentStrategyLinear:    37 * time.Minute,
	} {
		cfg := ecsemu.ServiceConfig{Desired: 2, MinPercent: 50, MaxPercent: 100, Strategy: strategy, Bake: 10 * time.Minute, StepBake: 3 * time.Minute}
		simulate(t, ecsemu.Options{}, cfg, func(t *testing.T, f fixture) {
			f.Deploy(deaf)
			pass(bake)
			assert.Equal(t, 4, f.Running(), strategy)
			assert.Equal(t, strategy, f.described().DeploymentConfiguration.Strategy)
			pass(2 * time.Minute)
			assert.False(t, f.Deploying(), strategy)
			assert.Len(t, f.LiveTasks(), 2)
		})
	}
}

func TestARollbackStopsTheNewTasksAndKeepsTheOld(t *testing.T) {
	simulate(t, ecsemu.Options{}, ecsemu.ServiceConfig{Desired: 1, Strategy: types.DeploymentStrategyBlueGreen, Bake: time.Hour}, func(t *testing.T, f fixture) {
		f.Deploy(deaf)
		pass(10 * time.Minute)
		f.RollBack()
		pass(time.Minute)
		assert.Equal(t, []ecsemu.State{ecsemu.Running, ecsemu.Stopped}, f.states())
		assert.Equal(t, f.Tasks()[0].Deployment, *f.described().Deployments[0].Id)
	})
}

func TestDeferredCleanupCompletesADeploymentWhileAnOldTaskRuns(t *testing.T) {
	for unlist, listed := range map[bool]int{false: 2, true: 1} {
		simulate(t, ecsemu.Options{UnlistDeferred: unlist}, ecsemu.ServiceConfig{Desired: 1, DeferredCleanup: 15 * time.Minute}, func(t *testing.T, f fixture) {
			require.True(t, f.granted(0)) // for 10 minutes
			f.Deploy(deaf)
			pass(15 * time.Minute)
			assert.False(t, f.Deploying())
			assert.Equal(t, types.DeploymentRolloutStateCompleted, f.described().Deployments[0].RolloutState)
			assert.Len(t, f.described().Deployments, listed)
			assert.Equal(t, 2, f.Running())
			pass(time.Minute)
			assert.Equal(t, 1, f.Running())
		})
	}
}

func TestRebalancingStartsATaskAndThenStopsOneInTheFullestZone(t *testing.T) {
	simulate(t, ecsemu.Options{}, ecsemu.ServiceConfig{Desired: 3, Zones: 2}, func(t *testing.T, f fixture) {
		require.True(t, f.granted(0) && f.granted(2)) // the two in the first zone
		f.AddZone()
		pass(9 * time.Minute)
		assert.Equal(t, 4, f.Running())
		pass(5 * time.Minute)
		var zones []int
		for _, task := range f.LiveTasks() {
			zones = append(zones, task.Zone)
		}
		assert.ElementsMatch(t, []int{0, 1, 2}, zones)
	})
}
