//go:build compat

package compat_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/release"
)

// One job is passed back and forth, as in a deployment that is rolled back twice.
func TestEachReleaseResumesTheOthersCopies(t *testing.T) {
	source, bin := release.Source(t), t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(source, "relay"), os.DirFS("testdata/relay")))
	run(t, source, "go", "build", "-buildvcs=false", "-o", filepath.Join(bin, "released"), "./relay")
	run(t, ".", "go", "build", "-buildvcs=false", "-o", filepath.Join(bin, "current"), "./testdata/relay")

	cloud := emulator.New()
	defer cloud.Close()
	service := sqsemu.New(cloud)
	require.NoError(t, cloud.Listen())
	queue := service.Create("jobs", sqsemu.QueueConfig{MaxReceives: 3, DeadLetters: service.Create("dead", sqsemu.QueueConfig{})})
	_, err := sqs.NewFromConfig(cloud.Config()).SendMessage(t.Context(), &sqs.SendMessageInput{
		QueueUrl: &queue.URL, MessageBody: new("film"),
		MessageAttributes: map[string]types.MessageAttributeValue{"tenant": {DataType: new("String"), StringValue: new("Zürich")}},
	})
	require.NoError(t, err)

	legs := []struct{ program, end string }{
		{"released", "stop"}, {"current", "stop"}, {"released", "stop"},
		{"current", "fail"}, // its copy has fields that the release does not know
		{"released", "stop"}, {"current", "finish"},
	}
	const step = "\xff\"step\"\n" // a checkpoint is any bytes
	for i, leg := range legs {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		var log strings.Builder
		cmd := exec.CommandContext(ctx, filepath.Join(bin, leg.program), leg.end, step)
		cmd.Env, cmd.Stderr = append(os.Environ(), "AWS_ENDPOINT_URL="+cloud.URL()), &log
		got, err := cmd.Output()
		cancel()
		require.NoError(t, err, "leg %d, %v:\n%s", i, leg, &log)
		require.Equal(t, "film Zürich "+strings.Repeat(step, i), string(got), "leg %d, %v:\n%s", i, leg, &log)
	}
	assert.Equal(t, sqsemu.Depth{Deleted: len(legs)}, queue.Depth(), "each leg but the last left one copy")
}
