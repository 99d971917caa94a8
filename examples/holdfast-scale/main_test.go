package main

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/scalingemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/scaling"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const sized = " -queue jobs -asg workers -wait 120s -job 4s "

type result struct {
	code           int
	stdout, stderr string
}

// execute runs a command line against cloud. With a nil cloud, there is no AWS to load.
func execute(ctx context.Context, cloud *emulator.Cloud, line string) result {
	var stdout, stderr strings.Builder
	code := app{&stdout, &stderr, func(context.Context) (aws.Config, error) {
		if cloud == nil {
			return aws.Config{}, errors.New("no AWS")
		}
		return cloud.Config(), nil
	}}.main(ctx, strings.Fields(line))
	return result{code, stdout.String(), stderr.String()}
}

// inAccount runs test with a message in each of queues jobs and mail, and a sound group workers at zero.
func inAccount(t *testing.T, test func(*testing.T, *emulator.Cloud, *asgemu.Group)) {
	synctest.Test(t, func(t *testing.T) {
		cloud := emulator.New()
		defer cloud.Close()
		queues := sqsemu.New(cloud)
		redrive := sqsemu.QueueConfig{MaxReceives: 5, DeadLetters: queues.Create("dead", sqsemu.QueueConfig{})}
		queues.Create("jobs", redrive).Send("job")
		queues.Create("mail", redrive).Send("job")
		groups := asgemu.New(cloud, asgemu.Config{})
		group := groups.Create("workers", asgemu.GroupConfig{
			EnabledMetrics: []string{"GroupInServiceInstances"}, HealthCheckGrace: time.Hour, Hooks: []asgemu.Hook{{Name: "holdfast"}},
		})
		scalingemu.New(cloud, scalingemu.Options{}).AddGroup(groups, group)
		test(t, cloud, group)
	})
}

func TestPolicyPrintsItsJSONWithoutAWS(t *testing.T) {
	for line, target := range map[string]float64{
		"policy -queue jobs -ecs CLUSTER/SERVICE -wait 120s -job 4s":                31,
		"policy -queue jobs -asg NAME -wait 60s -job 3s":                            21,
		"Policy --queue=jobs --asg=NAME -wait 2M -job 4s -concurrency 8 -json":      248,
		`policy -queue "jobs" -asg 'NAME' -wait 1d -job 5min -concurrency "2"`:      578,
		"policy -queue mail,JOB=3s,wait=60s -queue jobs -asg NAME -wait 1h -job 1h": 21,
	} {
		r := execute(t.Context(), nil, line)
		require.Equal(t, result{stdout: r.stdout}, r)
		var config struct {
			TargetValue      float64
			ScaleOutCooldown *int
		}
		require.NoError(t, json.Unmarshal([]byte(r.stdout), &config))
		assert.InDelta(t, target, config.TargetValue, 0)
		assert.Equal(t, strings.Contains(line, "-ecs"), config.ScaleOutCooldown != nil, "only ECS has cooldowns")
	}
}

func TestBadInputNamesTheFlag(t *testing.T) {
	const twoRegions = "-asg= -queue arn:aws:sqs:eu-west-1:123456789012:jobs -ecs arn:aws:ecs:us-east-1:123456789012:service/a/b"
	inAccount(t, func(t *testing.T, cloud *emulator.Cloud, _ *asgemu.Group) {
		for line, want := range map[string]string{
			"":                                         "a subcommand is required",
			"scale":                                    `"scale" is not a subcommand`,
			"policy":                                   "-queue is empty",
			"policy -queue jobs":                       "-ecs or -asg is required",
			"policy -queue jobs -asg a -job 4s":        "-wait must be more than zero",
			"policy" + sized + "-ecs a/b":              "-ecs and -asg are both set",
			"policy" + sized + "-wait 0s":              `-wait is "0s": want a time above zero`,
			"policy" + sized + "-job -4s":              `-job is "-4s": want a time above zero`,
			"policy" + sized + "-wait 120":             `-wait is "120": want a time with its unit`,
			"policy" + sized + "-concurrency 0":        `-concurrency is "0": want a whole number, 1 or more`,
			"policy" + sized + "-queue a;b":            `-queue "a;b" is not a queue name`,
			"policy" + sized + "-asg a:b":              `-asg "a:b" is not a group`,
			"policy" + sized + "-asg= -ecs worker":     `-ecs "worker" is not a service`,
			"policy" + sized + twoRegions:              "-queue is in eu-west-1 and the fleet in us-east-1",
			"policy" + sized + "-queue b,c,d,e":        "use the direct scaler",
			"policy" + sized + "-queue b -job 1m":      "-queue NAME,job=VALUE",
			"policy" + sized + "-queue jobs,job=1m":    `-queue "jobs" is given twice`,
			"policy" + sized + "-queue b,job=60":       `option "job": want a time with its unit`,
			"policy" + sized + "-queue b,groups=2":     `"b" is not a FIFO queue`,
			"policy" + sized + "-queue b,wait=15d":     "-wait is 360h0m0s",
			"policy -asg a -wait 1m -queue a,job=1s,b": `a job of "b" takes`,
			"policy" + sized + "-groups 2":             "-groups is set",
			"policy" + sized + "-apply false":          `unexpected argument "false"`,
			"policy" + sized + "-aply":                 "not defined: -aply; the nearest is -apply; see holdfast-scale policy -h",
			"run" + sized + "-min 5 -max 2":            "-min is 5, above the maximum of 2",
			"run" + sized + "-max 0":                   `-max is "0": want a whole number, 1 or more`,
			"run" + sized + "-scale-in-delay 2h":       "-scale-in-delay is 2h0m0s",
			"run" + sized + "-interval 10ms":           "-interval is 10ms",
			"check" + sized + "-longest-job 13h":       "-longest-job is 13h0m0s",
			"check" + sized + "-shutdown-grace 100h":   "-shutdown-grace is 100h0m0s",
		} {
			r := execute(t.Context(), cloud, line)
			assert.Equal(t, result{code: flags.ExitUsage, stderr: r.stderr}, r, line)
			assert.Contains(t, r.stderr, want)
		}
		assert.Empty(t, cloud.Calls())
	})
}

func TestHelpGoesToStandardOutput(t *testing.T) {
	for line, want := range map[string]string{
		"-h": "Exit codes", "policy -h": "-apply", "run --help": "-once", "check -h": "-strict", "--version": "holdfast-scale (devel)",
	} {
		r := execute(t.Context(), nil, line)
		assert.Equal(t, result{stdout: r.stdout}, r)
		assert.Contains(t, r.stdout, want)
	}
}

func TestRunScalesUntilItIsInterrupted(t *testing.T) {
	inAccount(t, func(t *testing.T, cloud *emulator.Cloud, group *asgemu.Group) {
		ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
		defer interrupt()
		r := execute(ctx, cloud, "run"+sized+"-json")
		assert.Equal(t, flags.ExitOK, r.code)
		assert.Contains(t, r.stderr, `"from":0,"to":1`)
		assert.Equal(t, 1, group.Desired())

		assert.JSONEq(t, `{"visible":1,"in_flight":0,"wanted":3,"previous":1,"desired":3}`, execute(t.Context(), cloud, "run"+sized+"-once -json -min 3").stdout)
		assert.Equal(t, "1 visible, 0 in flight: desired count 1, was 3\n", execute(t.Context(), cloud, "run"+sized+"-once").stdout)
	})
}

func TestEveryQueueCountsOnce(t *testing.T) {
	inAccount(t, func(t *testing.T, cloud *emulator.Cloud, _ *asgemu.Group) {
		for _, queues := range []string{"-queue mail", "-queue mail,jobs", "-queue mail -queue arn:aws:sqs:us-east-1:123456789012:mail"} {
			assert.Contains(t, execute(t.Context(), cloud, "run"+sized+"-once "+queues).stdout, "2 visible, 0 in flight: desired count 1,", queues)
		}
	})
}

func TestTheLastValueOfARepeatedFlagCounts(t *testing.T) {
	r := execute(t.Context(), nil, "policy"+sized+"-asg others")
	assert.Equal(t, result{stdout: r.stdout}, r)
	assert.Contains(t, r.stdout, `"others"`)
}

func TestExitCodesTellTheOutcomesApart(t *testing.T) {
	inAccount(t, func(t *testing.T, cloud *emulator.Cloud, _ *asgemu.Group) {
		expect := func(line string, code int, says string) result {
			t.Helper()
			r := execute(t.Context(), cloud, line)
			assert.Equal(t, code, r.code, line)
			assert.Contains(t, r.stdout+r.stderr, says)
			return r
		}
		expect("check -queue jobs -asg workers", exitFindings, "error [no-policy]")
		expect("check"+sized+"-direct -strict", exitFindings, "warning [no-scaler]")
		expect("policy"+sized+"-queue mial -apply", flags.ExitFailed, `queue "mial" does not exist`)
		expect("policy"+sized+"-apply", flags.ExitOK, "The policy is in place")
		expect("check"+sized+"-shutdown-grace 0s", flags.ExitOK, "No findings.")
		expect("check"+sized+"-json", flags.ExitOK, `{"findings":[]}`)
		expect("check"+sized+"-retry-for 4d", flags.ExitOK, "warning [retention]")
		expect("check"+sized+"-retry-for off", flags.ExitOK, "No findings.")
		expect("run"+sized, flags.ExitFailed, "dynamic scaling policy")
		expect("check"+sized+"-termination-hook drain", flags.ExitOK, "warning [termination-hook]")
		expect("check"+sized+"-termination-hook drain -strict", exitFindings, "did not pass")

		cloud.Deny("autoscaling:DescribeLifecycleHooks", "autoscaling:PutScalingPolicy")
		assert.Empty(t, expect("policy"+sized+"-apply", flags.ExitFailed, "allow autoscaling:PutScalingPolicy").stdout)
		var report scaling.Report
		require.NoError(t, json.Unmarshal([]byte(expect("check"+sized+"-json", exitUnchecked, "could not run").stdout), &report))
		assert.Equal(t, scaling.KindDenied, report.Findings[0].Kind)
	})
}
