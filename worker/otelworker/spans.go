package otelworker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/worker"
)

const (
	receiveCountKey = attribute.Key("holdfast.message.receive_count")
	resumedKey      = attribute.Key("holdfast.job.resumed")
	traceHeader     = "AWSTraceHeader"
)

type spans struct {
	tracer        trace.Tracer
	name          string
	common        []attribute.KeyValue
	propagator    propagation.TextMapPropagator
	continueTrace bool
}

// producer returns ctx with the baggage of m's producer, and that producer's span, which may be invalid.
func (s spans) producer(ctx context.Context, m *worker.Message) (context.Context, trace.SpanContext) {
	// A span around Run would otherwise pass for the producer's.
	ctx = s.propagator.Extract(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), carrier(m.Attributes))
	if producer := trace.SpanContextFromContext(ctx); producer.IsValid() {
		return ctx, producer
	}
	return ctx, parseXRay(cmp.Or(m.Raw.Attributes[traceHeader], carrier(m.Attributes).Get(traceHeader)))
}

func (s spans) options(more ...attribute.KeyValue) []trace.SpanStartOption {
	return []trace.SpanStartOption{
		trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(slices.Concat(s.common, []attribute.KeyValue{processOperation, semconv.MessagingOperationTypeProcess}, more)...),
	}
}

// start begins a job's span. A job that has moved keeps its message's id, which finds all its spans.
func (s spans) start(ctx context.Context, m *worker.Message) (context.Context, trace.Span) {
	ctx, producer := s.producer(ctx, m)
	opts := s.options(semconv.MessagingMessageID(m.ID), semconv.MessagingMessageBodySize(len(m.Body)), receiveCountKey.Int(m.ReceiveCount))
	if m.Checkpoint != nil {
		opts = append(opts, trace.WithAttributes(resumedKey.Bool(true)))
	}
	if producer.IsValid() {
		opts = append(opts, trace.WithLinks(trace.Link{SpanContext: producer}))
	}
	if !s.continueTrace {
		opts = append(opts, trace.WithNewRoot())
	}
	return s.tracer.Start(trace.ContextWithRemoteSpanContext(ctx, producer), s.name, opts...)
}

func (s spans) startBatch(ctx context.Context, batch []*worker.Message) (context.Context, trace.Span) {
	links := make([]trace.Link, len(batch))
	for i, m := range batch {
		_, producer := s.producer(ctx, m)
		links[i] = trace.Link{SpanContext: producer, Attributes: []attribute.KeyValue{semconv.MessagingMessageID(m.ID), receiveCountKey.Int(m.ReceiveCount)}}
	}
	opts := append(s.options(semconv.MessagingBatchMessageCount(len(batch))), trace.WithLinks(links...), trace.WithNewRoot())
	return s.tracer.Start(ctx, s.name, opts...)
}

// carrier reads attributes as HTTP headers are read, since senders copy them from there.
type carrier map[string]types.MessageAttributeValue

func (c carrier) Get(key string) string {
	if _, exact := c[key]; !exact {
		for name := range c {
			if strings.EqualFold(name, key) {
				key = name
			}
		}
	}
	return strings.TrimSpace(aws.ToString(c[key].StringValue))
}

func (c carrier) Keys() []string { return slices.Collect(maps.Keys(c)) }

// Set is never called, since nothing is sent.
func (carrier) Set(string, string) {}

// parseXRay reads "Root=1-TIME-RANDOM;Parent=SPAN;Sampled=1", in any order. Its
// result is invalid if a part is. AWS's propagator would be a dependency for these few lines.
func parseXRay(header string) trace.SpanContext {
	cfg := trace.SpanContextConfig{Remote: true}
	for field := range strings.SplitSeq(strings.ToLower(header), ";") {
		switch key, value, _ := strings.Cut(strings.TrimSpace(field), "="); key {
		case "root":
			cfg.TraceID, _ = trace.TraceIDFromHex(strings.Replace(strings.TrimPrefix(value, "1-"), "-", "", 1))
		case "parent":
			cfg.SpanID, _ = trace.SpanIDFromHex(value)
		case "sampled":
			cfg.TraceFlags = cfg.TraceFlags.WithSampled(value == "1")
		}
	}
	return trace.NewSpanContext(cfg)
}
