//go:build interop

package interop_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

// never is a delay for the metadata mock, which fires any notice left unset at once.
const never = "3600"

func (q probedQueue) depth() string {
	return q.attribute("ApproximateNumberOfMessages") + " visible, " + q.attribute("ApproximateNumberOfMessagesNotVisible") + " in flight"
}

func TestWorkersOnMotoRenewRetryAndKeepFIFOOrder(t *testing.T) {
	client := sqs.NewFromConfig(moto(t))
	q := (&probe{client, t, "jobs"}).queue(".fifo", nil, "a1 is slow", "a2 fails once", "a3")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()

	var mu sync.Mutex
	var runs []string
	handle := func(_ context.Context, m *worker.Message) error {
		mu.Lock()
		runs = append(runs, fmt.Sprint(m.Body[:2], "#", m.ReceiveCount))
		mu.Unlock()
		switch {
		case m.Body == "a1 is slow":
			time.Sleep(7 * time.Second) // more than two leases
		case m.Body == "a2 fails once" && m.ReceiveCount == 1:
			return worker.RetryAfter(time.Second, errors.New("not yet"))
		case m.Body == "a3":
			cancel()
		}
		return nil
	}
	var rivals sync.WaitGroup
	for _, name := range []string{"jobs.fifo", q.attribute("QueueArn"), *q.url} {
		w, err := worker.New(client, handle, worker.Config{Queue: name, MinLease: 3 * time.Second})
		require.NoError(t, err)
		rivals.Go(func() { assert.NoError(t, w.Run(ctx)) })
	}
	rivals.Wait()

	assert.Equal(t, []string{"a1#1", "a2#1", "a2#2", "a3#1"}, runs)
	assert.Equal(t, "0 visible, 0 in flight", q.depth())
}

// motoInstance makes a group of one, and returns the mock's flags for being that instance.
func motoInstance(t *testing.T, api *autoscaling.Client) (mockFlags []string, protected func() bool) {
	_, err := api.CreateLaunchConfiguration(t.Context(), &autoscaling.CreateLaunchConfigurationInput{
		LaunchConfigurationName: aws.String("workers"), ImageId: aws.String("ami-12c6146b"), InstanceType: aws.String("t3.micro"),
	})
	require.NoError(t, err)
	_, err = api.CreateAutoScalingGroup(t.Context(), &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: aws.String("workers"), LaunchConfigurationName: aws.String("workers"),
		MinSize: aws.Int32(1), MaxSize: aws.Int32(1), AvailabilityZones: []string{"us-east-1a"},
	})
	require.NoError(t, err)
	describe := func() (id string, protected bool) {
		out, err := api.DescribeAutoScalingInstances(t.Context(), &autoscaling.DescribeAutoScalingInstancesInput{})
		require.NoError(t, err)
		return *out.AutoScalingInstances[0].InstanceId, *out.AutoScalingInstances[0].ProtectedFromScaleIn
	}
	id, _ := describe()
	file := filepath.Join(t.TempDir(), "mock.json")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, `{"metadata":{"values":{"instance-id":%q}}}`, id), 0o600))
	return []string{"-c", file}, func() bool { _, protected := describe(); return protected }
}

func TestTheCommonCaseProtectsItsInstanceAndDrainsOnTheMocksSignals(t *testing.T) {
	for signal, tc := range map[string]struct {
		flags       []string
		hasDeadline bool
	}{
		"termination": {flags: []string{"--asg-termination-delay-sec", "6", "--mock-delay-sec", never}},
		"Spot":        {flags: []string{"--asg-termination-delay-sec", never, "--mock-delay-sec", "6"}, hasDeadline: true},
	} {
		t.Run(signal, func(t *testing.T) {
			awsCfg := moto(t)
			client := sqs.NewFromConfig(awsCfg)
			q := (&probe{client, t, "jobs"}).queue("", nil, "first", "second")
			flags, protected := motoInstance(t, autoscaling.NewFromConfig(awsCfg))
			metadataMock(t, append(flags, tc.flags...)...) // with a rebalance recommendation from the start
			awsCfg = loadConfig(t, *awsCfg.BaseEndpoint)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()

			guard, err := protect.Detect(ctx, awsCfg, protect.Config{})
			require.NoError(t, err)
			defer guard.Close()
			require.Equal(t, protect.KindASG, guard.Status().Kind)
			w, err := worker.New(client, func(ctx context.Context, _ *worker.Message) error {
				assert.True(t, protected())
				<-worker.Stopping(ctx)
				_, hasDeadline := worker.StopDeadline(ctx)
				assert.Equal(t, tc.hasDeadline, hasDeadline)
				return nil
			}, worker.Config{Queue: "jobs", Protector: guard})
			require.NoError(t, err)

			require.NoError(t, lifecycle.Run(ctx, awsCfg, lifecycle.Config{PollInterval: 200 * time.Millisecond}, w))

			require.NoError(t, ctx.Err(), "the signal should have ended Run")
			assert.Equal(t, "1 visible, 0 in flight", q.depth())
			assert.NoError(t, guard.Close())
			assert.False(t, protected())
		})
	}
}
