//go:build interop

package terraform

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/release"
)

// testdata/released has the states that the stacks of commit 3f3df8d left on moto, for these
// variables. Users have such states, so the files are never made again.
const releasedSettings = `name = "%s-jobs", subnet_ids = ["%s"], job_seconds = 600, scheduled_floor = { workers = 2, from_hour = 8, until_hour = 18 }`

const copiesPolicy = `module.worker.module.permissions.aws_iam_role_policy.this["copies"]`

var releasedVariables = map[string]string{"fargate": `image = "example/consumer:1"`, "asg": `binary = "program"`}

// planOverRelease plans a stack over its released state, with more settings.
func (a *account) planOverRelease(stack, settings string, flags ...string) map[string]change {
	subnet, vpc := a.network()
	require.NoError(a.t, os.CopyFS(filepath.Join(a.dir, stack), os.DirFS(stack)))
	a.write(stack+"/terraform.tfstate", strings.NewReplacer("subnet-0a1b2c3d", subnet, "vpc-0a1b2c3d", vpc).
		Replace(read(a.t, "testdata/released/"+stack+".json")))
	a.configure(stack, settings)
	return a.plan(stack, append(flags, "-refresh=false")...) // this moto has none of the state's resources
}

func (a *account) network() (subnet, vpc string) {
	subnets := a.query("ec2", "Action=DescribeSubnets&Version=2016-11-15")
	return matches(subnets, `<subnetId>(.*?)<`)[0], matches(subnets, `<vpcId>(.*?)<`)[0]
}

// configure gives a stack's folder its variables, and makes it ready for tofu.
func (a *account) configure(stack, settings string) {
	subnet, _ := a.network()
	a.write(stack+"/terraform.tfvars", fmt.Sprintf("%s\nworker = { "+releasedSettings+", %s }\n", releasedVariables[stack], stack, subnet, settings))
	a.write(stack+"/program", "release\n")
	a.prepare(stack)
}

func TestTheFirstReleasesStacksLoseNothingOnMoto(t *testing.T) {
	t.Parallel()
	for stack, updates := range map[string]map[string]string{
		"fargate": {
			`module.worker.module.permissions.aws_iam_role_policy.this["protect-ecs"]`: "update policy", // for ecs:GetTaskProtection
			"module.worker.aws_iam_role.worker":                                        "update assume_role_policy",
			"aws_iam_role.execution":                                                   "update assume_role_policy",
			"aws_ecs_service.this":                                                     "update availability_zone_rebalancing", // moto did not store it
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
				copiesPolicy:                       "create",
				"module.worker.aws_sqs_queue.jobs": "update redrive_policy", // moto changed its spacing
			}
			maps.Copy(want, updates)
			changes := newAccount(t).planOverRelease(stack, `environment = { HOLDFAST_QUEUE = "`+stack+`-jobs" }`)
			assert.Equal(t, want, summary(changes))
		})
	}
}

// The last release is taken from git and applied, with the settings that the first did not have.
func TestTheLastReleasesStacksLoseNothingOnMoto(t *testing.T) {
	t.Parallel()
	source := filepath.Join(release.Source(t), "examples/terraform")
	for stack, c := range map[string]struct {
		settings string
		updates  map[string]string
	}{
		"fargate": {`arguments = ["--", "./job"], scaler_zip = "scaler.zip"`, map[string]string{
			"module.worker.aws_iam_role.worker":          "update assume_role_policy",
			"aws_iam_role.execution":                     "update assume_role_policy",
			"module.scaler[0].aws_iam_role_policy.scale": "update policy",
		}},
		"asg": {`arguments = ["--", "./job"]`, nil},
	} {
		t.Run(stack, func(t *testing.T) {
			t.Parallel()
			a := newAccount(t)
			a.answerTagCalls()
			install := func(from string) {
				require.NoError(t, os.RemoveAll(filepath.Join(a.dir, "modules")))
				require.NoError(t, os.CopyFS(filepath.Join(a.dir, "modules"), os.DirFS(filepath.Join(from, "modules"))))
				a.run("cp", "-R", filepath.Join(from, stack), ".")
				a.write(stack+"/scaler.zip", read(t, "testdata/empty.zip"))
				a.configure(stack, c.settings)
			}
			install(source)
			for address, failure := range a.apply(stack) {
				require.Contains(t, failure, noCBOR, address) // moto cannot make an alarm
			}
			unchanged := summary(a.plan(stack, "-refresh=false")) // the alarms, and what moto did not store

			here, err := os.Getwd()
			require.NoError(t, err)
			install(here)
			want := map[string]string{copiesPolicy: "create"}
			maps.Copy(want, unchanged)
			maps.Copy(want, c.updates)
			changes := summary(a.plan(stack, "-refresh=false"))
			assert.Equal(t, want, changes)
			assert.NotContains(t, fmt.Sprint(changes), "delete")
			t.Log(changes)
		})
	}
}

// AWS deletes a fleet's scaling with it, so the same apply must put that back.
func TestReplacingTheFleetReplacesItsScalingOnMoto(t *testing.T) {
	t.Parallel()
	for stack, want := range map[string][]string{
		"fargate": {
			"aws_ecs_service.this", "aws_appautoscaling_target.this", "module.policy[0].aws_appautoscaling_policy.this[0]",
			"aws_appautoscaling_scheduled_action.raise[0]", "aws_appautoscaling_scheduled_action.lower[0]",
		},
		"asg": {
			"aws_autoscaling_group.this", "module.policy[0].aws_autoscaling_policy.this[0]",
			`aws_autoscaling_schedule.floor["raise"]`, `aws_autoscaling_schedule.floor["lower"]`,
		},
	} {
		t.Run(stack, func(t *testing.T) {
			t.Parallel()
			changes := summary(newAccount(t).planOverRelease(stack, `environment = { HOLDFAST_QUEUE = "`+stack+`-jobs" }`, "-replace="+want[0]))
			maps.DeleteFunc(changes, func(_, action string) bool { return action != "delete and create" })
			assert.ElementsMatch(t, want, slices.Collect(maps.Keys(changes)))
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
