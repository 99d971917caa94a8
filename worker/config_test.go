package worker_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

func nop(context.Context, *worker.Message) error { return nil }

func TestNewNamesTheFieldThatIsOutOfRange(t *testing.T) {
	for want, cfg := range map[string]worker.Config{
		"Config.Queue is empty":                  {Queue: " "},
		`Config.Queue "a b" is not a queue`:      {Queue: "a b"},
		"Config.Concurrency is -1":               {Queue: "q", Concurrency: -1},
		"Config.Concurrency is 100001":           {Queue: "q", Concurrency: 100_001},
		"Config.JobTimeout is 13h":               {Queue: "q", JobTimeout: 13 * time.Hour},
		"Config.JobTimeout is 30ns":              {Queue: "q", JobTimeout: 30},
		"Config.ShutdownGrace is -1s":            {Queue: "q", ShutdownGrace: -time.Second},
		"Config.ShutdownGrace is 30ns: give it":  {Queue: "q", ShutdownGrace: 30},
		"Config.Protector is a nil *worker_test": {Queue: "q", Protector: (*guard)(nil)},
		"Config.MinLease is 1s":                  {Queue: "q", MinLease: time.Second},
		"Config.MinLease is 2.5s: SQS counts":    {Queue: "q", MinLease: 2500 * time.Millisecond},
		"Config.MaxLease is 24h":                 {Queue: "q", MaxLease: 24 * time.Hour},
		"MinLease is 1m0s, which is above Conf":  {Queue: "q", MinLease: time.Minute, MaxLease: 10 * time.Second},
	} {
		_, err := worker.New(&endlessQueue{}, nop, cfg)
		assert.ErrorContains(t, err, want)
	}
}

func TestNewRefusesMissingParts(t *testing.T) {
	cfg := worker.Config{Queue: "jobs"}
	_, err := worker.New(&endlessQueue{}, nil, cfg)
	assert.ErrorContains(t, err, "handler is nil")
	_, err = worker.New(nil, nop, cfg)
	assert.ErrorContains(t, err, "client is nil")
	_, err = worker.New((*sqs.Client)(nil), nop, cfg)
	assert.ErrorContains(t, err, "client is nil")
	_, err = worker.New(sqs.New(sqs.Options{}), nop, cfg)
	assert.ErrorContains(t, err, "set AWS_REGION")
}

func TestALeaseBoundLeftAtZeroGivesWayToTheOther(t *testing.T) {
	for want, cfg := range map[time.Duration]worker.Config{10 * time.Second: {MaxLease: 10 * time.Second}, time.Hour: {MinLease: time.Hour}} {
		scenario(t, sqsemu.QueueConfig{}, func(w *world) {
			id := w.send(1, "1s")
			w.start(cfg, nil)
			assert.Equal(w, want, time.Until(w.queue.Fate(id).VisibleAt))
		})
	}
}

func TestAQueueIsFoundByURLNameOrARN(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		for i, name := range []string{w.queue.URL, w.queue.URL + "/\n", " jobs ", w.queue.ARN, strings.Replace(w.queue.ARN, "arn:aws:sqs", "ARN:AWS:SQS", 1)} {
			w.send(1, "1s")
			assert.NoError(w, w.start(worker.Config{Queue: name}, nil).Drain(w.Context()))
			assert.Equal(w, i+1, w.queue.Depth().Deleted, name)
		}
	})
}

func TestAWrongSetUpFailsRunBeforeAnyReceive(t *testing.T) {
	kms := emulator.Fault{Err: emulator.Errorf(400, "KMS.AccessDeniedException", "no")}
	for want, setUp := range map[string]func(*world) (queue string){
		`queue "Jobs" does not exist: check its letter case`: func(*world) string { return "Jobs" },
		`queue "jobsx" does not exist`:                       func(w *world) string { return w.queue.URL + "x" },
		`queue "jobs" does not exist`:                        func(*world) string { return "arn:aws:sqs:us-east-1:999999999999:jobs" },
		"allow sqs:GetQueueUrl":                              func(w *world) string { w.cloud.Deny("sqs:GetQueueUrl"); return "jobs" },
		"allow sqs:ReceiveMessage":                           func(w *world) string { w.cloud.Deny(); return w.queue.URL },
		"allow kms:Decrypt":                                  func(w *world) string { w.cloud.Fail(kms, receiveCall); return "jobs" },
	} {
		scenario(t, sqsemu.QueueConfig{}, func(w *world) {
			id := w.send(1, "1s")
			assert.ErrorContains(w, w.start(worker.Config{Queue: setUp(w)}, nil).wait(), want)
			assert.Empty(w, w.queue.Fate(id).Receives)
		})
	}
}

func TestAWorkerThatStartsInAnOutageWaitsItOut(t *testing.T) {
	for _, byName := range []bool{true, false} {
		scenario(t, sqsemu.QueueConfig{MaxReceives: 1}, func(w *world) {
			end := w.cloud.Fail(outage)
			w.send(1, "1s")
			r := w.start(worker.Config{Queue: map[bool]string{true: "jobs"}[byName]}, nil)
			w.pass(time.Minute)
			assert.Error(w, r.Health())
			end()

			w.pass(time.Minute)

			assert.Equal(w, 1, w.queue.Depth().Deleted)
			assert.Contains(w, r.logs.String(), "maxReceiveCount is below 3", "the redrive policy is read in the end")
		})
	}
}

func TestAMessageCarriesItsFacts(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		attributes := map[string]types.MessageAttributeValue{"key": {DataType: aws.String("Binary"), BinaryValue: []byte{0, 255}}}
		body := strings.Repeat("é", sqsemu.MaxBody/2)
		id := w.queue.SendMessage(sqsemu.Message{Body: body, GroupID: "tenant", TraceHeader: "Root=1", Attributes: attributes})
		w.pass(time.Minute)
		var got worker.Message
		r := w.start(worker.Config{}, func(_ context.Context, m *worker.Message) error {
			got, *m = *m, worker.Message{} // the worker must not depend on what a handler may change
			return nil
		})

		assert.Equal(w, worker.Message{ID: id, Body: body, GroupID: "tenant", Attributes: attributes, ReceiveCount: 1, SentAt: w.began, Raw: got.Raw}, got)
		assert.Equal(w, "Root=1", got.Raw.Attributes["AWSTraceHeader"])
		require.Len(w, r.seen(worker.EventDeleted), 1)
		assert.Equal(w, worker.Event{Kind: worker.EventStarted, Time: time.Now(), Queue: "jobs", MessageID: id, ReceiveCount: 1, Duration: time.Minute}, r.seen(worker.EventStarted)[0])
	})
}
