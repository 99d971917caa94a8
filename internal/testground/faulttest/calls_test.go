package faulttest_test

import (
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/testground/emulator"
)

var (
	errUnavailable = emulator.Errorf(503, "ServiceUnavailable", "injected")
	errThrottled   = emulator.Errorf(400, "ThrottlingException", "injected")
)

// callFault is what the cloud does to a call. Delays and losses on the way to SQS are left to the [link].
func (tr *trial) callFault(c emulator.Call) emulator.Fault {
	if strings.HasPrefix(c.Action, "sqs:") {
		return emulator.Fault{Err: tr.serviceError()}
	}
	latency := min(tr.Latency, 200*time.Millisecond)
	if tr.OnlySQSFails {
		return tr.latency(latency)
	}
	fault := tr.networkFault(latency)
	fault.Err = tr.serviceError()
	return fault
}

func (tr *trial) linkFault() emulator.Fault {
	if !tr.slow.Load() {
		return emulator.Fault{}
	}
	return tr.networkFault(tr.Latency)
}

func (tr *trial) serviceError() error {
	switch outage := tr.outage.Load(); {
	case outage != nil:
		return outage.Err
	case tr.roll(tr.Errors):
		return pick[error](tr.dice, errUnavailable, emulator.ErrConnectionLost)
	case tr.roll(tr.Throttles):
		return errThrottled
	}
	return nil
}

func (tr *trial) networkFault(latency time.Duration) emulator.Fault {
	f, d := tr.latency(latency), tr.dice
	switch outage := tr.outage.Load(); {
	case outage != nil:
		f.Delay, f.LoseReply = f.Delay+outage.Delay, outage.LoseReply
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
