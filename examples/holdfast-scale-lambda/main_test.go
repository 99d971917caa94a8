package main

import (
	"testing"
	"testing/synctest"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/scalingemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/scaling"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTheFunctionScalesByItsVariables(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := emulator.New()
		defer cloud.Close()
		queues, groups := sqsemu.New(cloud), asgemu.New(cloud, asgemu.Config{})
		for _, name := range []string{"mail", "video"} {
			queue := queues.Create(name, sqsemu.QueueConfig{})
			for range 12 {
				queue.Send("job")
			}
		}
		scalingemu.New(cloud, scalingemu.Options{}).AddGroup(groups, groups.Create("workers", asgemu.GroupConfig{}))

		var logs testenv.Logs
		scaler, err := newScaler(t.Context(), cloud.Config(), nil, []string{
			"HOLDFAST_QUEUE=mail,job=12s video", `HOLDFAST_ASG="workers"`, "HOLDFAST_WAIT= 1min", "HOLDFAST_JOB='60s'",
			"HOLDFAST_ECS=", "HOLDFAST_MAX=", "HOLDFAST_CONCURENCY=8", "PATH=/bin",
		}, logs.Logger())
		require.NoError(t, err)
		d, err := scaler.Step(t.Context())
		require.NoError(t, err)
		assert.Equal(t, scaling.Decision{Visible: 24, Wanted: 12/6 + 12/2, Desired: 8}, d)
		assert.Contains(t, logs.String(), "variable=HOLDFAST_CONCURENCY nearest=HOLDFAST_CONCURRENCY")
		assert.NotContains(t, logs.String(), "PATH")
	})
}

func TestABadSettingNamesItsVariable(t *testing.T) {
	for spoiled, want := range map[string]string{
		"HOLDFAST_ECS=a/b":               "HOLDFAST_ECS and HOLDFAST_ASG are both set",
		"HOLDFAST_WAIT=120":              `HOLDFAST_WAIT is "120": want a time with its unit`,
		"HOLDFAST_SCALE_IN_DELAY=2h":     "HOLDFAST_SCALE_IN_DELAY is 2h0m0s",
		"HOLDFAST_QUEUE=mail,priority=1": `option "priority": a queue's options are wait, job and groups`,
	} {
		environ := []string{"HOLDFAST_QUEUE=jobs", "HOLDFAST_ASG=workers", "HOLDFAST_WAIT=2m", "HOLDFAST_JOB=4s", spoiled}
		_, err := newScaler(t.Context(), aws.Config{Region: "us-east-1"}, nil, environ, new(testenv.Logs).Logger())
		assert.ErrorContains(t, err, want)
	}
}
