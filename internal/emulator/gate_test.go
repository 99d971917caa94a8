package emulator_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const sendMessage = "sqs:SendMessage"

var errUnavailable = emulator.Errorf(http.StatusServiceUnavailable, "ServiceUnavailable", "try later")

// account is a cloud with one queue. Each message in that shows a call that took effect.
type account struct {
	*emulator.Cloud
	queue *sqsemu.Queue
}

func onVirtualTime(t *testing.T, test func(*testing.T, account)) {
	synctest.Test(t, func(t *testing.T) {
		cloud := emulator.New()
		defer cloud.Close()
		test(t, account{cloud, sqsemu.New(cloud).Create("jobs", sqsemu.QueueConfig{})})
	})
}

// send makes one attempt.
func (a account) send(ctx context.Context, cfg aws.Config) error {
	cfg.RetryMaxAttempts = 1
	_, err := sqs.NewFromConfig(cfg).SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &a.queue.URL, MessageBody: new("job")})
	return err
}

func (a account) effects() int { return a.queue.Depth().Visible }

func TestEachFaultStrikesBeforeOrAfterTheEffect(t *testing.T) {
	const patience = time.Minute
	for name, tc := range map[string]struct {
		fault   emulator.Fault
		took    time.Duration
		err     error
		effects int
	}{
		"none":                     {effects: 1},
		"a delay":                  {fault: emulator.Fault{Delay: time.Second}, took: time.Second, effects: 1},
		"a late reply":             {fault: emulator.Fault{ReplyDelay: time.Second}, took: time.Second, effects: 1},
		"a call that hangs":        {fault: emulator.Fault{Delay: emulator.Forever}, took: patience, err: context.DeadlineExceeded},
		"a reply that never comes": {fault: emulator.Fault{ReplyDelay: emulator.Forever}, took: patience, err: context.DeadlineExceeded, effects: 1},
		"a lost request":           {fault: emulator.Fault{Err: emulator.ErrConnectionLost}, err: emulator.ErrConnectionLost},
		"a lost reply":             {fault: emulator.Fault{LoseReply: true}, err: emulator.ErrConnectionLost, effects: 1},
	} {
		t.Run(name, func(t *testing.T) {
			onVirtualTime(t, func(t *testing.T, a account) {
				a.Fail(tc.fault)
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				start := time.Now()

				assert.ErrorIs(t, a.send(ctx, a.Config()), tc.err)
				assert.Equal(t, tc.took, time.Since(start))
				assert.Equal(t, tc.effects, a.effects())
				assert.Equal(t, map[string]int{sendMessage: 1}, a.Calls())
			})
		})
	}
}

func TestAnInjectedErrorReachesTheSDKWithItsCodeAndBlame(t *testing.T) {
	throttled := emulator.Errorf(http.StatusForbidden, "ThrottlingException", "slow down")
	onVirtualTime(t, func(t *testing.T, a account) {
		for injected, blame := range map[*emulator.Error]smithy.ErrorFault{throttled: smithy.FaultClient, errUnavailable: smithy.FaultServer} {
			remove := a.Fail(emulator.Fault{Err: injected})
			got, ok := errors.AsType[smithy.APIError](a.send(t.Context(), a.Config()))
			remove()

			require.True(t, ok)
			assert.Equal(t, injected.Code, got.ErrorCode())
			assert.Equal(t, injected.Message, got.ErrorMessage())
			assert.Equal(t, blame, got.ErrorFault(), injected.Code)
		}
		assert.Zero(t, a.effects())
	})
}

func TestFaultsAddUpAndSpareOtherActions(t *testing.T) {
	onVirtualTime(t, func(t *testing.T, a account) {
		a.Deny("sqs:ReceiveMessage")
		a.Fail(emulator.Fault{Delay: time.Second}, sendMessage)
		remove := a.Fail(emulator.Fault{Delay: time.Minute, Err: errUnavailable})
		start := time.Now()

		assert.Equal(t, errUnavailable.Code, awserr.Code(a.send(t.Context(), a.Config())))
		assert.Equal(t, time.Minute+time.Second, time.Since(start))

		remove()
		assert.NoError(t, a.send(t.Context(), a.Config()))
		assert.Equal(t, time.Minute+2*time.Second, time.Since(start))
	})
}

func TestTheSDKRetriesALostReplyAndSoRepeatsTheEffect(t *testing.T) {
	for name, listen := range map[string]bool{"in-process": false, "over loopback": true} {
		t.Run(name, func(t *testing.T) {
			cloud := emulator.New()
			defer cloud.Close()
			service := sqsemu.New(cloud)
			if listen {
				require.NoError(t, cloud.Listen())
			}
			queue := service.Create("jobs", sqsemu.QueueConfig{})
			cloud.Inject(func(emulator.Call) emulator.Fault { return emulator.Fault{LoseReply: cloud.Calls()[sendMessage] == 1} })

			_, err := sqs.NewFromConfig(cloud.Config()).SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: &queue.URL, MessageBody: new("job")})
			assert.NoError(t, err)
			assert.Equal(t, 2, queue.Depth().Visible)
		})
	}
}

func TestWhatIsNotEmulatedIsAnError(t *testing.T) {
	onVirtualTime(t, func(t *testing.T, a account) {
		_, err := sqs.NewFromConfig(a.Config()).ListQueues(t.Context(), &sqs.ListQueuesInput{})
		assert.Equal(t, "UnknownOperationException", awserr.Code(err))
		_, err = ecs.NewFromConfig(a.Config()).ListClusters(t.Context(), &ecs.ListClustersInput{})
		assert.ErrorContains(t, err, "StatusCode: 501")
	})
}

func TestABucketAllowsItsBurstAndThenItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket := emulator.Bucket{Burst: 10, PerSecond: 2}
		drain := func() (n int) {
			for n < 100 && bucket.Take() {
				n++
			}
			return n
		}
		assert.Equal(t, 10, drain())
		time.Sleep(3 * time.Second)
		assert.Equal(t, 6, drain())
		time.Sleep(time.Hour)
		assert.Equal(t, 10, drain())
	})
}
