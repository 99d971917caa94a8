package fromlambda_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/adapt/fromlambda"
	"github.com/holdfast/holdfast/worker/workertest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestFunctionGetsWhatLambdaWouldGiveIt(t *testing.T) {
	const queueARN, functionARN = "arn:aws:sqs:eu-west-1:123456789012:jobs", "arn:aws:lambda:eu-west-1:123456789012:function:f"
	var q workertest.Queue
	body := strings.Repeat("x", 1<<20)
	id := q.SendMessage(workertest.Message{Body: body, TraceHeader: "Root=1-a-b", Attributes: map[string]types.MessageAttributeValue{
		"note": {DataType: aws.String("String"), StringValue: aws.String("a\n$b")},
		"blob": {DataType: aws.String("Binary.png"), BinaryValue: []byte{0, 255}},
	}})
	var calls []context.Context
	var event events.SQSEvent
	h := fromlambda.Handler(func(ctx context.Context, e events.SQSEvent) error {
		if calls, event = append(calls, ctx), e; len(calls) == 1 {
			return errors.New("busy")
		}
		return nil
	}, fromlambda.Config{EventSourceARN: queueARN + "\n", FunctionARN: functionARN})
	require.NoError(t, q.Run(t.Context(), h, worker.Config{JobTimeout: 15 * time.Minute}))
	assert.Equal(t, workertest.Deleted, q.Fate(id).State)

	require.Len(t, event.Records, 1)
	r := event.Records[0]
	assert.Equal(t, []string{id, "aws:sqs", queueARN, "eu-west-1", "2"},
		[]string{r.MessageId, r.EventSource, r.EventSourceARN, r.AWSRegion, r.Attributes["ApproximateReceiveCount"]})
	assert.Len(t, r.Body, len(body))
	assert.Len(t, r.Md5OfBody, 32)
	assert.NotEmpty(t, r.ReceiptHandle)
	assert.Equal(t, "a\n$b", *r.MessageAttributes["note"].StringValue)
	assert.Equal(t, []byte{0, 255}, r.MessageAttributes["blob"].BinaryValue)
	assert.Equal(t, "Binary.png", r.MessageAttributes["blob"].DataType)

	first, _ := lambdacontext.FromContext(calls[0])
	second, _ := lambdacontext.FromContext(calls[1])
	assert.Equal(t, functionARN, second.InvokedFunctionArn)
	assert.Regexp(t, `^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`, second.AwsRequestID)
	assert.NotEqual(t, first.AwsRequestID, second.AwsRequestID)
	assert.Equal(t, "Root=1-a-b", calls[1].Value("x-amzn-trace-id"))
	deadline, _ := calls[1].Deadline()
	assert.WithinDuration(t, time.Now().Add(15*time.Minute), deadline, time.Minute)
}

func respond[R any](response R, err error) error {
	h := fromlambda.BatchHandler(func(context.Context, events.SQSEvent) (R, error) { return response, err }, fromlambda.Config{})
	return h(context.Background(), &worker.Message{ID: "id"})
}

func TestResponseIsReadAsLambdaReadsIt(t *testing.T) {
	failed := func(id string) events.SQSEventResponse {
		return events.SQSEventResponse{BatchItemFailures: []events.SQSBatchItemFailure{{ItemIdentifier: id}}}
	}
	assert.NoError(t, respond(events.SQSEventResponse{}, nil))
	assert.NoError(t, respond((*events.SQSEventResponse)(nil), nil))
	assert.NoError(t, respond(map[string][]string{"batchItemFailures": {}}, nil))

	assert.ErrorContains(t, respond(failed("id"), nil), "batch item failure")
	assert.ErrorContains(t, respond(new(failed("")), nil), "batch item failure")
	assert.ErrorContains(t, respond(failed("another id"), nil), "batch item failure")
	assert.ErrorContains(t, respond(map[string][]map[string]string{"batchItemFailures": {{"wrongKey": "id"}}}, nil), "batch item failure")
	assert.ErrorContains(t, respond(`{"batchItemFailures":[{"itemIdentifier":"id"}]}`, nil), "use Handler")
	assert.ErrorContains(t, respond(map[string][]string{"batchItemFailures": {"id"}}, nil), "no report")
	assert.Error(t, respond([]string{"id"}, nil))
	assert.ErrorIs(t, respond(events.SQSEventResponse{}, context.Canceled), context.Canceled)
}

func TestResponseThatIsNoReportIsASuccess(t *testing.T) {
	assert.NoError(t, respond("done", nil))
	assert.NoError(t, respond("", nil))
	assert.NoError(t, respond(7, nil))
	assert.NoError(t, respond(true, nil))
	assert.NoError(t, respond(events.APIGatewayProxyResponse{StatusCode: 200}, nil))
}

func TestFunctionCannotChangeTheWorkersMessage(t *testing.T) {
	message := func() *worker.Message {
		return &worker.Message{
			Raw:        types.Message{Attributes: map[string]string{"SenderId": "a"}},
			Attributes: map[string]types.MessageAttributeValue{"text": {StringValue: aws.String("a")}, "blob": {BinaryValue: []byte{1}}},
		}
	}
	m := message()
	require.NoError(t, fromlambda.Handler(func(_ context.Context, e events.SQSEvent) error {
		r := e.Records[0]
		r.Attributes["SenderId"], *r.MessageAttributes["text"].StringValue, r.MessageAttributes["blob"].BinaryValue[0] = "b", "b", 2
		return nil
	}, fromlambda.Config{})(t.Context(), m))
	assert.Equal(t, message(), m)
}

func TestUnwrappedBodyDoesNotCarryItsEnvelopesChecksum(t *testing.T) {
	var q workertest.Queue
	q.Send(`{"Type":"Notification","MessageId":"1","Timestamp":"t","TopicArn":"arn:aws:sns:us-east-1:123456789012:t","Message":"job"}`)
	var r events.SQSMessage
	require.NoError(t, q.Run(t.Context(), adapt.SNS(fromlambda.Handler(func(_ context.Context, e events.SQSEvent) error {
		r = e.Records[0]
		return nil
	}, fromlambda.Config{})), worker.Config{}))
	assert.Equal(t, "job", r.Body)
	assert.Empty(t, r.Md5OfBody)
}

func TestFunctionGetsTheLargestBody(t *testing.T) {
	var q workertest.Queue
	q.Send(strings.Repeat("ö", 1<<19))
	var size int
	require.NoError(t, q.Run(t.Context(), fromlambda.Handler(func(_ context.Context, e events.SQSEvent) error {
		size = len(e.Records[0].Body)
		return nil
	}, fromlambda.Config{}), worker.Config{}))
	assert.Equal(t, 1<<20, size)
}

func ExampleHandler() {
	// This function was given to lambda.Start.
	handle := func(_ context.Context, e events.SQSEvent) error {
		for _, r := range e.Records {
			fmt.Println(r.EventSource, r.Body)
		}
		return nil
	}

	var q workertest.Queue
	q.Send("resize photo.jpg")
	if err := q.Run(context.Background(), fromlambda.Handler(handle, fromlambda.Config{}), worker.Config{}); err != nil {
		log.Fatal(err)
	}
	// Output: aws:sqs resize photo.jpg
}

func ExampleBatchHandler() {
	handle := func(_ context.Context, e events.SQSEvent) (response events.SQSEventResponse, _ error) {
		for _, r := range e.Records {
			if r.Body == "bad" {
				response.BatchItemFailures = append(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: r.MessageId})
			}
		}
		return response, nil
	}

	var q workertest.Queue
	good, bad := q.Send("good"), q.Send("bad")
	if err := q.Run(context.Background(), fromlambda.BatchHandler(handle, fromlambda.Config{}), worker.Config{}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(q.Fate(good).State, q.Fate(bad).State)
	// Output: deleted dead-lettered
}
