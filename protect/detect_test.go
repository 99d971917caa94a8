package protect_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/protect"
)

var constructors = map[string]func(context.Context, aws.Config, protect.Config) (*protect.Guard, error){
	"Detect": protect.Detect, "ECS": protect.ECS, "Pod": protect.Pod, "ASG": protect.ASG,
}

var noRole = emulator.Fault{Err: emulator.Errorf(http.StatusForbidden, "AccessDeniedException", "no task IAM role")}

func TestDetectSaysWhatItFound(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		m := start(idle)
		kind, other := protect.KindECS, protect.ASG
		if m.action == asgProtection {
			kind, other = protect.KindASG, protect.ECS
		}
		assert.Equal(t, protect.Status{Kind: kind, ID: m.ID}, w.guard(m).Status())
		assert.Empty(t, w.logged())
		_, err := other(t.Context(), m.Config(), w.cfg)
		assert.Error(t, err)
	})
}

func TestWhereNothingScalesInDetectLogsWhyAndTheOthersFail(t *testing.T) {
	for name, tc := range map[string]struct {
		place  func(*world) aws.Config
		reason string
	}{
		"a laptop": {func(w *world) aws.Config { return w.Config() }, "not on EC2"},
		"a standalone task": {func(w *world) aws.Config {
			cluster := ecsemu.New(w.Cloud, ecsemu.Options{})
			return cluster.Task(cluster.RunTask(idle)).Process.Config()
		}, "no service"},
		"one on EC2 with no role": {func(w *world) aws.Config {
			w.Fail(noRole, "agent:PutProtection")
			cluster := ecsemu.New(w.Cloud, ecsemu.Options{})
			return cluster.Task(cluster.RunTaskOn("EC2", idle)).Process.Config()
		}, "no service"},
		"an instance in no group": {func(w *world) aws.Config {
			i := asgemu.New(w.Cloud, asgemu.Config{}).Launch(asgemu.MachineConfig{}, idle)
			pass(time.Second)
			return i.Process().Config()
		}, "no Auto Scaling group"},
		"a pod on a group's instance": {func(w *world) aws.Config {
			pod := asgemu.MachineConfig{Vars: map[string]string{"KUBERNETES_SERVICE_HOST": "127.0.0.1"}}
			m, _, _ := w.instance(asgemu.GroupConfig{MachineConfig: pod}, idle)
			return m.Config()
		}, "Kubernetes"},
	} {
		scenario(t, name, func(t *testing.T, w *world) {
			awsCfg := tc.place(w)
			g, err := protect.Detect(t.Context(), awsCfg, w.cfg)
			require.NoError(t, err)
			assert.Contains(t, w.logged(), tc.reason)
			assert.NoError(t, g.Ready(t.Context()))
			release := w.acquire(g, time.Hour)
			assert.Equal(t, protect.Status{Kind: protect.KindNone}, g.Status())
			assert.NoError(t, g.Unprotected())
			release()
			assert.NoError(t, g.Close())

			_, err = protect.ECS(t.Context(), awsCfg, w.cfg)
			assert.Error(t, err)
			_, err = protect.ASG(t.Context(), awsCfg, w.cfg)
			assert.Error(t, err)
			assert.Zero(t, w.Calls()[asgProtection])
		})
	}
}

func TestAMissingPermissionIsAnErrorThatNamesIt(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		w.cfg.BestEffort = true
		m := start(idle)
		actions := []string{m.action}
		if m.action == asgProtection {
			actions = append(actions, "autoscaling:DescribeAutoScalingInstances")
		}
		for _, action := range actions {
			allow := w.Deny(action)
			_, err := protect.Detect(t.Context(), m.Config(), w.cfg)
			assert.ErrorContains(t, err, "allow "+action)
			allow()
		}
	})
}

func TestATaskWithoutARoleIsAnErrorThatNamesThePermission(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		m, _ := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, idle)
		w.Fail(noRole, "agent:PutProtection")
		_, err := protect.Detect(t.Context(), m.Config(), w.cfg)
		assert.ErrorContains(t, err, "allow "+ecsProtection)
		assert.ErrorContains(t, err, "no task IAM role")
	})
}

func TestAFargateTaskWithNoServiceNameMayStillBeInAService(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		m, _ := w.task(ecsemu.Options{SparseMetadata: true}, ecsemu.ServiceConfig{}, idle)
		assert.Equal(t, protect.KindECS, w.guard(m).Status().Kind)
		w.Fail(noRole, "agent:PutProtection")
		_, err := protect.Detect(t.Context(), m.Config(), w.cfg)
		assert.ErrorContains(t, err, "allow "+ecsProtection)
		assert.ErrorContains(t, err, "standalone")
	})
}

func TestTheAgentIsNotReachedThroughTheSDKsClientWhichMayUseAProxy(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		m, _ := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, idle)
		awsCfg := m.Config()
		awsCfg.HTTPClient = smithyhttp.ClientDoFunc(func(*http.Request) (*http.Response, error) { return nil, emulator.ErrConnectionLost })
		g, err := protect.Detect(t.Context(), awsCfg, w.cfg)
		require.NoError(t, err)
		defer g.Close()
		defer w.acquire(g, time.Hour)()
		assert.True(t, m.protected())
	})
}

func TestAHopLimitOfOneIsAnErrorThatNamesIt(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		m, _, _ := w.instance(asgemu.GroupConfig{MachineConfig: asgemu.MachineConfig{HopLimitOne: true}}, idle)
		_, err := protect.Detect(t.Context(), m.Config(), w.cfg)
		assert.ErrorContains(t, err, "hop limit")
	})
}

func TestSilentMetadataOnAnInstanceIsNeverTakenForNoEC2(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		m, _, _ := w.instance(asgemu.GroupConfig{}, idle)
		w.Fail(emulator.Fault{Delay: emulator.Forever})
		_, err := protect.Detect(t.Context(), m.Config(), w.cfg)
		assert.ErrorContains(t, err, "metadata does not answer")
	})
}

func TestFailingTaskMetadataIsNeverTakenForNoECS(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		m, _ := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{NoAgent: true}, idle)
		heal := w.Fail(outage, "agent:GetTaskMetadata")
		_, err := protect.Detect(t.Context(), m.Config(), w.cfg)
		assert.ErrorContains(t, err, "task metadata")

		time.AfterFunc(2*time.Second, heal)
		assert.Equal(t, protect.KindECS, w.guard(m).Status().Kind, "a passing fault is ridden out")
	})
}

func TestATaskWithAnAgentStartsWithoutMetadataAndReadsItLater(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		m, service := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, idle)
		heal := w.Fail(outage, "agent:GetTaskMetadata")
		g := w.guard(m)
		defer w.acquire(g, time.Hour)()
		assert.True(t, m.protected())

		heal()
		service.SetDesired(0)
		w.await(5*time.Minute, func() bool { return g.Status().Yielding })
	})
}

func TestAnAgentURIMayHaveStraySpacesAndSlashes(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		m, _ := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, idle)
		sidecar := w.Start("sidecar", map[string]string{"ECS_AGENT_URI": " " + w.URL() + "/api/" + m.ID + "/\n"}, idle)
		defer w.acquire(w.guard(machine{Process: sidecar}), time.Hour)()
		assert.True(t, m.protected())
	})
}

func TestTheConstructorsContextBoundsOnlyTheConstructor(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		m := start(idle)
		ctx, cancel := context.WithCancel(t.Context())
		g, err := protect.Detect(ctx, m.Config(), w.cfg)
		require.NoError(t, err)
		defer g.Close()
		cancel()
		defer w.acquire(g, time.Hour)()
		assert.True(t, m.protected())

		_, err = protect.Detect(ctx, m.Config(), w.cfg)
		assert.ErrorIs(t, err, context.Canceled)
	})
}

func TestANegativeOrUnitlessDurationIsAnErrorThatNamesTheField(t *testing.T) {
	cloud := emulator.New()
	defer cloud.Close()
	for name, construct := range constructors {
		_, err := construct(t.Context(), cloud.Config(), protect.Config{Linger: 30})
		assert.ErrorContains(t, err, "Linger", name)
		_, err = construct(t.Context(), cloud.Config(), protect.Config{MaxHold: -1})
		assert.ErrorContains(t, err, "MaxHold", name)
	}
}
