package asgemu_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type fleet struct {
	*asgemu.Group
	cloud   *emulator.Cloud
	service *asgemu.Service
	api     *autoscaling.Client
}

// withGroup runs a test 5 s after a group was made, which is between two passes of its scheduler.
func withGroup(t *testing.T, reading asgemu.Config, cfg asgemu.GroupConfig, test func(*testing.T, fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := fleet{cloud: emulator.New()}
		defer f.cloud.Close()
		f.service, cfg.Program = asgemu.New(f.cloud, reading), idle
		f.Group = f.service.Create("workers", cfg)
		f.api = autoscaling.NewFromConfig(f.cloud.Config(), func(o *autoscaling.Options) { o.Retryer = aws.NopRetryer{} })
		time.Sleep(5 * time.Second)
		test(t, f)
	})
}

func idle(ctx context.Context, _ *emulator.Process) error { <-ctx.Done(); return nil }

func (f fleet) instance(n int) *asgemu.Instance { return f.service.Instance(f.Instances()[n].ID) }
func (f fleet) state(n int) string              { return string(f.Instances()[n].State) }

func (f fleet) protect(n int, on bool) error {
	_, err := f.api.SetInstanceProtection(context.Background(), &autoscaling.SetInstanceProtectionInput{
		AutoScalingGroupName: &f.Name, InstanceIds: []string{f.instance(n).ID}, ProtectedFromScaleIn: &on,
	})
	return err
}

func (f fleet) complete(hook, result string) error {
	_, err := f.api.CompleteLifecycleAction(context.Background(), &autoscaling.CompleteLifecycleActionInput{
		AutoScalingGroupName: &f.Name, InstanceId: &f.instance(0).ID, LifecycleHookName: &hook, LifecycleActionResult: &result,
	})
	return err
}

func TestScaleInTakesOnlyUnprotectedInstances(t *testing.T) {
	withGroup(t, asgemu.Config{}, asgemu.GroupConfig{Desired: 2, ProtectNew: true}, func(t *testing.T, f fleet) {
		_, err := f.api.SetDesiredCapacity(t.Context(), &autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: &f.Name, DesiredCapacity: aws.Int32(0)})
		require.NoError(t, err)
		time.Sleep(time.Minute)
		assert.Equal(t, 2, f.Running())

		process := f.instance(1).Process()
		require.NoError(t, f.protect(1, false))
		time.Sleep(10 * time.Second)
		assert.Equal(t, []string{"InService", "Terminated"}, []string{f.state(0), f.state(1)})
		assert.NoError(t, process.Wait())
		assert.ErrorContains(t, f.protect(1, true), "is not part of")
	})
}

func TestProtectionCanLoseToADecisionAlreadyMade(t *testing.T) {
	withGroup(t, asgemu.Config{TakeAfter: 25 * time.Second, DecisionLag: 8 * time.Second}, asgemu.GroupConfig{Desired: 1}, func(t *testing.T, f fleet) {
		f.SetDesired(0)
		time.Sleep(30 * time.Second)
		assert.NoError(t, f.protect(0, true))
		time.Sleep(10 * time.Second)
		assert.Equal(t, "Terminated", f.state(0))
	})
}

func TestEveryHookMustFinishAndHeartbeatsEndAtTheGlobalTimeout(t *testing.T) {
	hooks := []asgemu.Hook{{Name: "a"}, {Name: "b", Timeout: 30 * time.Second}}
	withGroup(t, asgemu.Config{}, asgemu.GroupConfig{Desired: 1, Hooks: hooks, RetainAbandoned: true}, func(t *testing.T, f fleet) {
		f.instance(0).Terminate()
		assert.ErrorContains(t, f.complete("a", asgemu.Continue), "No active Lifecycle Action", "too early")
		time.Sleep(2 * time.Second)
		assert.ErrorContains(t, f.protect(0, true), "is not in InService")
		assert.NoError(t, f.complete("a", asgemu.Continue))
		for f.state(0) == "Terminating:Wait" {
			_, err := f.api.RecordLifecycleActionHeartbeat(t.Context(), &autoscaling.RecordLifecycleActionHeartbeatInput{
				AutoScalingGroupName: &f.Name, InstanceId: &f.instance(0).ID, LifecycleHookName: aws.String("b"),
			})
			require.NoError(t, err)
			time.Sleep(25 * time.Second)
		}
		time.Sleep(time.Second)
		b := f.Actions()[1]
		assert.Equal(t, 50*time.Minute, b.End.Sub(b.Start))
		assert.True(t, b.TimedOut)
		assert.Equal(t, "Terminating:Retained", f.state(0))
	})
}

func TestAbandonedLaunchIsReplaced(t *testing.T) {
	withGroup(t, asgemu.Config{}, asgemu.GroupConfig{Desired: 1, Hooks: []asgemu.Hook{{Name: "a", Launch: true}}}, func(t *testing.T, f fleet) {
		assert.NoError(t, f.complete("a", asgemu.Abandon))
		time.Sleep(10 * time.Second)
		assert.Equal(t, []string{"Terminated", "Pending:Wait"}, []string{f.state(0), f.state(1)})
	})
}

func TestRefreshTreatsProtectedInstancesAsAsked(t *testing.T) {
	for mode, want := range map[types.ScaleInProtectedInstances]struct {
		status types.InstanceRefreshStatus
		state  string
	}{"Wait": {"Failed", "InService"}, "Ignore": {"Successful", "InService"}, "Refresh": {"Successful", "Terminated"}} {
		cfg := asgemu.GroupConfig{Desired: 10, Refresh: asgemu.RefreshConfig{Protected: mode, Warmup: time.Minute}}
		withGroup(t, asgemu.Config{}, cfg, func(t *testing.T, f fleet) {
			require.NoError(t, f.protect(0, true))
			for f.Deploy(idle); f.Deploying(); time.Sleep(5 * time.Second) {
				require.Contains(t, []int{9, 10}, f.Running(), mode)
			}
			out, err := f.api.DescribeInstanceRefreshes(t.Context(), &autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: &f.Name})
			require.NoError(t, err)
			assert.Equal(t, want.status, out.InstanceRefreshes[0].Status, mode)
			assert.Equal(t, []string{want.state, "Terminated"}, []string{f.state(0), f.state(9)}, mode)
		})
	}
}

func TestCrashLoopingReleaseStallsARefreshOnlyIfChecked(t *testing.T) {
	for checked, want := range map[bool]string{true: "InService", false: "Terminated"} {
		refresh := asgemu.RefreshConfig{MinHealthy: 100, MaxHealthy: 200, Warmup: time.Minute, CheckProgram: checked}
		withGroup(t, asgemu.Config{}, asgemu.GroupConfig{Desired: 2, Refresh: refresh}, func(t *testing.T, f fleet) {
			f.Deploy(func(context.Context, *emulator.Process) error { return errors.New("crash") })
			time.Sleep(5 * time.Minute)
			assert.Equal(t, want, f.state(0))
			assert.Len(t, f.Instances(), 4)
			assert.Greater(t, f.Instances()[2].Starts, 50)
		})
	}
}

func TestSpotOverridesProtectionAndHooks(t *testing.T) {
	withGroup(t, asgemu.Config{}, asgemu.GroupConfig{Desired: 1, ProtectNew: true, Hooks: []asgemu.Hook{{Name: "a"}}}, func(t *testing.T, f fleet) {
		f.instance(0).Interrupt(asgemu.SpotNotice)
		metadata := imds.NewFromConfig(f.instance(0).Process().Config(), func(o *imds.Options) {
			o.Endpoint, o.ClientEnableState = f.cloud.URL(), imds.ClientEnabled
		})
		out, err := metadata.GetMetadata(t.Context(), &imds.GetMetadataInput{Path: "spot/instance-action"})
		require.NoError(t, err)
		text, _ := io.ReadAll(out.Content)
		assert.JSONEq(t, `{"action":"terminate","time":"2000-01-01T00:02:05Z"}`, string(text))

		time.Sleep(asgemu.SpotNotice + 10*time.Second)
		assert.Equal(t, []string{"Terminated", "InService"}, []string{f.state(0), f.state(1)})
		assert.Empty(t, f.Actions())
	})
}

func TestAccountIsThrottled(t *testing.T) {
	withGroup(t, asgemu.Config{Burst: 2, PerSecond: 1}, asgemu.GroupConfig{Desired: 1}, func(t *testing.T, f fleet) {
		assert.NoError(t, errors.Join(f.protect(0, true), f.protect(0, true)))
		assert.Equal(t, "Throttling", awserr.Code(f.protect(0, true)))
		time.Sleep(time.Second)
		assert.NoError(t, f.protect(0, true))
		assert.Equal(t, 1, f.service.Throttled())
	})
}

func TestAddedOperationCarriesNestedValuesBothWays(t *testing.T) {
	withGroup(t, asgemu.Config{}, asgemu.GroupConfig{}, func(t *testing.T, f fleet) {
		sent := &types.TargetTrackingConfiguration{
			TargetValue: aws.Float64(1.5), DisableScaleIn: aws.Bool(false),
			CustomizedMetricSpecification: &types.CustomizedMetricSpecification{Metrics: []types.TargetTrackingMetricDataQuery{
				{Id: aws.String("a"), Expression: aws.String("IF(x < 1 && y, 0)")}, {Id: aws.String("b"), Period: aws.Int32(60)},
			}},
		}
		asgemu.Handle(f.service, "PutScalingPolicy", func(_ context.Context, in *autoscaling.PutScalingPolicyInput) (*autoscaling.PutScalingPolicyOutput, error) {
			assert.Equal(t, sent, in.TargetTrackingConfiguration)
			return &autoscaling.PutScalingPolicyOutput{Alarms: []types.Alarm{{AlarmName: in.PolicyName}}}, nil
		})
		out, err := f.api.PutScalingPolicy(t.Context(), &autoscaling.PutScalingPolicyInput{
			AutoScalingGroupName: &f.Name, PolicyName: aws.String("<a & b>"), TargetTrackingConfiguration: sent,
		})
		require.NoError(t, err)
		assert.Equal(t, "<a & b>", *out.Alarms[0].AlarmName)
	})
}
