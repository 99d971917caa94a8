package fromlambda_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt/fromlambda"
	"github.com/holdfast/holdfast/worker/workertest"
)

// invoker is a lambda.Handler.
type invoker func(event []byte)

func (f invoker) Invoke(_ context.Context, event []byte) ([]byte, error) {
	f(event)
	return nil, nil
}

func call(t *testing.T, function any) error {
	t.Helper()
	h, err := fromlambda.Func(function, fromlambda.Config{})
	require.NoError(t, err)
	return h(t.Context(), &worker.Message{ID: "id", Body: "job"})
}

func TestFuncRunsEveryShapeThatLambdaDoes(t *testing.T) {
	var got string
	type ownEvent struct{ Records []struct{ Body string } }
	for name, function := range map[string]any{
		"a pointer": func(_ context.Context, e *events.SQSEvent) error { got = e.Records[0].Body; return nil },
		"a string": func(_ context.Context, e events.SQSEvent) (string, error) {
			got = e.Records[0].Body
			return "done", nil
		},
		"a list":         func(e events.SQSEvent) ([]int, error) { got = e.Records[0].Body; return []int{1}, nil },
		"no result":      func(_ context.Context, e events.SQSEvent) { got = e.Records[0].Body },
		"its own struct": func(e ownEvent) { got = e.Records[0].Body },
		"raw JSON":       func(e json.RawMessage) { got = string(e) },
		"no event": func(ctx context.Context) {
			if _, ok := lambdacontext.FromContext(ctx); ok {
				got = "job"
			}
		},
		"no argument":      func() { got = "job" },
		"a lambda.Handler": invoker(func(event []byte) { got = string(event) }),
	} {
		got = ""
		assert.NoError(t, call(t, function), name)
		assert.Contains(t, got, "job", name)
	}
}

func TestFuncFailsWhereLambdaWould(t *testing.T) {
	busy := worker.RetryAfter(0, errors.New("busy"))
	assert.Same(t, busy, call(t, func(*events.SQSEvent) (string, error) { return "", busy }))
	assert.ErrorContains(t, call(t, func(*events.SQSEvent) (*events.SQSEventResponse, error) {
		return &events.SQSEventResponse{BatchItemFailures: []events.SQSBatchItemFailure{{ItemIdentifier: "id"}}}, nil
	}), "batch item failure")
	assert.ErrorContains(t, call(t, func(string) {}), "a JSON object that does not fit string")
}

func TestFuncRefusesOtherShapesUpFront(t *testing.T) {
	for _, c := range []struct {
		function any
		cause    string
	}{
		{nil, "given to lambda.Start"},
		{"handler", "given to lambda.Start"},
		{(func())(nil), "given to lambda.Start"},
		{func(events.SQSEvent, context.Context) {}, "it may take"},
		{func(context.Context, int, int) {}, "it may take"},
		{func() string { return "" }, "it may return"},
		{func() (int, int, error) { return 0, 0, nil }, "it may return"},
	} {
		_, err := fromlambda.Func(c.function, fromlambda.Config{})
		assert.ErrorContains(t, err, c.cause)
	}
}

func ExampleFunc() {
	// This function was given to lambda.Start.
	handle := func(e *events.SQSEvent) (string, error) {
		fmt.Println(e.Records[0].Body)
		return "done", nil
	}

	handler, err := fromlambda.Func(handle, fromlambda.Config{})
	if err != nil {
		log.Fatal(err)
	}
	var q workertest.Queue
	id := q.Send("resize photo.jpg")
	if err := q.Run(context.Background(), handler, worker.Config{}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(q.Fate(id).State)
	// Output:
	// resize photo.jpg
	// deleted
}

func TestFailuresOutsideAReportStillKeepTheMessage(t *testing.T) {
	failure := events.SQSBatchItemFailure{ItemIdentifier: "id"}
	for _, response := range []any{[]events.SQSBatchItemFailure{failure}, failure, map[string]any{"failures": []any{failure}}} {
		assert.ErrorContains(t, call(t, func() (any, error) { return response, nil }), "batch item failure")
		assert.ErrorContains(t, respond(response, nil), "batch item failure")
	}
	none := []events.SQSBatchItemFailure{}
	assert.NoError(t, call(t, func() (any, error) { return none, nil }))
	assert.NoError(t, respond(none, nil))
}

func TestFunctionThatGivesUpInSilenceLosesNoJob(t *testing.T) {
	var giveUp context.CancelCauseFunc
	anyShape, err := fromlambda.Func(func() { giveUp(worker.ErrShutdown) }, fromlambda.Config{})
	require.NoError(t, err)
	for _, h := range []worker.Handler{
		anyShape,
		fromlambda.Handler(func(context.Context, events.SQSEvent) error {
			giveUp(worker.ErrShutdown)
			return nil
		}, fromlambda.Config{}),
		fromlambda.BatchHandler(func(context.Context, events.SQSEvent) (events.SQSEventResponse, error) {
			giveUp(worker.ErrShutdown)
			return events.SQSEventResponse{}, nil
		}, fromlambda.Config{}),
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		giveUp = cancel
		assert.ErrorIs(t, h(ctx, &worker.Message{}), worker.ErrShutdown)
	}
}

func TestEventThatDoesNotDecodeIsNotQuoted(t *testing.T) {
	err := call(t, func(struct{ Records []struct{ Body time.Time } }) {})
	require.ErrorContains(t, err, "the field Records.Body has a value that does not fit time.Time")
	assert.NotContains(t, err.Error(), "job")
}

func TestFunctionCountsTheReceivesOfEarlierCopies(t *testing.T) {
	m := &worker.Message{ReceiveCount: 4}
	m.Raw.Attributes = map[string]string{"ApproximateReceiveCount": "1"}
	later := worker.Defer(time.Minute)
	assert.Same(t, later, fromlambda.Handler(func(_ context.Context, e events.SQSEvent) error {
		assert.Equal(t, "4", e.Records[0].Attributes["ApproximateReceiveCount"])
		return later
	}, fromlambda.Config{})(t.Context(), m))
}
