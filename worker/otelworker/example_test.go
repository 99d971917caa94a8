package otelworker_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/otelworker"
	"github.com/holdfast/holdfast/worker/workertest"
)

func ExampleInstrument() {
	recorder := tracetest.NewSpanRecorder()
	handle := func(context.Context, *worker.Message) error { return nil }

	handler, cfg, err := otelworker.Instrument(handle, worker.Config{Queue: "orders"}, otelworker.Config{
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)),
	})
	if err != nil {
		log.Fatal(err)
	}

	var q workertest.Queue // in production: worker.New(client, handler, cfg)
	q.SendMessage(workertest.Message{Body: "job", TraceHeader: "Root=1-67891233-abcdef012345678912345678;Parent=1122334455667788;Sampled=1"})
	if err := q.Run(context.Background(), handler, cfg); err != nil {
		log.Fatal(err)
	}

	span := recorder.Ended()[0]
	fmt.Println(span.Name(), "links to", span.Links()[0].SpanContext.TraceID())
	// Output: process orders links to 67891233abcdef012345678912345678
}
