package adapt

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/worker/adapt/internal/payload"
)

// envelope holds the top-level fields by which AWS's envelopes are known. None is
// decoded until it is needed, so a body of any shape costs only a few times its size.
type envelope struct {
	body   string
	broken error // why the body is not valid JSON

	// SNS
	Type, MessageID, TopicARN, Timestamp, Subject, Message, MessageAttributes field

	// EventBridge
	Version, ID, Source, Account, Region, Time, Detail field
	DetailType                                         field `json:"detail-type"`

	// S3's notifications, and its test event
	Records, Service, Event field

	// A bare pointer to a payload in S3
	S3BucketName, S3Key field
}

// readEnvelope takes any body. One that is no JSON object has none of the fields.
func readEnvelope(body string) *envelope {
	e := &envelope{body: body}
	if err := decode(body, e); isSyntaxError(err) {
		e.broken = err
	}
	return e
}

// format is a kind of envelope, in words that name the adapter for it.
type format string

const (
	noFormat          format = ""
	snsFormat         format = "an SNS envelope, which adapt.SNS opens"
	partialSNSFormat  format = "like an SNS envelope, but adapt.SNS opens only one with a Message, a MessageId, a Timestamp and a topic's ARN in TopicArn, each spelled so"
	eventBridgeFormat format = "an EventBridge event, which adapt.EventBridge opens"
	s3Format          format = "an S3 event, which adapt.S3 reads"
	s3BridgedFormat   format = "an S3 event from EventBridge, which adapt.S3 or adapt.EventBridge opens"
	recordsFormat     format = "a list of Records, which adapt.S3 reads if they are S3's, and otherwise adapt.JSON of a struct with that field"
	pointerFormat     format = "a pointer to a payload in S3, which s3payload.Handler fetches"
)

// format returns the envelope that the body is, whole or damaged. It is not certain
// if a user's own message might well have the same fields.
func (e *envelope) format() (f format, certain bool) {
	snsType := e.hasSNSType()
	snsFields := count(snsType, e.MessageID != nil, e.TopicARN != nil, e.Timestamp != nil, e.Message != nil)
	switch {
	case payload.HasClass(e.body):
		return pointerFormat, true
	case e.broken != nil:
		return e.brokenFormat(), false
	case e.isSNS():
		return snsFormat, true
	case e.isEventBridge() && e.Source.text() == "aws.s3":
		return s3BridgedFormat, true
	case e.isEventBridge():
		return eventBridgeFormat, true
	case e.Event.text() == "s3:TestEvent", e.mentions("Records") && e.Records.mentions("s3") && e.Records.mentions("bucket"):
		return s3Format, true
	case snsFields >= 2 && (snsType || e.TopicARN != nil):
		return partialSNSFormat, snsFields >= 4 && e.TopicARN != nil
	case e.DetailType != nil, e.Detail != nil && e.Source != nil:
		return eventBridgeFormat, false
	case e.Records != nil:
		return recordsFormat, false
	case e.S3BucketName != nil || e.S3Key != nil:
		return pointerFormat, false
	}
	return noFormat, false
}

// brokenFormat knows an object that does not decode by the names in its text.
func (e *envelope) brokenFormat() format {
	switch {
	case !strings.HasPrefix(strings.TrimLeft(e.body, byteOrderMark+" \t\r\n"), "{"):
		return noFormat
	case count(e.mentions("Notification"), e.mentions("MessageId"), e.mentions("TopicArn")) >= 2:
		return snsFormat
	case e.mentions("detail-type"):
		return eventBridgeFormat
	case e.mentions("Records"), e.mentions("s3:TestEvent"):
		return s3Format
	case e.mentions("s3BucketName"), e.mentions("S3BucketName"):
		return pointerFormat
	}
	return noFormat
}

// withAdvice adds the adapter to use to err, which says why an adapter refused the body.
func (e *envelope) withAdvice(err error) error {
	f, _ := e.format()
	switch {
	case f == noFormat:
		return err
	case e.broken != nil:
		return fmt.Errorf("%w; undamaged, it would be %s", err, f)
	}
	return fmt.Errorf("%w; it is %s", err, f)
}

// mentions reports whether the body has name, in quotes and in that letter case.
// The decoder matches names in any case, and so more look-alikes.
func (e *envelope) mentions(name string) bool { return strings.Contains(e.body, `"`+name+`"`) }

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

// field is a JSON value, or nil if it is absent. Its readers return zero for a value
// of the wrong type, so that a field which only informs cannot fail a job.
type field []byte

// UnmarshalJSON keeps the value as it is.
func (f *field) UnmarshalJSON(text []byte) error {
	*f = append((*f)[:0], text...)
	return nil
}

func (f field) startsWith(c byte) bool { return len(f) > 0 && f[0] == c }

func (f field) mentions(name string) bool { return bytes.Contains(f, []byte(`"`+name+`"`)) }

func (f field) text() string {
	if !f.startsWith('"') {
		return ""
	}
	var s string
	_ = json.Unmarshal(f, &s) // which cannot fail for a string that has been scanned
	return s
}

// integer also takes 5.0 and "5", as a relay that encodes an event again may write it.
func (f field) integer() int64 {
	if f == nil {
		return 0
	}
	n, err := strconv.ParseFloat(strings.Trim(string(f), `"`), 64)
	if exact := math.Abs(n) <= 1<<53; err != nil || !exact {
		return 0
	}
	return int64(n)
}

// time reads the forms of ISO 8601 that emulators write. One with no zone is in UTC.
func (f field) time() time.Time {
	if text := strings.Replace(strings.TrimSpace(f.text()), " ", "T", 1); text != "" {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700"} {
			if t, err := time.Parse(layout, text); err == nil {
				return t
			}
		}
	}
	return time.Time{}
}

// byteOrderMark comes with the text of a file saved on Windows.
const byteOrderMark = "\uFEFF"

func decode[T any](body string, v *T) error {
	err := json.Unmarshal([]byte(strings.TrimPrefix(body, byteOrderMark)), v)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("at byte %d: %w", syntax.Offset, err)
	}
	return err
}

func isSyntaxError(err error) bool {
	_, ok := errors.AsType[*json.SyntaxError](err)
	return ok
}
