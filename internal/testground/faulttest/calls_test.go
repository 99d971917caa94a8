package faulttest_test

import (
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/emulator"
)

var (
	errUnavailable = emulator.Errorf(503, "ServiceUnavailable", "injected")
	errThrottled   = emulator.Errorf(400, "ThrottlingException", "injected")
	errDenied      = emulator.Errorf(400, "AccessDeniedException", "injected")
)

const (
	actionReceive    = "sqs:ReceiveMessage"
	actionSend       = "sqs:SendMessage"
	actionDelete     = "sqs:DeleteMessageBatch"
	actionChange     = "sqs:ChangeMessageVisibilityBatch"
	actionAttributes = "sqs:GetQueueAttributes"
	actionURL        = "sqs:GetQueueUrl"
)

// outage is a fault that every call meets for a while, or every call of one action.
type outage struct {
	fault  emulator.Fault
	action string
}

func (o *outage) hits(action string) bool { return o != nil && (o.action == "" || o.action == action) }

// callFault is what the cloud does to a call. Delays and losses on the way to SQS are left to the [link].
func (tr *trial) callFault(c emulator.Call) emulator.Fault {
	if strings.HasPrefix(c.Action, "sqs:") {
		return emulator.Fault{Err: tr.serviceError(c.Action)}
	}
	latency := min(tr.Latency, 200*time.Millisecond)
	if tr.OnlySQSFails {
		return tr.latency(latency)
	}
	fault := tr.networkFault(c.Action, latency)
	fault.Err = tr.serviceError(c.Action)
	return fault
}

func (tr *trial) linkFault(action string) emulator.Fault {
	if !tr.slow.Load() {
		return emulator.Fault{}
	}
	return tr.networkFault(action, tr.Latency)
}

func (tr *trial) serviceError(action string) error {
	switch outage := tr.outage.Load(); {
	case outage.hits(action):
		return outage.fault.Err
	case tr.roll(tr.Errors):
		return pick[error](tr.dice, errUnavailable, emulator.ErrConnectionLost)
	case tr.roll(tr.Throttles):
		return errThrottled
	}
	return nil
}

func (tr *trial) networkFault(action string, latency time.Duration) emulator.Fault {
	f, d := tr.latency(latency), tr.dice
	switch outage := tr.outage.Load(); {
	case outage.hits(action):
		f.Delay, f.LoseReply = f.Delay+outage.fault.Delay, outage.fault.LoseReply
	case tr.roll(tr.Stalls):
		f.Delay = pick(d, emulator.Forever, d.upTo(15*time.Second))
	case tr.roll(tr.Late):
		f.ReplyDelay = pick(d, emulator.Forever, d.upTo(2*time.Second), d.upTo(30*time.Second))
	case tr.roll(tr.Lost):
		f.LoseReply = true
	}
	return f
}

// latency makes a call take between four fifths of most and all of it, split anyhow between its two ways.
func (tr *trial) latency(most time.Duration) emulator.Fault {
	total := most - tr.dice.upTo(most/5)
	there := tr.dice.upTo(total)
	return emulator.Fault{Delay: there, ReplyDelay: total - there}
}

// entryFault fails one message's part of a batch call.
func (tr *trial) entryFault(_, id string) *emulator.Error {
	switch {
	case !tr.roll(tr.BadEntries):
		return nil
	case tr.dice.chance(0.2):
		tr.referee.disowned(id)
		return emulator.Errorf(400, "ReceiptHandleIsInvalid", "injected")
	}
	return pick(tr.dice, emulator.Errorf(500, "InternalError", "injected"), emulator.Errorf(400, "RequestThrottled", "injected"))
}
