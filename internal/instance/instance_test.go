package instance_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/host"
	"github.com/holdfast/holdfast/internal/instance"
)

const describe = "autoscaling:DescribeAutoScalingInstances"

type machine struct {
	*emulator.Cloud
	*asgemu.Instance
	asg *asgemu.Service
	cfg aws.Config
}

// on runs a test on an emulated instance in no group.
func on(t *testing.T, cfg asgemu.MachineConfig, test func(*testing.T, machine)) {
	synctest.Test(t, func(t *testing.T) {
		m := machine{Cloud: emulator.New()}
		defer m.Close()
		m.asg = asgemu.New(m.Cloud, asgemu.Config{})
		m.Instance = m.asg.Launch(cfg, func(ctx context.Context, _ *emulator.Process) error { <-ctx.Done(); return nil })
		time.Sleep(time.Second)
		m.cfg = m.Process().Config()
		test(t, m)
	})
}

func (m machine) find(t *testing.T) *instance.Instance {
	self, err := instance.Find(t.Context(), m.cfg)
	require.NoError(t, err)
	return self
}

// served describes a machine, not on EC2's hardware, whose requests go to do and never to a network.
func served(vars map[string]string, do smithyhttp.ClientDoFunc, settings ...config.LoadOptions) aws.Config {
	var cfg aws.Config
	for _, s := range settings {
		cfg.ConfigSources = append(cfg.ConfigSources, s)
	}
	return host.Env{Getenv: func(name string) string { return vars[name] }, Local: do, Sys: fstest.MapFS{}}.Attach(cfg)
}

func reply(status int, body string) smithyhttp.ClientDoFunc {
	return func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
}

func TestFindsTheIDAndFallsBackOnTheInstancesRegion(t *testing.T) {
	on(t, asgemu.MachineConfig{}, func(t *testing.T, m machine) {
		for configured, want := range map[string]string{"": emulator.Region, "eu-west-1": "eu-west-1"} {
			m.cfg.Region = configured
			self := m.find(t)
			assert.Equal(t, m.ID, self.ID)
			assert.Equal(t, want, self.API.Options().Region)
		}
		launched, err := m.find(t).Launched(t.Context())
		assert.NoError(t, err)
		assert.WithinDuration(t, m.Snapshot().Launched, launched, 0)
	})
}

func TestEndpointFollowsTheSDKsSettings(t *testing.T) {
	const variable = "AWS_EC2_METADATA_SERVICE_ENDPOINT"
	for want, tc := range map[string]struct {
		vars     map[string]string
		settings config.LoadOptions
	}{
		"169.254.169.254": {},
		"[fd00:ec2::254]": {settings: config.LoadOptions{EC2IMDSEndpointMode: imds.EndpointModeStateIPv6}},
		"127.0.0.1:2":     {vars: map[string]string{variable: " http://127.0.0.1:2/ "}},
		"127.0.0.1:3":     {map[string]string{variable: "http://127.0.0.1:2"}, config.LoadOptions{EC2IMDSEndpoint: "http://127.0.0.1:3"}},
	} {
		var last string
		_, err := instance.Find(t.Context(), served(tc.vars, func(r *http.Request) (*http.Response, error) {
			last = r.URL.String()
			return reply(http.StatusOK, "i-0abc")(r)
		}, tc.settings))
		assert.NoError(t, err)
		assert.Equal(t, "http://"+want+"/latest/meta-data/placement/region", last)
	}
	_, err := instance.Find(t.Context(), served(map[string]string{variable: "localhost:1338"}, nil))
	assert.ErrorContains(t, err, "correct "+variable)
}

func TestMetadataIsNotAskedWhereItHasNoSay(t *testing.T) {
	for name, want := range map[string]error{
		"AWS_EC2_METADATA_DISABLED": instance.ErrNotEC2, "ECS_AGENT_URI": instance.ErrOrchestrated,
		"ECS_CONTAINER_METADATA_URI_V4": instance.ErrOrchestrated, "KUBERNETES_SERVICE_HOST": instance.ErrOrchestrated,
	} {
		_, err := instance.Find(t.Context(), served(map[string]string{name: "True"}, nil))
		assert.ErrorIs(t, err, want, name)
	}
	_, err := instance.Find(t.Context(), served(nil, nil, config.LoadOptions{EC2IMDSClientEnableState: imds.ClientDisabled}))
	assert.ErrorIs(t, err, instance.ErrNotEC2)
}

func TestNotOnEC2IsFoundWithinTwoSeconds(t *testing.T) {
	for name, do := range map[string]smithyhttp.ClientDoFunc{
		"silence":        func(r *http.Request) (*http.Response, error) { <-r.Context().Done(); return nil, r.Context().Err() },
		"refused":        func(*http.Request) (*http.Response, error) { return nil, emulator.ErrConnectionLost },
		"another cloud":  reply(http.StatusNotFound, ""),
		"a wifi sign-in": reply(http.StatusOK, "<html>\nWelcome\n</html>"),
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			_, err := instance.Find(t.Context(), served(nil, do))
			assert.ErrorIs(t, err, instance.ErrNotEC2, name)
			assert.LessOrEqual(t, time.Since(start), 2*time.Second, name)
		})
	}
}

func TestSilenceIsAnErrorWhereTheHardwareIsEC2s(t *testing.T) {
	const vendor, uuid = "class/dmi/id/sys_vendor", "hypervisor/uuid"
	refuse := func(*http.Request) (*http.Response, error) { return nil, emulator.ErrConnectionLost }
	for name, tc := range map[string]struct {
		file, text string
		vars       map[string]string
		isFault    bool
	}{
		"Nitro":               {vendor, "Amazon EC2\n", nil, true},
		"Xen":                 {uuid, "ec2e1916-9099-7caf-fd21-012345abcdef\n", nil, true},
		"another vendor":      {vendor, "QEMU\n", nil, false},
		"another Xen":         {uuid, "7f1e1916-9099-7caf-fd21-012345abcdef\n", nil, false},
		"metadata disabled":   {vendor, "Amazon EC2\n", map[string]string{"AWS_EC2_METADATA_DISABLED": "true"}, false},
		"a stand-in endpoint": {vendor, "Amazon EC2\n", map[string]string{"AWS_EC2_METADATA_SERVICE_ENDPOINT": "http://127.0.0.1:1"}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			env := host.Of(served(tc.vars, refuse))
			env.Sys = fstest.MapFS{tc.file: {Data: []byte(tc.text)}}
			_, err := instance.Find(t.Context(), env.Attach(aws.Config{}))
			if tc.isFault {
				assert.ErrorContains(t, err, "its metadata does not answer: let this process reach", name)
				assert.NotErrorIs(t, err, instance.ErrNotEC2, name)
			} else {
				assert.ErrorIs(t, err, instance.ErrNotEC2, name)
			}
		})
	}
}

func TestAnInstanceWaitsForMetadataThatIsSilentAtFirst(t *testing.T) {
	on(t, asgemu.MachineConfig{}, func(t *testing.T, m machine) {
		time.AfterFunc(45*time.Second, m.Fail(emulator.Fault{Delay: emulator.Forever}))
		assert.Equal(t, m.ID, m.find(t).ID)
	})
}

func TestMetadataThatWithholdsTokensIsAnError(t *testing.T) {
	on(t, asgemu.MachineConfig{HopLimitOne: true}, func(t *testing.T, m machine) {
		for _, cfg := range []aws.Config{m.cfg, served(nil, reply(http.StatusForbidden, ""))} {
			_, err := instance.Find(t.Context(), cfg)
			assert.ErrorContains(t, err, "raise the hop limit to 2")
			assert.NotErrorIs(t, err, instance.ErrNotEC2)
		}
	})
}

func TestPassingFaultsDoNotHideTheGroup(t *testing.T) {
	on(t, asgemu.MachineConfig{}, func(t *testing.T, m machine) {
		time.AfterFunc(time.Second, m.Fail(emulator.Fault{Delay: emulator.Forever}, "imds:token"))
		time.AfterFunc(20*time.Second, m.Fail(emulator.Fault{Err: emulator.ErrConnectionLost}, describe))
		m.asg.Create("workers", asgemu.GroupConfig{}).Attach(m.Instance)
		member, err := m.find(t).FindGroup(t.Context())
		assert.NoError(t, err)
		assert.Equal(t, "workers", member.Group)
	})
}

func TestNoGroupIsBelievedOnlyWithoutDoubt(t *testing.T) {
	on(t, asgemu.MachineConfig{}, func(t *testing.T, m machine) {
		self := m.find(t)
		_, err := self.FindGroup(t.Context())
		assert.ErrorIs(t, err, instance.ErrNoGroup)

		down := emulator.Fault{Err: emulator.Errorf(http.StatusServiceUnavailable, "ServiceUnavailable", "")}
		for want, doubt := range map[string]func() func(){
			"allow " + describe:         func() func() { return m.Deny(describe) },
			"ServiceUnavailable":        func() func() { return m.Fail(down, describe) },
			"HTTP status 503":           func() func() { return m.Fail(down, "imds:target-lifecycle-state") },
			"the instance's own Region": func() func() { return m.SetMetadata("autoscaling/target-lifecycle-state", "InService") },
			"not a lifecycle state":     func() func() { return m.SetMetadata("autoscaling/target-lifecycle-state", "<html>") },
		} {
			undo := doubt()
			_, err := self.FindGroup(t.Context())
			assert.ErrorContains(t, err, want)
			assert.NotErrorIs(t, err, instance.ErrNoGroup)
			undo()
		}
	})
}

func TestStaleTokenIsReplacedAndItsAbsenceIsNotAnAbsentValue(t *testing.T) {
	on(t, asgemu.MachineConfig{}, func(t *testing.T, m machine) {
		self := m.find(t)
		time.Sleep(7 * time.Hour)
		mend := m.Fail(emulator.Fault{Err: &emulator.Error{Status: http.StatusNotFound}}, "imds:token")
		_, err := self.Target(t.Context())
		assert.ErrorContains(t, err, "no token")

		mend()
		id, err := self.Metadata.Get(t.Context(), "meta-data/instance-id")
		assert.NoError(t, err)
		assert.Equal(t, m.ID, id)
	})
}
