package sqsemu_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// What the emulator shares with moto is in internal/testground/interop. These tests hold it to the rest of what AWS documents.
func TestMain(m *testing.M) { testenv.Main(m) }

// rig is a queue and the real SDK's client, which makes one attempt at each call.
type rig struct {
	*sqsemu.Queue
	t       *testing.T
	cloud   *emulator.Cloud
	service *sqsemu.Service
	sdk     *sqs.Client
}

// withQueue runs test on virtual time.
func withQueue(t *testing.T, name string, cfg sqsemu.QueueConfig, test func(*testing.T, rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{t: t, cloud: emulator.New()}
		defer r.cloud.Close()
		r.service = sqsemu.New(r.cloud)
		r.sdk = sqs.NewFromConfig(r.cloud.Config(), func(o *sqs.Options) { o.RetryMaxAttempts = 1 })
		test(t, r.create(name, cfg))
	})
}

// create returns a rig for another queue in the same account.
func (r rig) create(name string, cfg sqsemu.QueueConfig) rig {
	r.Queue = r.service.Create(name, cfg)
	return r
}

// sendGrouped puts each message in the group of its first letter.
func (r rig) sendGrouped(bodies string) {
	for body := range strings.FieldsSeq(bodies) {
		r.SendMessage(sqsemu.Message{Body: body, GroupID: body[:1]})
	}
}

type reply []types.Message

func (messages reply) bodies() string {
	var all []string
	for _, m := range messages {
		all = append(all, *m.Body)
	}
	return strings.Join(all, " ")
}

func (r rig) receive(in sqs.ReceiveMessageInput) reply {
	r.t.Helper()
	in.QueueUrl = &r.URL
	out, err := r.sdk.ReceiveMessage(r.t.Context(), &in)
	require.NoError(r.t, err)
	return out.Messages
}

// take is a short poll for up to n messages, with all their system attributes.
func (r rig) take(n int32) reply {
	r.t.Helper()
	return r.receive(sqs.ReceiveMessageInput{MaxNumberOfMessages: n, MessageSystemAttributeNames: []types.MessageSystemAttributeName{"All"}})
}

func (r rig) change(m types.Message, seconds int32) error {
	_, err := r.sdk.ChangeMessageVisibility(r.t.Context(), &sqs.ChangeMessageVisibilityInput{QueueUrl: &r.URL, ReceiptHandle: m.ReceiptHandle, VisibilityTimeout: seconds})
	return err
}

func (r rig) delete(m types.Message) error {
	_, err := r.sdk.DeleteMessage(r.t.Context(), &sqs.DeleteMessageInput{QueueUrl: &r.URL, ReceiptHandle: m.ReceiptHandle})
	return err
}

// pass lets time go by, and the timers that end with it fire.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
