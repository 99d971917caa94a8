package asgemu_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/asgemu"
)

func TestARefreshReplacesTheWarmPoolLast(t *testing.T) {
	cfg := asgemu.GroupConfig{Desired: 1, WarmPool: asgemu.WarmPool{Min: 2}, Refresh: asgemu.RefreshConfig{NoDesiredConfiguration: true}}
	withGroup(t, asgemu.Config{}, cfg, func(t *testing.T, f fleet) {
		require.NoError(t, f.protect(0, true))
		f.Deploy(idle)
		time.Sleep(time.Minute)
		f.SetDesired(2)
		time.Sleep(9 * time.Second)
		assert.Equal(t, []string{"InService", "Warmed:Stopped"}, []string{f.state(1), f.state(2)}, "a scale-out takes an old instance")
		out, err := f.api.DescribeInstanceRefreshes(t.Context(), &autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: &f.Name})
		require.NoError(t, err)
		assert.Nil(t, out.InstanceRefreshes[0].DesiredConfiguration)

		require.NoError(t, f.protect(0, false))
		time.Sleep(5 * time.Minute)
		assert.Equal(t, types.InstanceRefreshStatusSuccessful, f.Refreshes()[0].Status)
		require.Len(t, f.LiveInstances(), 4)
		for _, i := range f.LiveInstances() {
			assert.Equal(t, 1, i.Release)
		}
	})
}

func TestRebalancingLaunchesAnInstanceAndThenTerminatesOneInTheFullestZone(t *testing.T) {
	withGroup(t, asgemu.Config{}, asgemu.GroupConfig{Desired: 3, Zones: 2}, func(t *testing.T, f fleet) {
		require.NoError(t, f.protect(0, true)) // the two in the first zone
		require.NoError(t, f.protect(2, true))
		f.AddZone()
		time.Sleep(10 * time.Minute)
		assert.Equal(t, 4, f.Running())

		require.NoError(t, f.protect(0, false))
		time.Sleep(5 * time.Minute)
		var zones []int
		for _, i := range f.LiveInstances() {
			zones = append(zones, i.Zone)
		}
		assert.ElementsMatch(t, []int{0, 1, 2}, zones)
	})
}
