package adapt

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/worker"
)

// maxPublishedAttributes bounds the memory that an envelope can claim. SQS allows a message ten.
const maxPublishedAttributes = 1000

// SNSEnvelope is what SNS says about a message. Later releases may add fields.
type SNSEnvelope struct {
	TopicARN string
	// Subject is empty if the publisher gave none.
	Subject string
	// MessageID is the id that Publish returned, which is the same in every subscribed queue.
	MessageID string
	// Time is when the message was published, or zero if that cannot be read.
	Time time.Time
}

// FromSNS returns the envelope that [SNS], or an adapter that includes it, took off
// the job's message. It reports false if there was none, as with raw delivery.
func FromSNS(ctx context.Context) (SNSEnvelope, bool) {
	e, ok := ctx.Value(snsKey{}).(SNSEnvelope)
	return e, ok
}

// SNS returns a handler that gives next the body and attributes that were
// published, whether a message came wrapped in an SNS notification, by raw
// delivery or straight from a sender. [FromSNS] returns the topic and the subject,
// and [worker.Message.Raw] keeps the envelope.
//
// Only a body with SNS's own TopicArn, MessageId and Timestamp counts as an
// envelope. One that is damaged, or is no notification, fails. The signature is
// not checked: the queue's policy says who may send.
func SNS(next worker.Handler) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		e := readEnvelope(m.Body)
		if e.broken != nil && e.brokenFormat() == snsFormat {
			return fmt.Errorf("adapt: the body is an SNS envelope that adapt.SNS cannot open, since it is not valid JSON: %w", e.broken)
		}
		if !e.isSNS() {
			return next(ctx, m)
		}
		published, err := e.openSNS(*m)
		if err != nil {
			return fmt.Errorf("adapt: %w", err)
		}
		return next(context.WithValue(ctx, snsKey{}, SNSEnvelope{
			TopicARN: e.TopicARN.text(), Subject: e.Subject.text(), MessageID: e.MessageID.text(), Time: e.Timestamp.time(),
		}), published)
	}
}

// isSNS asks only for the start of an ARN, since AWS's own test events have arn:aws:sns:EXAMPLE.
func (e *envelope) isSNS() bool {
	topic := strings.SplitN(strings.TrimSpace(e.TopicARN.text()), ":", 4)
	return len(topic) == 4 && topic[0] == "arn" && topic[2] == "sns" && e.mentions("TopicArn") &&
		e.MessageID.text() != "" && e.Timestamp.text() != "" && (e.Message != nil || e.snsType() == "notification")
}

func (e *envelope) snsType() string { return strings.ToLower(strings.TrimSpace(e.Type.text())) }

func (e *envelope) hasSNSType() bool {
	kind := e.snsType()
	return kind == "notification" || isConfirmation(kind)
}

func isConfirmation(kind string) bool {
	return kind == "subscriptionconfirmation" || kind == "unsubscribeconfirmation"
}

// openSNS returns m with the body and attributes that were published.
func (e *envelope) openSNS(m worker.Message) (*worker.Message, error) {
	m.Body = e.Message.text()
	switch kind := e.snsType(); {
	case isConfirmation(kind):
		return nil, fmt.Errorf("the message is a %s from the SNS topic %.512q, and no job: its SubscribeURL confirms the subscription", strings.TrimSpace(e.Type.text()), e.TopicARN.text())
	case kind != "notification":
		return nil, fmt.Errorf("the body has the fields of an SNS envelope, but its Type is %.64q: want Notification", e.Type.text())
	case m.Body == "":
		return nil, fmt.Errorf("the SNS notification from %.512q has no text in Message", e.TopicARN.text())
	case e.MessageAttributes == nil || string(e.MessageAttributes) == "null":
		return &m, nil
	}
	attributes := make(map[string]types.MessageAttributeValue, len(m.Attributes))
	maps.Copy(attributes, m.Attributes)
	if err := addPublished(attributes, e.MessageAttributes); err != nil {
		return nil, fmt.Errorf("the SNS notification's MessageAttributes do not decode: %w", err)
	}
	m.Attributes = attributes
	return &m, nil
}

// addPublished decodes an envelope's attributes one by one, and stops at the first that is wrong.
func addPublished(attributes map[string]types.MessageAttributeValue, published field) error {
	if !published.startsWith('{') {
		return errors.New("they are no object")
	}
	members := json.NewDecoder(bytes.NewReader(published))
	_, _ = members.Token() // the brace
	for n := 1; members.More(); n++ {
		if n > maxPublishedAttributes {
			return fmt.Errorf("there are more than %d", maxPublishedAttributes)
		}
		key, _ := members.Token()
		name, _ := key.(string)
		var a struct{ Type, Value string }
		if err := members.Decode(&a); err != nil {
			return fmt.Errorf("the attribute %.256q: %w", name, err)
		}
		if !strings.HasPrefix(a.Type, "Binary") {
			attributes[name] = types.MessageAttributeValue{DataType: &a.Type, StringValue: &a.Value}
			continue
		}
		data, err := base64.StdEncoding.DecodeString(a.Value)
		if err != nil {
			return fmt.Errorf("the binary attribute %.256q: %w", name, err)
		}
		attributes[name] = types.MessageAttributeValue{DataType: &a.Type, BinaryValue: data}
	}
	return nil
}
