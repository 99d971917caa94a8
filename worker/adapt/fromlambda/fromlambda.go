// Package fromlambda runs a Lambda function that SQS triggers, unchanged, as a
// [worker.Handler]. It stands apart from package adapt so that only its users
// depend on aws-lambda-go.
//
// Each call gets an event of one record, so every message has a lease and a fate
// of its own. Lambda runs one call at a time in a process, and a worker runs
// [worker.Config.Concurrency] of them: a function that changes package-level
// state needs that left at 1.
package fromlambda

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strconv"
	"strings"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt/internal/jsonbody"
)

var errReported = errors.New("fromlambda: the function reported a batch item failure")

// Config holds the facts that only Lambda would know. A function that does not read them needs neither.
type Config struct {
	// EventSourceARN is the queue's ARN. It sets the record's EventSourceARN and AWSRegion.
	EventSourceARN string
	// FunctionARN sets [lambdacontext.LambdaContext.InvokedFunctionArn].
	FunctionARN string
}

// Handler returns a handler that calls h, and retries the message if h fails. If the job is
// cancelled before h returns, it fails whatever h returns. On Lambda a timeout does the same,
// so functions often give up in silence when their context ends.
//
// The context has a [lambdacontext.LambdaContext] with a new request id, the trace
// header where Lambda's runtime puts it, and [worker.Config.JobTimeout] as its deadline.
func Handler(h func(context.Context, events.SQSEvent) error, cfg Config) worker.Handler {
	cfg.EventSourceARN, cfg.FunctionARN = strings.TrimSpace(cfg.EventSourceARN), strings.TrimSpace(cfg.FunctionARN)
	source, _ := arn.Parse(cfg.EventSourceARN) // without an ARN there is no Region to tell
	return func(ctx context.Context, m *worker.Message) error {
		ctx = lambdacontext.NewContext(ctx, &lambdacontext.LambdaContext{AwsRequestID: requestID(), InvokedFunctionArn: cfg.FunctionARN})
		ctx = context.WithValue(ctx, "x-amzn-trace-id", m.Raw.Attributes["AWSTraceHeader"]) //nolint:revive,staticcheck // the runtime's own key, which the X-Ray SDK reads
		r := record(m)
		r.EventSourceARN, r.AWSRegion = cfg.EventSourceARN, source.Region
		if err := h(ctx, events.SQSEvent{Records: []events.SQSMessage{r}}); err != nil {
			return err
		}
		return context.Cause(ctx)
	}
}

// BatchHandler is [Handler] for a function that also returns a response. As on
// Lambda, a report of batch item failures is any value that encodes as an
// [events.SQSEventResponse] does, such as that type, a pointer to it or a map.
//
// Any failure in the report retries the message, even one with another id. So does a
// response that may be a report gone wrong: a list that is not empty, or anything else that names
// batchItemFailures or an itemIdentifier. Any other response deletes it.
func BatchHandler[Response any](h func(context.Context, events.SQSEvent) (Response, error), cfg Config) worker.Handler {
	return Handler(func(ctx context.Context, e events.SQSEvent) error {
		response, err := h(ctx, e)
		if err != nil {
			return err
		}
		text, err := json.Marshal(response)
		if err != nil {
			return fmt.Errorf("fromlambda: the response does not encode as JSON: %w", err)
		}
		if err := reportedFailure(text); err != nil {
			return err
		}
		if text[0] == '[' && string(text) != "[]" {
			return errors.New("fromlambda: the response is a list, and no report of batch item failures: use Func if it means success")
		}
		return nil
	}, cfg)
}

// Func is [Handler] for anything that [lambda.Start] takes. That is a [lambda.Handler], or a
// function with an optional context and an optional event, which returns nothing, an
// error, or a response and an error. The event is decoded from JSON as on Lambda,
// so it may be an *[events.SQSEvent], a struct of your own or a [json.RawMessage].
//
// A response is ignored unless it names batchItemFailures or an itemIdentifier, as for [BatchHandler].
// It is an error if function has another shape.
func Func(function any, cfg Config) (worker.Handler, error) {
	if err := checkShape(function); err != nil {
		return nil, fmt.Errorf("fromlambda: %w", err)
	}
	h := lambda.NewHandler(function)
	return Handler(func(ctx context.Context, e events.SQSEvent) error {
		event, err := json.Marshal(e)
		if err != nil {
			return fmt.Errorf("fromlambda: %w", err)
		}
		response, err := h.Invoke(ctx, event)
		if err != nil {
			return cmp.Or(decodeError(function, event), err)
		}
		return reportedFailure(response)
	}, cfg), nil
}

// checkShape finds at start-up what Lambda's library would report on each call.
func checkShape(function any) error {
	if _, ok := function.(lambda.Handler); ok {
		return nil
	}
	v := reflect.ValueOf(function)
	if v.Kind() != reflect.Func || v.IsNil() {
		return fmt.Errorf("the function is a %T, or nil: want what was given to lambda.Start", function)
	}
	t := v.Type()
	if t.NumIn() > 2 || t.NumIn() == 2 && t.In(0) != reflect.TypeFor[context.Context]() || t.IsVariadic() {
		return fmt.Errorf("the function is a %v: it may take a context.Context, and then an event", t)
	}
	if t.NumOut() > 2 || t.NumOut() > 0 && !t.Out(t.NumOut()-1).Implements(reflect.TypeFor[error]()) {
		return fmt.Errorf("the function is a %v: it may return nothing, an error, or a response and an error", t)
	}
	return nil
}

// decodeError returns an error if event does not decode into the function's argument.
// Lambda's library gives its own error for that as the function's, and may quote the body in it.
func decodeError(function any, event []byte) error {
	t := reflect.TypeOf(function)
	if _, ok := function.(lambda.Handler); ok || t.NumIn() == 0 || t.In(t.NumIn()-1).Kind() == reflect.Interface {
		return nil
	}
	if err := jsonbody.Decode(string(event), reflect.New(t.In(t.NumIn()-1)).Interface()); err != nil {
		return fmt.Errorf("fromlambda: the event does not decode into the function's argument: %w", err)
	}
	return nil
}

// reportedFailure returns an error unless the function's response means success.
func reportedFailure(response []byte) error {
	lower := bytes.ToLower(response)
	if bytes.Contains(lower, []byte("batchitemfailures")) {
		var report events.SQSEventResponse
		if err := jsonbody.Decode(string(response), &report); err != nil {
			return fmt.Errorf("fromlambda: the response names batchItemFailures, but is no report of them (use Handler to ignore it): %w", err)
		}
		if len(report.BatchItemFailures) > 0 {
			return errReported
		}
	}
	if bytes.Contains(lower, []byte("itemidentifier")) { // failures that were left bare, or put under another key
		return errReported
	}
	return nil
}

// record copies what a function could change, since the worker still holds m.
func record(m *worker.Message) events.SQSMessage {
	r := events.SQSMessage{
		MessageId: m.ID, ReceiptHandle: aws.ToString(m.Raw.ReceiptHandle), Body: m.Body, EventSource: "aws:sqs",
		Attributes: maps.Clone(m.Raw.Attributes), MessageAttributes: make(map[string]events.SQSMessageAttribute, len(m.Attributes)),
	}
	if r.Attributes["ApproximateReceiveCount"] != "" { // SQS counts afresh for each copy, and a function may give up by this count
		r.Attributes["ApproximateReceiveCount"] = strconv.Itoa(m.ReceiveCount)
	}
	if m.Body == aws.ToString(m.Raw.Body) { // or they are the checksums of an envelope
		r.Md5OfBody, r.Md5OfMessageAttributes = aws.ToString(m.Raw.MD5OfBody), aws.ToString(m.Raw.MD5OfMessageAttributes)
	}
	for name, a := range m.Attributes {
		if a.StringValue != nil {
			a.StringValue = new(*a.StringValue)
		}
		r.MessageAttributes[name] = events.SQSMessageAttribute{
			DataType: aws.ToString(a.DataType), StringValue: a.StringValue, BinaryValue: bytes.Clone(a.BinaryValue),
			StringListValues: []string{}, BinaryListValues: [][]byte{}, // which SQS reserves, and Lambda sends empty
		}
	}
	return r
}

// requestID returns a random UUID, which is what Lambda's are.
func requestID() string {
	var b [16]byte
	rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
