package scalingemu_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/scalingemu"
)

// groupSizes returns the sizes that a group of 20 goes through in 40 minutes,
// under a policy with a target of 1 on an expression of its size.
func groupSizes(t *testing.T, opts scalingemu.Options, expression string) (sizes []int) {
	synctest.Test(t, func(t *testing.T) {
		cloud := emulator.New()
		defer cloud.Close()
		api := asgemu.New(cloud, asgemu.Config{})
		group := api.Create("workers", asgemu.GroupConfig{
			Desired: 20, Max: 20, EnabledMetrics: []string{"GroupInServiceInstances"},
			Program: func(ctx context.Context, _ *emulator.Process) error { <-ctx.Done(); return nil },
		})
		scalingemu.New(cloud, opts).AddGroup(api, group)
		_, err := autoscaling.NewFromConfig(cloud.Config()).PutScalingPolicy(t.Context(), &autoscaling.PutScalingPolicyInput{
			AutoScalingGroupName: &group.Name, PolicyName: new("test"), PolicyType: new("TargetTrackingScaling"),
			TargetTrackingConfiguration: &types.TargetTrackingConfiguration{
				TargetValue: new(1.0),
				CustomizedMetricSpecification: &types.CustomizedMetricSpecification{Metrics: []types.TargetTrackingMetricDataQuery{
					{Id: new("size"), ReturnData: new(false), MetricStat: &types.TargetTrackingMetricStat{Stat: new("Average"), Metric: &types.Metric{
						Namespace: new("AWS/AutoScaling"), MetricName: new("GroupInServiceInstances"),
						Dimensions: []types.MetricDimension{{Name: new("AutoScalingGroupName"), Value: &group.Name}},
					}}},
					{Id: new("result"), Expression: &expression},
				}},
			},
		})
		require.NoError(t, err)
		time.Sleep(time.Second) // off the minute, on which the emulator acts
		for range 40 {
			sizes = append(sizes, group.Desired())
			time.Sleep(time.Minute)
		}
	})
	return slices.Compact(sizes)
}

func TestAScaleInTakesOneStepOrATenthAtATime(t *testing.T) {
	assert.Equal(t, []int{20, 0}, groupSizes(t, scalingemu.Options{}, "size * 0"))
	assert.Equal(t, []int{20, 18, 16, 14, 12, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0}, groupSizes(t, scalingemu.Options{GradualScaleIn: true}, "size * 0"))
}

func TestAGroupScalesInBelowSevenTenthsOfItsTarget(t *testing.T) {
	assert.Equal(t, []int{20}, groupSizes(t, scalingemu.Options{}, "15 / size"))
	assert.Contains(t, groupSizes(t, scalingemu.Options{}, "13 / size"), 13)
	assert.Contains(t, groupSizes(t, scalingemu.Options{GroupLowShare: 0.9}, "15 / size"), 15)
}
