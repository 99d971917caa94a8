//go:build interop

package terraform

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	aas "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling"
	aastypes "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	ecstypes "github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	noCBOR = "unexpected smithy-protocol response header"
	noTags = "ListTagsForResource, exceeded maximum number of attempts, 1, https response error StatusCode: 500"
)

// refusedByMoto are the resources that moto cannot make, and a part of each one's error.
var refusedByMoto = map[string]string{
	`module.example0.module.alarms.aws_cloudwatch_metric_alarm.this["dead-letters"]`:   noCBOR,
	`module.example0.module.alarms.aws_cloudwatch_metric_alarm.this["oldest-message"]`: noCBOR,
	`module.example1.module.scaler.aws_cloudwatch_metric_alarm.failing`:                noCBOR,
	`module.service_scaler.aws_cloudwatch_metric_alarm.failing`:                        noCBOR,
	`module.new_target.aws_appautoscaling_target.this[0]`:                              noTags,
}

func TestTheModulesScaleWhatExistsOnMoto(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	for _, name := range []string{"uploads", "previews", "films", "mail", "orders.fifo", "invoices"} {
		a.createQueue(name)
	}
	for _, name := range []string{"video-task", "render-instance", "office"} {
		a.query("iam", "Action=CreateRole&Version=2010-05-08&AssumeRolePolicyDocument={}&RoleName="+name)
	}
	a.createServices("video", "mailer", "billing", "untouched")
	a.registerTarget("video")
	a.registerTarget("billing")
	a.createGroups("render-farm", "back office")

	examples := matches(read(t, "../../docs/deploy.md"), "(?s)```hcl\n(.*?)```")
	require.Len(t, examples, 2)
	for i, text := range examples {
		a.write(fmt.Sprintf("existing/example%d/main.tf", i), strings.ReplaceAll(text, "github.com/holdfast/holdfast//examples/terraform", "../.."))
	}
	a.write("existing/main.tf", read(t, "testdata/existing/main.tf"))
	a.write("existing/scaler.zip", read(t, "testdata/empty.zip")) // moto only stores it
	a.prepare("existing")

	failures := a.apply("existing")
	var exclusions []string
	for address, cause := range refusedByMoto {
		assert.Contains(t, failures[address], cause, address)
		exclusions = append(exclusions, "-exclude="+address)
	}
	require.Len(t, failures, len(refusedByMoto), "%v", failures)

	changes := a.plan("existing", exclusions...)
	const invented = "update notification_target_arn, role_arn" // moto gives every hook the same two
	assert.Equal(t, map[string]string{
		"module.example1.module.hooks.aws_autoscaling_lifecycle_hook.termination": invented,
		"module.group_hooks.aws_autoscaling_lifecycle_hook.termination":           invented,
		"module.group_hooks.aws_autoscaling_lifecycle_hook.launch[0]":             invented,
		"module.group_policy.aws_autoscaling_policy.this[0]":                      "update enabled", // moto does not store it
	}, summary(changes))
	delete(changes, "terraform_data.later")
	t.Logf("moto made %d resources, and refused %d", len(changes), len(failures))

	var checks []string
	require.NoError(t, json.Unmarshal([]byte(a.run("tofu", "-chdir=existing", "output", "-json", "check_commands")), &checks))
	require.Len(t, checks, 5)
	a.build("holdfast-scale")
	for _, check := range checks {
		t.Logf("%s\n%s", check, a.run("sh", "-c", "./"+check)) // it exits with 0 only if it finds no error
	}

	// A worker is good for 16 previews or 6 films.
	a.send("previews", 20)
	a.send("films", 10)
	type environment struct{ Variables map[string]string }
	function := changes["module.example1.module.scaler.aws_lambda_function.this"]
	a.invoke(a.build("holdfast-scale-lambda"), convert[[]environment](t, function.After["environment"])[0].Variables)
	groups, err := autoscaling.NewFromConfig(a.config).DescribeAutoScalingGroups(t.Context(),
		&autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{"render-farm"}})
	require.NoError(t, err)
	assert.EqualValues(t, 3, aws.ToInt32(groups.AutoScalingGroups[0].DesiredCapacity))
}

// apply makes all that it can, and returns the error of each resource that it cannot.
func (a *account) apply(dir string) map[string]string {
	out, _ := a.command(nil, "tofu", "-chdir="+dir, "apply", "-auto-approve", "-json").CombinedOutput() // its errors are in the output
	failures := map[string]string{}
	for line := range strings.Lines(string(out)) {
		var event struct {
			Diagnostic struct{ Severity, Address, Summary, Detail string }
		}
		require.NoError(a.t, json.Unmarshal([]byte(line), &event), line)
		if d := event.Diagnostic; d.Severity == "error" {
			failures[d.Address] += d.Summary + " " + d.Detail
		}
	}
	return failures
}

// invoke plays Lambda's runtime API for one successful call of a function.
func (a *account) invoke(program string, env map[string]string) {
	calls, results := make(chan struct{}, 1), make(chan string, 1)
	calls <- struct{}{}
	runtime := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			body, _ := io.ReadAll(r.Body)
			results <- r.URL.Path + " " + string(body)
			w.WriteHeader(http.StatusAccepted)
			return
		}
		select {
		case <-calls:
			w.Header().Set("Lambda-Runtime-Aws-Request-Id", "1")
			w.Header().Set("Lambda-Runtime-Deadline-Ms", fmt.Sprint(time.Now().Add(patience).UnixMilli()))
			_, _ = io.WriteString(w, "{}")
		case <-r.Context().Done():
		}
	}))
	a.t.Cleanup(runtime.Close)
	env["AWS_LAMBDA_RUNTIME_API"] = runtime.Listener.Addr().String()
	output := a.start(env, program)
	select {
	case result := <-results:
		require.Contains(a.t, result, "/invocation/1/response")
	case <-time.After(patience):
		require.Fail(a.t, "the function did not answer", output.String())
	}
}

// createQueue also makes its dead-letter queue.
func (a *account) createQueue(name string) {
	base, fifo := strings.CutSuffix(name, ".fifo")
	dead, attributes := base+"-failed", map[string]string{"MessageRetentionPeriod": "1209600"}
	if fifo {
		dead, attributes["FifoQueue"] = dead+".fifo", "true"
	}
	client := sqs.NewFromConfig(a.config)
	_, err := client.CreateQueue(a.t.Context(), &sqs.CreateQueueInput{QueueName: &dead, Attributes: attributes})
	require.NoError(a.t, err)
	attributes["MessageRetentionPeriod"] = "345600"
	attributes["RedrivePolicy"] = `{"maxReceiveCount": 5, "deadLetterTargetArn": "arn:aws:sqs:us-east-1:123456789012:` + dead + `"}`
	_, err = client.CreateQueue(a.t.Context(), &sqs.CreateQueueInput{QueueName: &name, Attributes: attributes})
	require.NoError(a.t, err)
}

func (a *account) send(queue string, messages int) {
	for range messages {
		_, err := sqs.NewFromConfig(a.config).SendMessage(a.t.Context(), &sqs.SendMessageInput{QueueUrl: new(a.url + "/123456789012/" + queue), MessageBody: new("job")})
		require.NoError(a.t, err)
	}
}

// createServices makes them in the cluster prod.
func (a *account) createServices(names ...string) {
	ctx, client := a.t.Context(), ecs.NewFromConfig(a.config)
	_, err := client.CreateCluster(ctx, &ecs.CreateClusterInput{
		ClusterName: new("prod"), Settings: []ecstypes.ClusterSetting{{Name: ecstypes.ClusterSettingNameContainerInsights, Value: new("enabled")}},
	})
	require.NoError(a.t, err)
	_, err = client.RegisterTaskDefinition(ctx, &ecs.RegisterTaskDefinitionInput{
		Family: new("app"), ContainerDefinitions: []ecstypes.ContainerDefinition{{Name: new("app"), Image: new("app"), Memory: new(int32(512))}},
	})
	require.NoError(a.t, err)
	for _, name := range names {
		_, err = client.CreateService(ctx, &ecs.CreateServiceInput{
			Cluster: new("prod"), ServiceName: &name, TaskDefinition: new("app"), DesiredCount: new(int32(0)), LaunchType: ecstypes.LaunchTypeFargate,
		})
		require.NoError(a.t, err)
	}
}

func (a *account) registerTarget(service string) {
	_, err := aas.NewFromConfig(a.config).RegisterScalableTarget(a.t.Context(), &aas.RegisterScalableTargetInput{
		ServiceNamespace: aastypes.ServiceNamespaceEcs, ScalableDimension: aastypes.ScalableDimensionECSServiceDesiredCount,
		ResourceId: new("service/prod/" + service), MinCapacity: new(int32(0)), MaxCapacity: new(int32(10)),
	})
	require.NoError(a.t, err)
}

func (a *account) createGroups(names ...string) {
	ctx, client := a.t.Context(), autoscaling.NewFromConfig(a.config)
	_, err := client.CreateLaunchConfiguration(ctx, &autoscaling.CreateLaunchConfigurationInput{
		LaunchConfigurationName: new("app"), ImageId: new("ami-12c6146b"), InstanceType: new("t3.small"),
	})
	require.NoError(a.t, err)
	for _, name := range names {
		_, err = client.CreateAutoScalingGroup(ctx, &autoscaling.CreateAutoScalingGroupInput{
			AutoScalingGroupName: &name, LaunchConfigurationName: new("app"), AvailabilityZones: []string{"us-east-1a"},
			MinSize: new(int32(0)), MaxSize: new(int32(10)), HealthCheckGracePeriod: new(int32(300)),
		})
		require.NoError(a.t, err)
		_, err = client.EnableMetricsCollection(ctx, &autoscaling.EnableMetricsCollectionInput{
			AutoScalingGroupName: &name, Granularity: new("1Minute"), Metrics: []string{"GroupInServiceInstances"},
		})
		require.NoError(a.t, err)
	}
}
