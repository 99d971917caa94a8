//go:build interop

package terraform

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// testdata/released has the states that the stacks of commit 3f3df8d left on moto, for these
// variables. Users have such states, so the files are never made again.
const releasedSettings = `name = "%s-jobs", subnet_ids = ["%s"], job_seconds = 600, scheduled_floor = { workers = 2, from_hour = 8, until_hour = 18 }`

var releasedVariables = map[string]string{"fargate": `image = "example/consumer:1"`, "asg": `binary = "program"`}

// planOverRelease plans a stack over its released state, with more settings.
func (a *account) planOverRelease(stack, settings string) map[string]change {
	subnets := a.query("ec2", "Action=DescribeSubnets&Version=2016-11-15")
	subnet, vpc := matches(subnets, `<subnetId>(.*?)<`)[0], matches(subnets, `<vpcId>(.*?)<`)[0]

	require.NoError(a.t, os.CopyFS(filepath.Join(a.dir, stack), os.DirFS(stack)))
	a.write(stack+"/terraform.tfstate", strings.NewReplacer("subnet-0a1b2c3d", subnet, "vpc-0a1b2c3d", vpc).
		Replace(read(a.t, "testdata/released/"+stack+".json")))
	a.write(stack+"/terraform.tfvars", fmt.Sprintf("%s\nworker = { "+releasedSettings+", %s }\n", releasedVariables[stack], stack, subnet, settings))
	a.write(stack+"/program", "release\n")
	a.prepare(stack)
	return a.plan(stack, "-refresh=false") // this moto has none of the state's resources
}

func TestAReleasedStackLosesNothingOnMoto(t *testing.T) {
	t.Parallel()
	for stack, updates := range map[string]map[string]string{
		"fargate": {
			`module.worker.module.permissions.aws_iam_role_policy.this["protect-ecs"]`: "update policy", // for ecs:GetTaskProtection
			"aws_ecs_service.this": "update availability_zone_rebalancing", // moto did not store it
		},
		"asg": {
			"module.policy[0].aws_autoscaling_policy.this[0]": "update enabled", // moto did not store it
		},
	} {
		t.Run(stack, func(t *testing.T) {
			t.Parallel()
			want := map[string]string{
				`module.worker.module.alarms.aws_cloudwatch_metric_alarm.this["dead-letters"]`:   "create",
				`module.worker.module.alarms.aws_cloudwatch_metric_alarm.this["oldest-message"]`: "create",
				"module.worker.aws_sqs_queue.jobs":                                               "update redrive_policy", // moto changed its spacing
			}
			maps.Copy(want, updates)
			changes := newAccount(t).planOverRelease(stack, `environment = { HOLDFAST_QUEUE = "`+stack+`-jobs" }`)
			assert.Equal(t, want, summary(changes))
		})
	}
}

func TestTheFargateStackStartsHoldfastRunOnMoto(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	a.createQueue("fargate-jobs")
	a.send("fargate-jobs", 1)

	// Only over a state is the queue's URL known to a plan.
	changes := a.planOverRelease("fargate", `arguments = ["--", "sh", "-c", "echo ran $(cat)"], concurrency = 2`)
	var containers []struct {
		Command     []string
		Environment []struct{ Name, Value string }
	}
	require.NoError(t, json.Unmarshal([]byte(convert[string](t, changes["aws_ecs_task_definition.this"].After["container_definitions"])), &containers))
	env := map[string]string{}
	for _, v := range containers[0].Environment {
		env[v.Name] = v.Value
	}

	output := a.start(env, a.build("holdfast-run"), containers[0].Command...)
	require.Eventually(t, func() bool { return strings.Contains(output.String(), "ran job\n") }, patience, 50*time.Millisecond, "%s", output)
}
