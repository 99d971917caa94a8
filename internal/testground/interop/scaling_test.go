//go:build interop

package interop_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	aas "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	ecstypes "github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker/scaling"
)

func TestScalingRoundTripsThroughMoto(t *testing.T) {
	awsCfg := moto(t)
	queues := sqs.NewFromConfig(awsCfg)
	queue, err := queues.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new("jobs")})
	require.NoError(t, err)
	for range 7 {
		_, err := queues.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: queue.QueueUrl, MessageBody: new("job")})
		require.NoError(t, err)
	}
	_, err = queues.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: queue.QueueUrl, VisibilityTimeout: 600})
	require.NoError(t, err)

	for name, create := range map[string]func(*testing.T, aws.Config, *scaling.Config) motoFleet{"ECS": motoService, "ASG": motoGroup} {
		t.Run(name, func(t *testing.T) {
			cfg := scaling.Config{Queue: "jobs", Wait: time.Minute, Job: time.Minute, Logger: slog.New(slog.DiscardHandler)}
			fleet := create(t, awsCfg, &cfg)
			step := func() (scaling.Decision, error) {
				scaler, err := scaling.NewScaler(awsCfg, cfg)
				require.NoError(t, err)
				return scaler.Step(t.Context())
			}

			d, err := step()
			require.NoError(t, err)
			assert.Equal(t, scaling.Decision{Visible: 6, InFlight: 1, Wanted: 3, Desired: 3}, d, "four workers, but for the fleet's maximum")
			assert.EqualValues(t, 3, fleet.desired())

			policy, err := scaling.NewPolicy(cfg)
			require.NoError(t, err)
			require.NoError(t, policy.Apply(t.Context(), awsCfg))
			sent, err := policy.JSON()
			require.NoError(t, err)
			stored, err := fleet.policy().JSON()
			require.NoError(t, err)
			assert.JSONEq(t, string(sent), string(stored))

			_, err = step()
			assert.ErrorIs(t, err, scaling.ErrPolicyAttached)

			report, err := scaling.Check(t.Context(), awsCfg, cfg, scaling.CheckConfig{})
			require.NoError(t, err)
			var kinds []scaling.Kind
			for _, f := range report.Findings {
				kinds = append(kinds, f.Kind)
			}
			assert.ElementsMatch(t, fleet.findings, kinds, "%+v", report.Findings)
		})
	}
}

func TestTwoQueuesOnMotoAreAddedUpAndRoundedOnce(t *testing.T) {
	dir := t.TempDir()
	built, err := exec.CommandContext(t.Context(), "go", "build", "-o", dir,
		"../../../examples/holdfast-scale", "../../../examples/holdfast-scale-lambda").CombinedOutput()
	require.NoError(t, err, "%s", built)

	awsCfg := moto(t)
	for name, messages := range map[string]int{"a": 5, "b": 11} {
		(&probe{sqs.NewFromConfig(awsCfg), t, name}).queue("", nil, slices.Repeat([]string{"job"}, messages)...)
	}
	fleet := motoGroup(t, awsCfg, new(scaling.Config))
	reset := func() {
		_, err := autoscaling.NewFromConfig(awsCfg).UpdateAutoScalingGroup(t.Context(), &autoscaling.UpdateAutoScalingGroupInput{
			AutoScalingGroupName: new("workers"), MaxSize: new(int32(20)), DesiredCapacity: new(int32(0)),
		})
		require.NoError(t, err)
	}
	command := func(program, args string, variables ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), filepath.Join(dir, program), strings.Fields(args)...)
		cmd.Env = slices.Concat(os.Environ(), []string{"AWS_ENDPOINT_URL=" + *awsCfg.BaseEndpoint}, variables)
		cmd.Stderr = t.Output()
		return cmd
	}
	const flags = " -queue a -queue b -asg workers -wait 60s -job 60s"

	reset()
	out, err := command("holdfast-scale", "run -once"+flags).Output()
	require.NoError(t, err)
	assert.Equal(t, "16 visible, 0 in flight: desired count 8, was 0\n", string(out))
	assert.EqualValues(t, 8, fleet.desired())

	reset()
	address, replies := invokeOnce(t)
	function := command("holdfast-scale-lambda", "", "AWS_LAMBDA_RUNTIME_API="+address,
		"HOLDFAST_QUEUE=a,b", "HOLDFAST_ASG=workers", "HOLDFAST_WAIT=60s", "HOLDFAST_JOB=60s")
	require.Error(t, function.Run(), "it ends when Lambda has nothing more for it")
	require.Len(t, replies, 1)
	assert.JSONEq(t, `{"visible": 16, "in_flight": 0, "wanted": 8, "previous": 0, "desired": 8}`, <-replies)
	assert.EqualValues(t, 8, fleet.desired())

	sent, err := command("holdfast-scale", "policy -apply"+flags).Output()
	require.NoError(t, err)
	stored, err := fleet.policy().JSON()
	require.NoError(t, err)
	assert.JSONEq(t, string(sent), string(stored))
	assert.Error(t, command("holdfast-scale", "policy -apply -queue missing"+flags).Run())
}

// invokeOnce serves as much of Lambda's runtime API as one invocation needs.
func invokeOnce(t *testing.T) (address string, replies chan string) {
	replies = make(chan string, 1)
	var invoked atomic.Bool
	mux := http.NewServeMux()
	mux.HandleFunc("GET /2018-06-01/runtime/invocation/next", func(w http.ResponseWriter, _ *http.Request) {
		if invoked.Swap(true) {
			w.WriteHeader(http.StatusGone)
			return
		}
		w.Header().Set("Lambda-Runtime-Aws-Request-Id", "1")
		w.Header().Set("Lambda-Runtime-Deadline-Ms", strconv.FormatInt(time.Now().Add(patience).UnixMilli(), 10))
		_, _ = io.WriteString(w, `{"source": "aws.events"}`)
	})
	mux.HandleFunc("POST /2018-06-01/runtime/invocation/1/response", func(w http.ResponseWriter, r *http.Request) {
		reply, _ := io.ReadAll(r.Body)
		replies <- string(reply)
		w.WriteHeader(http.StatusAccepted)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), replies
}

// motoFleet reads back a fleet of 0 to 3 workers.
type motoFleet struct {
	desired  func() int32
	policy   func() *scaling.Policy
	findings []scaling.Kind
}

func motoService(t *testing.T, awsCfg aws.Config, cfg *scaling.Config) motoFleet {
	cfg.ECS = "prod/worker"
	client, targets := ecs.NewFromConfig(awsCfg), aas.NewFromConfig(awsCfg)
	cluster, name, id := new("prod"), new("worker"), new("service/prod/worker")
	_, err := client.CreateCluster(t.Context(), &ecs.CreateClusterInput{ClusterName: cluster})
	require.NoError(t, err)
	_, err = client.RegisterTaskDefinition(t.Context(), &ecs.RegisterTaskDefinitionInput{Family: name, ContainerDefinitions: []ecstypes.ContainerDefinition{
		{Name: name, Image: name, Memory: new(int32(512)), StopTimeout: new(int32(10))},
	}})
	require.NoError(t, err)
	_, err = client.CreateService(t.Context(), &ecs.CreateServiceInput{
		Cluster: cluster, ServiceName: name, TaskDefinition: name, DesiredCount: new(int32(0)), LaunchType: ecstypes.LaunchTypeFargate,
	})
	require.NoError(t, err)
	_, err = targets.RegisterScalableTarget(t.Context(), &aas.RegisterScalableTargetInput{
		ServiceNamespace: "ecs", ScalableDimension: "ecs:service:DesiredCount", ResourceId: id, MinCapacity: new(int32(0)), MaxCapacity: new(int32(3)),
	})
	require.NoError(t, err)

	return motoFleet{
		findings: []scaling.Kind{scaling.KindNoDeadLetterQueue, scaling.KindAtMaximum, scaling.KindNoWorkerCount, scaling.KindStopTimeout},
		desired: func() int32 {
			out, err := client.DescribeServices(t.Context(), &ecs.DescribeServicesInput{Cluster: cluster, Services: []string{*name}})
			require.NoError(t, err)
			return out.Services[0].DesiredCount
		},
		policy: func() *scaling.Policy {
			out, err := targets.DescribeScalingPolicies(t.Context(), &aas.DescribeScalingPoliciesInput{ServiceNamespace: "ecs", ResourceId: id})
			require.NoError(t, err)
			require.Len(t, out.ScalingPolicies, 1)
			return &scaling.Policy{ECS: &aas.PutScalingPolicyInput{
				TargetTrackingScalingPolicyConfiguration: out.ScalingPolicies[0].TargetTrackingScalingPolicyConfiguration,
			}}
		},
	}
}

func motoGroup(t *testing.T, awsCfg aws.Config, cfg *scaling.Config) motoFleet {
	cfg.ASG = "workers"
	client, name := autoscaling.NewFromConfig(awsCfg), new("workers")
	_, err := client.CreateLaunchConfiguration(t.Context(), &autoscaling.CreateLaunchConfigurationInput{
		LaunchConfigurationName: name, ImageId: new("ami-12c6146b"), InstanceType: new("t3.micro"),
	})
	require.NoError(t, err)
	_, err = client.CreateAutoScalingGroup(t.Context(), &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: name, LaunchConfigurationName: name, AvailabilityZones: []string{"us-east-1a"},
		MinSize: new(int32(0)), MaxSize: new(int32(3)), HealthCheckGracePeriod: new(int32(300)),
	})
	require.NoError(t, err)

	return motoFleet{
		findings: []scaling.Kind{scaling.KindNoDeadLetterQueue, scaling.KindAtMaximum, scaling.KindNoWorkerCount, scaling.KindTerminationHook,
			scaling.KindCallFailed}, // a note: moto lacks DescribeInstanceRefreshes
		desired: func() int32 {
			out, err := client.DescribeAutoScalingGroups(t.Context(), &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{*name}})
			require.NoError(t, err)
			return *out.AutoScalingGroups[0].DesiredCapacity
		},
		policy: func() *scaling.Policy {
			out, err := client.DescribePolicies(t.Context(), &autoscaling.DescribePoliciesInput{AutoScalingGroupName: name})
			require.NoError(t, err)
			require.Len(t, out.ScalingPolicies, 1)
			return &scaling.Policy{ASG: &autoscaling.PutScalingPolicyInput{TargetTrackingConfiguration: out.ScalingPolicies[0].TargetTrackingConfiguration}}
		},
	}
}
