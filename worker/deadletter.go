package worker

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// maxReason is the most bytes of a reason that a dead letter carries.
const maxReason = 1 << 10

// sendToDeadLetterQueue reports whether it did so. The original is then deleted.
func (d *delivery) sendToDeadLetterQueue(reason, cause error) bool {
	s := d.settler
	target := s.settings.get().deadLetterARN
	var err error
	switch {
	case s.sender == nil:
		err = errNoSender
	case target == "":
		err = errors.New("the queue has no redrive policy, or sqs:GetQueueAttributes is not allowed")
	default:
		err = d.whyNoSend(reasonAttribute)
	}
	if err == nil {
		in := d.sendInput(s.queue.siblingURL(target), reasonAttribute, stringAttribute(reasonText(reason)))
		if s.queue.ref.FIFO() {
			in.MessageDeduplicationId = &d.id
		}
		err = d.send(in)
	}
	if err != nil {
		d.event(EventCopyFailed, 0, fmt.Errorf("to the dead-letter queue: %w", err))
		return false
	}
	d.event(EventDeadLettered, 0, cause)
	d.delete(d.settled)
	return true
}

// reasonText is err's text in the characters that SQS allows, cut to maxReason.
func reasonText(err error) string {
	var text string
	if err != nil {
		text = fmt.Sprint(err) // which survives an Error method that panics
	}
	text = strings.Map(func(r rune) rune {
		if r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF {
			return utf8.RuneError
		}
		return r
	}, cmp.Or(text, "no reason was given"))
	return strings.ToValidUTF8(text[:min(len(text), maxReason)], "")
}
