package adapt

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt/internal/jsonbody"
	"github.com/holdfast/holdfast/worker/adapt/internal/payload"
)

// envelope holds the top-level fields by which AWS's envelopes are known. None is
// decoded until it is needed, so a body of any shape costs only a few times its size.
type envelope struct {
	body   string
	broken error // why the body is not JSON

	// SNS
	Type, MessageID, TopicARN, Timestamp, Subject, Message, MessageAttributes field

	// EventBridge
	Version, ID, Source, Account, Region, Time, Detail field
	DetailType                                         field `json:"detail-type"`

	// S3's notifications, and its test event
	Records, Service, Event field
}

// readEnvelope takes any body. One that is no JSON object has none of the fields.
func readEnvelope(body string) *envelope {
	e := &envelope{body: body}
	err := jsonbody.Decode(body, e)
	if _, isOtherJSON := errors.AsType[*json.UnmarshalTypeError](err); !isOtherJSON {
		e.broken = err
	}
	return e
}

// format is a kind of envelope.
type format struct {
	name     string
	opener   string   // what a Go program should put around its handler
	optional []string // the keys that only some envelopes of the kind have
}

var (
	snsFormat = &format{"an SNS envelope", "adapt.SNS opens", snsOptional}
	// A relay or a tester may have dropped or respelled a field.
	alteredSNSFormat  = &format{"an altered SNS envelope", "adapt.SNS opens only with a MessageId, a Timestamp and a topic's ARN in TopicArn, each spelled so", snsOptional}
	eventBridgeFormat = &format{"an EventBridge event", "adapt.EventBridge opens", eventBridgeOptional}
	bridgedS3Format   = &format{"an S3 event from EventBridge", "adapt.S3 or adapt.EventBridge opens", eventBridgeOptional}
	s3Format          = &format{"an S3 event", "adapt.S3 reads", []string{"Records", "Service", "Event", "Time", "Bucket", "RequestId", "HostId"}}
	pointerFormat     = &format{"a pointer to a payload in S3", "s3payload.Handler fetches", nil}

	snsOptional = []string{
		"Subject", "MessageAttributes", "SequenceNumber", "SignatureVersion", "Signature", "SigningCertURL", "UnsubscribeURL", "SubscribeURL", "Token",
	}
	eventBridgeOptional = []string{"version", "id", "source", "account", "time", "region", "resources", "replay-name"}
)

// formatOf returns the envelope that m's body is, or nil. It asks for more than a job would have by chance.
func (e *envelope) formatOf(m *worker.Message) *format {
	switch {
	case payload.IsPointer(m) && (e.mentions("s3BucketName") || e.mentions("S3BucketName")): // a fetcher of the user's own may leave the mark
		return pointerFormat
	case e.isSNS():
		return snsFormat
	case e.TopicARN != nil && count(e.hasSNSType(), e.MessageID != nil, e.Timestamp != nil, e.Message != nil) >= 3:
		return alteredSNSFormat
	case e.isEventBridge() && e.Source.text() == "aws.s3":
		return bridgedS3Format
	case e.isEventBridge():
		return eventBridgeFormat
	case e.isS3():
		return s3Format
	}
	return nil
}

// mayHave reports whether keys, which an envelope lacks, are all ones that another of its format has.
func (f *format) mayHave(keys []string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool {
		return !slices.ContainsFunc(f.optional, func(k string) bool { return strings.EqualFold(k, key) })
	})
}

// refuse returns the error of an adapter that wanted another kind of body than m's. It names no
// adapter, since holdfast-run's users see it too.
func (e *envelope) refuse(m *worker.Message, wanted string, err error) error {
	if f := e.formatOf(m); f != nil && !strings.Contains(f.name, wanted) {
		err = fmt.Errorf("it is %s", f.name)
	}
	return fmt.Errorf("adapt: the body is not a whole %s: %w", wanted, err)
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
