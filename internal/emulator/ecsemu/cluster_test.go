package ecsemu_test

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/host"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const on, off = `{"ProtectionEnabled":true,"ExpiresInMinutes":10}`, `{"ProtectionEnabled":false}`

type fixture struct {
	*ecsemu.Service
	t       *testing.T
	cloud   *emulator.Cloud
	cluster *ecsemu.Cluster
	api     *ecs.Client
}

// simulate runs a scenario on a service whose tasks are healthy.
func simulate(t *testing.T, opts ecsemu.Options, cfg ecsemu.ServiceConfig, scenario func(t *testing.T, f fixture)) {
	synctest.Test(t, func(t *testing.T) {
		cloud := emulator.New()
		defer cloud.Close()
		cluster := ecsemu.New(cloud, opts)
		api := ecs.NewFromConfig(cloud.Config(), func(o *ecs.Options) { o.RetryMaxAttempts = 1 })
		f := fixture{cluster.CreateService(cfg, deaf), t, cloud, cluster, api}
		pass(cfg.StartUp + time.Minute)
		scenario(t, f)
	})
}

// deaf ignores SIGTERM.
func deaf(_ context.Context, p *emulator.Process) error {
	<-p.Dead()
	return nil
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// put calls the agent of the nth task.
func (f fixture) put(n int, body string) (status int, reply string) {
	env := host.Of(f.Tasks()[n].Process.Config())
	request, err := http.NewRequest(http.MethodPut, env.Getenv("ECS_AGENT_URI")+"/task-protection/v1/state", strings.NewReader(body))
	require.NoError(f.t, err)
	response, err := env.Local.Do(request)
	require.NoError(f.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(f.t, err)
	return response.StatusCode, string(text)
}

func (f fixture) granted(n int) bool {
	_, reply := f.put(n, on)
	return strings.Contains(reply, `"ProtectionEnabled":true`)
}

func (f fixture) states() (states []ecsemu.State) {
	for _, task := range f.Tasks() {
		states = append(states, task.State)
	}
	return states
}

func TestScaleInSparesAProtectedTaskUntilItsGrantExpires(t *testing.T) {
	simulate(t, ecsemu.Options{}, ecsemu.ServiceConfig{Desired: 2}, func(t *testing.T, f fixture) {
		require.True(t, f.granted(0))
		f.SetDesired(0)
		pass(29 * time.Second)
		assert.Equal(t, []ecsemu.State{ecsemu.Running, ecsemu.Stopping}, f.states())
		status, reply := f.put(1, on)
		assert.Equal(t, http.StatusOK, status)
		assert.Contains(t, reply, `"Reason":"TASK_STOPPING_OR_STOPPED"`)

		pass(9 * time.Minute)
		assert.Equal(t, []ecsemu.State{ecsemu.Running, ecsemu.Stopped}, f.states())
		pass(time.Minute)
		assert.Zero(t, f.Running())
	})
}

func TestProtectionDoesNotHoldAgainstInterruptions(t *testing.T) {
	cfg := ecsemu.ServiceConfig{Desired: 3, StopTimeout: 5 * time.Minute, StartUp: time.Minute}
	simulate(t, ecsemu.Options{}, cfg, func(t *testing.T, f fixture) {
		start := time.Now()
		for n, interrupt := range []func(string){f.cluster.StopTask, f.cluster.Reclaim, f.cluster.Kill} {
			require.True(t, f.granted(n))
			interrupt(f.Tasks()[n].ID)
		}
		pass(6 * time.Minute)
		for n, took := range []time.Duration{5 * time.Minute, 2 * time.Minute, 0} {
			assert.Equal(t, took, f.Tasks()[n].Stopped.Sub(start))
			replacement := f.Tasks()[n+3]
			assert.Equal(t, time.Minute, replacement.Started.Sub(replacement.Launched))
		}
	})
}

func TestADeploymentStaysWithinItsBounds(t *testing.T) {
	for _, bounds := range [][2]int{{100, 200}, {90, 100}, {50, 150}} {
		cfg := ecsemu.ServiceConfig{Desired: 10, StartUp: time.Minute, MinPercent: bounds[0], MaxPercent: bounds[1]}
		simulate(t, ecsemu.Options{}, cfg, func(t *testing.T, f fixture) {
			f.Deploy(deaf)
			for start := time.Now(); f.Deploying(); pass(5 * time.Second) {
				require.Less(t, time.Since(start), time.Hour)
				require.GreaterOrEqual(t, f.Running(), bounds[0]/10)
				live := slices.DeleteFunc(f.states(), func(s ecsemu.State) bool { return s == ecsemu.Stopped })
				require.LessOrEqual(t, len(live), bounds[1]/10)
			}
			assert.Len(t, f.Tasks(), 20)
		})
	}
}

func TestACrashLoopReplacesNothing(t *testing.T) {
	simulate(t, ecsemu.Options{}, ecsemu.ServiceConfig{Desired: 2}, func(t *testing.T, f fixture) {
		f.Deploy(func(context.Context, *emulator.Process) error { return io.EOF })
		pass(10 * time.Minute)
		assert.True(t, f.Deploying())
		assert.Equal(t, []ecsemu.State{ecsemu.Running, ecsemu.Running}, f.states()[:2])
		assert.Equal(t, ecsemu.StoppedByExit, f.Tasks()[20].StopCause)
	})
}

func TestEachReadingOfDeploymentBlocked(t *testing.T) {
	for _, tc := range []struct {
		ecsemu.Options
		newTask, renewal, standing bool
	}{
		{ecsemu.Options{}, false, true, true},
		{ecsemu.Options{CountPerDeployment: true}, true, true, true},
		{ecsemu.Options{CountPerDeployment: true, BlockRenewals: true}, true, false, true},
		{ecsemu.Options{CountPerDeployment: true, BlockRenewals: true, RefusalUnprotects: true}, true, false, false},
		{ecsemu.Options{CountPerDeployment: true, BlockWhileOldProtected: true}, false, false, true},
	} {
		simulate(t, tc.Options, ecsemu.ServiceConfig{Desired: 1}, func(t *testing.T, f fixture) {
			require.True(t, f.granted(0))
			f.Deploy(deaf)
			pass(time.Minute)
			assert.Equal(t, []bool{tc.newTask, tc.renewal, tc.standing}, []bool{f.granted(1), f.granted(0), f.Tasks()[0].Protected}, "%+v", tc.Options)
		})
	}
}

func TestTheAgentIsStrictAndRelaysToECS(t *testing.T) {
	simulate(t, ecsemu.Options{}, ecsemu.ServiceConfig{Desired: 1}, func(t *testing.T, f fixture) {
		expect := func(body string, status int, text string) {
			t.Helper()
			gotStatus, reply := f.put(0, body)
			assert.Equal(t, status, gotStatus)
			assert.Contains(t, reply, text)
		}
		for _, body := range []string{`{`, `{}`, `{"ProtectionEnabled":true,"Minutes":1}`, `{"ProtectionEnabled":true,"ExpiresInMinutes":2881}`} {
			expect(body, http.StatusBadRequest, "InvalidParameterException")
		}
		expect(off, http.StatusOK, `"ExpirationDate":null`)

		allow := f.cloud.Deny("ecs:UpdateTaskProtection")
		expect(on, http.StatusBadRequest, "AccessDeniedException")
		allow()
		heal := f.cloud.Fail(emulator.Fault{Delay: time.Minute}, "ecs:UpdateTaskProtection")
		expect(on, http.StatusGatewayTimeout, "RequestCanceled")
		heal()
		for range 60 {
			f.put(0, off)
		}
		expect(on, http.StatusTooManyRequests, "maximum request limit")
	})
}

func TestTheSDKReadsAndScalesAService(t *testing.T) {
	cfg := ecsemu.ServiceConfig{Desired: 1, StopTimeout: 2 * time.Minute, CapacityProviders: []string{"FARGATE_SPOT"}}
	simulate(t, ecsemu.Options{ContainerInsights: "enabled"}, cfg, func(t *testing.T, f fixture) {
		updated, err := f.api.UpdateService(t.Context(), &ecs.UpdateServiceInput{Service: &f.ARN, DesiredCount: aws.Int32(2)})
		require.NoError(t, err)
		assert.Equal(t, "FARGATE_SPOT", *updated.Service.CapacityProviderStrategy[0].CapacityProvider)
		pass(time.Second)
		assert.Equal(t, 2, f.Running())

		definition, err := f.api.DescribeTaskDefinition(t.Context(), &ecs.DescribeTaskDefinitionInput{TaskDefinition: updated.Service.TaskDefinition})
		require.NoError(t, err)
		assert.EqualValues(t, 120, *definition.TaskDefinition.ContainerDefinitions[0].StopTimeout)
		clusters, err := f.api.DescribeClusters(t.Context(), &ecs.DescribeClustersInput{Include: []types.ClusterField{types.ClusterFieldSettings}})
		require.NoError(t, err)
		assert.Equal(t, "enabled", *clusters.Clusters[0].Settings[0].Value)

		describe := func() error {
			_, err := f.api.DescribeServices(t.Context(), &ecs.DescribeServicesInput{Services: []string{f.Name}})
			return err
		}
		for range 100 {
			require.NoError(t, describe())
		}
		assert.Equal(t, "ThrottlingException", awserr.Code(describe()))
	})
}

func TestAChildProcessCanBeATask(t *testing.T) {
	cloud := emulator.New()
	defer cloud.Close()
	require.NoError(t, cloud.Listen())
	cluster := ecsemu.New(cloud, ecsemu.Options{})
	id := cluster.RunTask(deaf)
	url := cloud.URL() + "/v4/" + id
	require.Contains(t, cluster.Environ(id), "ECS_CONTAINER_METADATA_URI_V4="+url)

	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(url + "/task")
	require.NoError(t, err)
	defer response.Body.Close()
	metadata, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Contains(t, string(metadata), `"TaskARN":"arn:aws:ecs:us-east-1:123456789012:task/default/`+id)
}
