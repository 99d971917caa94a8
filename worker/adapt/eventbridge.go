package adapt

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/worker"
)

// EventBridgeEnvelope is what EventBridge says about an event, beside its detail.
// Later releases may add fields.
type EventBridgeEnvelope struct {
	// ID is the same for every target of the event.
	ID string
	// Source and DetailType together say what the detail holds.
	Source, DetailType string
	Account, Region    string
	// Time is when the event happened, or zero if that cannot be read.
	Time time.Time
}

// FromEventBridge returns the envelope that [EventBridge] or [S3] took off the job's
// message. It reports false if there was none.
func FromEventBridge(ctx context.Context) (EventBridgeEnvelope, bool) {
	e, ok := ctx.Value(eventBridgeKey{}).(EventBridgeEnvelope)
	return e, ok
}

// EventBridge returns a handler that gives next an event's detail as the body,
// whether the event was sent straight to the queue or through SNS.
// [FromEventBridge] returns its source and its detail type.
//
// Any other body fails. A rule that transforms its target's input sends no envelope,
// and needs no adapter.
func EventBridge(next worker.Handler) worker.Handler {
	return SNS(func(ctx context.Context, m *worker.Message) error {
		e := readEnvelope(m.Body)
		detail, err := e.detail()
		if err != nil {
			return e.refuse(m, "EventBridge event", err)
		}
		opened := *m
		opened.Body = detail
		return next(e.withEvent(ctx), &opened)
	})
}

// isEventBridge also knows an event that has lost one of its fields.
func (e *envelope) isEventBridge() bool {
	if e.DetailType != nil {
		return e.Detail != nil || e.Source != nil && e.Version.text() == "0"
	}
	return e.Detail != nil && e.Source != nil && e.Version.text() == "0"
}

// detail also takes JSON in a string, which is how EventBridge Scheduler writes it.
func (e *envelope) detail() (string, error) {
	switch {
	case e.broken != nil:
		return "", e.broken
	case !e.isEventBridge():
		return "", errors.New("it has no detail-type, or no detail")
	case e.Detail.startsWith('{'), e.Detail.startsWith('['):
		return string(e.Detail), nil
	case e.Detail.text() != "":
		return e.Detail.text(), nil
	}
	return "", errors.New("its detail is missing, or is no object")
}

func (e *envelope) withEvent(ctx context.Context) context.Context {
	return context.WithValue(ctx, eventBridgeKey{}, EventBridgeEnvelope{
		ID: e.ID.text(), Source: e.Source.text(), DetailType: e.DetailType.text(),
		Account: e.Account.text(), Region: e.Region.text(), Time: e.Time.time(),
	})
}
