package worker_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

func TestEveryFormOfURLGivesItsRegion(t *testing.T) {
	for _, host := range []string{"sqs.eusc-de-east-1.amazonaws.eu", "queue.amazonaws.com", "sqs.us-iso-east-1.c2s.ic.gov"} {
		_, err := worker.New(sqs.New(sqs.Options{}), func(context.Context, *worker.Message) error { return nil },
			worker.Config{Queue: "https://" + host + "/111122223333/jobs"})
		assert.NoError(t, err, host)
	}
}

func TestAHostThatWillNotBeCalledIsNamedInTheLogAndInRunsError(t *testing.T) {
	for url, setting := range map[string]string{
		"http://localhost:9324/000000000000/gone":                    "AWS_ENDPOINT_URL_SQS",
		"https://sqs-fips.us-east-1.amazonaws.com/111122223333/gone": "AWS_USE_FIPS_ENDPOINT",
	} {
		scenario(t, sqsemu.QueueConfig{}, func(w *world) {
			// The client has AWS's default endpoint, but its requests go to the emulator, in this process.
			emulated := w.cloud.Config()
			w.client = sqs.New(sqs.Options{Region: emulated.Region, Credentials: emulated.Credentials,
				HTTPClient: httpClient(func(r *http.Request) (*http.Response, error) { return emulated.HTTPClient.Do(r) })})
			r := w.start(worker.Config{Queue: url}, nil)

			assert.ErrorContains(w, r.wait(), setting)
			assert.Contains(w, r.logs.String(), setting)
		})
	}
}

func TestAWrongKeyFailsRunAtOnceAndASkewedClockDoesNot(t *testing.T) {
	for _, tc := range []struct {
		code, message string
		fatal         bool
	}{
		{"SignatureDoesNotMatch", "The request signature we calculated does not match the signature you provided.", true},
		{"InvalidSignatureException", "The request signature we calculated does not match the signature you provided.", true},
		{"IncompleteSignature", "The request signature does not conform to AWS standards.", true},
		{"SignatureDoesNotMatch", "Signature expired: 20260101T000000Z is now earlier than 20260101T001000Z", false},
	} {
		for _, queue := range []string{"jobs", ""} {
			scenario(t, sqsemu.QueueConfig{}, func(w *world) {
				end := w.cloud.Fail(emulator.Fault{Err: emulator.Errorf(403, tc.code, "%s", tc.message)})
				w.send(1, "1s")
				r := w.start(worker.Config{Queue: queue}, nil)
				w.pass(15 * time.Second)
				end()
				w.pass(time.Minute)

				_, err := r.stop()
				assert.Equal(w, tc.fatal, err != nil, "%s: %v", tc.message, err)
				assert.Equal(w, tc.fatal, len(w.jobRuns()) == 0)
			})
		}
	}
}

func TestAChangeOfTheRedrivePolicyIsNoticed(t *testing.T) {
	for _, busy := range []bool{true, false} {
		scenario(t, sqsemu.QueueConfig{MaxReceives: 5}, func(w *world) {
			w.bypassSDK()
			g := refusingGuard()
			r := w.start(worker.Config{Protector: g}, nil)
			if !busy {
				w.pass(time.Hour)
			}
			w.queue.SetRedrive(1, nil)
			id := w.send(1, "1s")
			w.pass(10 * time.Minute)

			_, _ = r.stop()

			assert.Equal(w, sqsemu.Deleted, w.queue.Fate(id).State, "a last receive runs in spite of a refusal")
		})
	}
}

// silent answers nil where it has nothing to say, as a hand-written fake may.
type silent struct{ worker.Client }

func (silent) GetQueueAttributes(context.Context, *sqs.GetQueueAttributesInput, ...func(*sqs.Options)) (*sqs.GetQueueAttributesOutput, error) {
	return nil, nil
}

func (c silent) ReceiveMessage(ctx context.Context, in *sqs.ReceiveMessageInput, _ ...func(*sqs.Options)) (*sqs.ReceiveMessageOutput, error) {
	out, err := c.Client.ReceiveMessage(ctx, in)
	if err != nil || len(out.Messages) == 0 {
		return nil, err
	}
	return out, nil
}

func (c silent) DeleteMessageBatch(ctx context.Context, in *sqs.DeleteMessageBatchInput, _ ...func(*sqs.Options)) (*sqs.DeleteMessageBatchOutput, error) {
	_, err := c.Client.DeleteMessageBatch(ctx, in)
	return nil, err
}

func (c silent) ChangeMessageVisibilityBatch(ctx context.Context, in *sqs.ChangeMessageVisibilityBatchInput, _ ...func(*sqs.Options)) (*sqs.ChangeMessageVisibilityBatchOutput, error) {
	_, err := c.Client.ChangeMessageVisibilityBatch(ctx, in)
	return nil, err
}

func TestANilReplyFromAUsersClientIsAnEmptyOne(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		consumer, err := worker.New(silent{w.client}, w.job, worker.Config{Queue: "jobs", Concurrency: 2})
		require.NoError(w, err)
		ctx, cancel := context.WithTimeout(w.Context(), 5*time.Minute)
		defer cancel()
		w.send(1, "2m")

		assert.NotPanics(w, func() { assert.NoError(w, consumer.Run(ctx)) })

		assert.Equal(w, []jobRun{{body: "2m", end: 2 * time.Minute}}, w.jobRuns())
		assert.Equal(w, 1, w.queue.Depth().Deleted)
	})
}
