package otelworker_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/otelworker"
	"github.com/holdfast/holdfast/worker/workertest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// One producer's span, in both notations.
const (
	traceparent = "00-67891233abcdef012345678912345678-1122334455667788-01"
	xray        = "Root=1-67891233-abcdef012345678912345678;Parent=1122334455667788;Sampled=1"
)

func asTraceparent(c trace.SpanContext) string {
	return fmt.Sprintf("00-%s-%s-%s", c.TraceID(), c.SpanID(), c.TraceFlags())
}

func withAttribute(name, value string) workertest.Message {
	return workertest.Message{Body: "job", Attributes: map[string]types.MessageAttributeValue{name: {DataType: aws.String("String"), StringValue: &value}}}
}

func succeed(context.Context, *worker.Message) error { return nil }

// spanOf runs one message, inside a span that belongs to no job, and returns the job's.
func spanOf(t *testing.T, q *workertest.Queue, m workertest.Message, h worker.Handler, cfg otelworker.Config) sdktrace.ReadOnlySpan {
	t.Helper()
	recorder := tracetest.NewSpanRecorder()
	cfg.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	ctx, _ := cfg.TracerProvider.Tracer("test").Start(t.Context(), "main")
	h, workerCfg, err := otelworker.Instrument(h, worker.Config{Queue: " https://sqs.us-east-1.amazonaws.com/123456789012/orders/ ", JobTimeout: time.Hour}, cfg)
	require.NoError(t, err)
	q.MaxReceives = 1
	q.SendMessage(m)
	require.NoError(t, q.Run(ctx, adapt.SNS(h), workerCfg))
	require.Len(t, recorder.Ended(), 1)
	return recorder.Ended()[0]
}

func TestSpanFollowsTheMessagingConventions(t *testing.T) {
	var id, tenant string
	var inside trace.SpanContext
	span := spanOf(t, new(workertest.Queue), withAttribute("baggage", "tenant=7"), func(ctx context.Context, m *worker.Message) error {
		id, tenant, inside = m.ID, baggage.FromContext(ctx).Member("tenant").Value(), trace.SpanContextFromContext(ctx)
		return nil
	}, otelworker.Config{})

	assert.Equal(t, "process orders", span.Name())
	assert.Equal(t, trace.SpanKindConsumer, span.SpanKind())
	assert.Equal(t, codes.Unset, span.Status().Code)
	assert.Equal(t, span.SpanContext(), inside)
	assert.Equal(t, "7", tenant)
	assert.ElementsMatch(t, []attribute.KeyValue{
		attribute.String("messaging.system.name", "aws.sqs"), attribute.String("messaging.destination.name", "orders"),
		attribute.String("messaging.operation.name", "process"), attribute.String("messaging.operation.type", "process"),
		attribute.String("messaging.message.id", id), attribute.Int("messaging.message.body.size", 3),
		attribute.Int("holdfast.message.receive_count", 1),
	}, span.Attributes())
}

func TestSpanLinksToItsProducerHoweverThatWasSent(t *testing.T) {
	both, broken := withAttribute("traceparent", traceparent), withAttribute("traceparent", "00-junk")
	both.TraceHeader, broken.TraceHeader = "Root=1-00000001-000000000000000000000001;Parent=0000000000000001", xray
	for name, m := range map[string]workertest.Message{
		"traceparent":              withAttribute("traceparent", traceparent),
		"as an HTTP header has it": withAttribute("Traceparent", " "+traceparent),
		"AWSTraceHeader":           {Body: "job", TraceHeader: xray},
		"reordered":                {Body: "job", TraceHeader: "Sampled=1; Lineage=a:0; Parent=1122334455667788; Root=1-67891233-ABCDEF012345678912345678"},
		"as a plain attribute":     withAttribute("AWSTraceHeader", xray),
		"both":                     both,
		"one of two broken":        broken,
		"inside SNS": {Body: `{"Type":"Notification","MessageId":"1","Timestamp":"t","TopicArn":"arn:aws:sns:us-east-1:123456789012:t",
			"Message":"job","MessageAttributes":{"traceparent":{"Type":"String","Value":"` + traceparent + `"}}}`},
	} {
		t.Run(name, func(t *testing.T) {
			span := spanOf(t, new(workertest.Queue), m, succeed, otelworker.Config{})
			require.Len(t, span.Links(), 1)
			assert.Equal(t, traceparent, asTraceparent(span.Links()[0].SpanContext))
			assert.False(t, span.Parent().IsValid())

			span = spanOf(t, new(workertest.Queue), m, succeed, otelworker.Config{ContinueTrace: true})
			assert.Equal(t, traceparent, asTraceparent(span.Parent()))
		})
	}
}

func TestJobWithoutAProducerStartsATrace(t *testing.T) {
	for _, header := range []string{"", "Root=1-67891233-abcdef012345678912345678", "Root=1-x;Parent=1122334455667788", "=;;\n"} {
		span := spanOf(t, new(workertest.Queue), workertest.Message{Body: "job", TraceHeader: header}, succeed, otelworker.Config{ContinueTrace: true})
		assert.Empty(t, span.Links())
		assert.False(t, span.Parent().IsValid())
	}
}
