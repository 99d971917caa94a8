package adapt

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/worker"
)

// SNS returns a handler that gives next the body and attributes that were
// published, whether a message came wrapped in an SNS notification, by raw
// delivery or straight from a sender. [worker.Message.Raw] keeps the envelope.
//
// Only a body with SNS's own TopicArn, MessageId and Timestamp counts as an
// envelope, and one whose Message is not a notification's fails. The signature is
// not checked: the queue's policy says who may send.
func SNS(next worker.Handler) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		published, err := openSNS(m)
		if err != nil {
			return fmt.Errorf("adapt: %w", err)
		}
		return next(ctx, published)
	}
}

// openSNS returns m itself if it is no envelope, and otherwise a copy.
func openSNS(m *worker.Message) (*worker.Message, error) {
	var e envelope
	if decode(m.Body, &e) != nil || !e.fromSNS() {
		return m, nil
	}
	switch kind := e.text("Type"); strings.ToLower(strings.TrimSpace(kind)) {
	case "notification":
		return e.open(*m)
	case "subscriptionconfirmation", "unsubscribeconfirmation":
		return nil, fmt.Errorf("the message is a %s from the SNS topic %q, and no job: its SubscribeURL confirms the subscription", strings.TrimSpace(kind), e.text("TopicArn"))
	default: // which, passed on whole, could decode as a job with nothing set
		return nil, fmt.Errorf("the body has the fields of an SNS envelope, but its Type is %.64q: want Notification", kind)
	}
}

// envelope is a map because a struct would match keys in any letter case, and so more look-alikes.
type envelope map[string]json.RawMessage

// text returns "" for a field that is absent or no string.
func (e envelope) text(key string) (s string) {
	_ = json.Unmarshal(e[key], &s)
	return s
}

func (e envelope) fromSNS() bool {
	topic, err := arn.Parse(e.text("TopicArn"))
	stamped := err == nil && topic.Service == "sns" && e.text("MessageId") != "" && e.text("Timestamp") != ""
	return stamped && (e["Message"] != nil || e.text("Type") == "Notification")
}

func (e envelope) open(m worker.Message) (*worker.Message, error) {
	if m.Body = e.text("Message"); m.Body == "" {
		return nil, fmt.Errorf("the SNS notification from %q has no text in Message", e.text("TopicArn"))
	}
	var published map[string]struct{ Type, Value string }
	if raw, ok := e["MessageAttributes"]; ok {
		if err := json.Unmarshal(raw, &published); err != nil {
			return nil, fmt.Errorf("the SNS notification's MessageAttributes do not decode: %w", err)
		}
	}
	if len(published) == 0 {
		return &m, nil
	}

	attributes := make(map[string]types.MessageAttributeValue, len(m.Attributes)+len(published))
	maps.Copy(attributes, m.Attributes)
	for name, a := range published {
		if !strings.HasPrefix(a.Type, "Binary") {
			attributes[name] = types.MessageAttributeValue{DataType: &a.Type, StringValue: &a.Value}
			continue
		}
		data, err := base64.StdEncoding.DecodeString(a.Value)
		if err != nil {
			return nil, fmt.Errorf("the SNS notification's binary attribute %.256q does not decode: %w", name, err)
		}
		attributes[name] = types.MessageAttributeValue{DataType: &a.Type, BinaryValue: data}
	}
	m.Attributes = attributes
	return &m, nil
}
