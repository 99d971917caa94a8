// Package attribute reads and writes the message attributes that Holdfast stores in
// users' queues. Every later release must read them, so a name or a field may be
// added, and never changed. docs/formats.md describes them.
package attribute

import (
	"strings"
	"time"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// The attributes' names.
const (
	// Copy holds the [Record] of a message that a worker sent in place of another.
	Copy = "holdfast"
	// Reason says why a worker sent a message to the dead-letter queue.
	Reason = "holdfast-reason"
	// Key names a job across repeated sends, copies and redrives.
	Key = "holdfast-key"
	// NotBefore is an RFC 3339 time before which a job must not run.
	NotBefore = "holdfast-not-before"
)

const (
	// MaxPerMessage is how many attributes SQS allows on one message.
	MaxPerMessage = 10
	// MaxReason is the most bytes in a [Reason].
	MaxReason = 1 << 10
)

// Map is a message's attributes, by name.
type Map = map[string]types.MessageAttributeValue

// IsOwn reports whether name is one of Holdfast's attributes.
func IsOwn(name string) bool {
	return name == Copy || name == Reason || name == Key || name == NotBefore
}

// String returns an attribute of the type String.
func String(value string) types.MessageAttributeValue {
	return types.MessageAttributeValue{DataType: aws.String("String"), StringValue: &value}
}

// Text returns the text of the named attribute, or "".
func Text(attributes Map, name string) string { return aws.ToString(attributes[name].StringValue) }

// ReadNotBefore returns the time in [NotBefore], or the zero time if that is missing or garbled.
func ReadNotBefore(attributes Map) time.Time {
	text := Text(attributes, NotBefore)
	if text == "" {
		return time.Time{}
	}
	t, _ := time.Parse(time.RFC3339, strings.TrimSpace(text))
	return t
}

// Size counts a message's bytes as SQS does against a queue's MaximumMessageSize.
func Size(body string, attributes Map) int {
	n := len(body)
	for name, a := range attributes {
		n += len(name) + len(aws.ToString(a.DataType)) + len(aws.ToString(a.StringValue)) + len(a.BinaryValue)
	}
	return n
}

// Clean cuts text to limit bytes, and puts U+FFFD for each character that SQS does not allow.
func Clean(text string, limit int) string {
	text = strings.Map(func(r rune) rune {
		if r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF {
			return utf8.RuneError
		}
		return r
	}, text[:min(len(text), limit+utf8.UTFMax)])
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
