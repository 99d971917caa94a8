// Package adapt turns the handlers that people already have into a
// [worker.Handler]: a function of a Go value ([JSON]), a web application ([HTTP],
// [Post]) or a program in any language ([Command]). [SNS] and [S3] open the
// envelopes that those services put around a message. Package fromlambda does
// the same for Lambda functions.
//
// Adapters compose:
//
//	handler := adapt.SNS(adapt.JSON(ship))
//
// No adapter drops a message that it cannot pass on faithfully. It returns an
// error that names the cause, so the message is retried and in the end dead-lettered.
package adapt

import (
	"context"

	"github.com/holdfast/holdfast/worker"
)

type messageKey struct{}

// Message returns the message behind a call from [JSON], [S3] or [HTTP], whose
// handlers are not given it. Elsewhere it returns nil.
func Message(ctx context.Context) *worker.Message {
	m, _ := ctx.Value(messageKey{}).(*worker.Message)
	return m
}

func withMessage(ctx context.Context, m *worker.Message) context.Context {
	return context.WithValue(ctx, messageKey{}, m)
}
