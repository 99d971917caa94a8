package adapt

import (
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
	"github.com/holdfast/holdfast/worker/adapt/internal/jsonbody"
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
		if e.isDamagedSNS() {
			return fmt.Errorf("adapt: the body is a damaged SNS envelope: %w", e.broken)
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

// isDamagedSNS knows an object that does not decode by the names in its text.
func (e *envelope) isDamagedSNS() bool {
	return e.broken != nil && strings.HasPrefix(jsonbody.Trim(e.body), "{") &&
		count(e.mentions("Notification"), e.mentions("MessageId"), e.mentions("TopicArn")) >= 2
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
		return nil, errors.New("the message is about a subscription to an SNS topic, and no job: its SubscribeURL confirms the subscription")
	case kind != "notification":
		return nil, errors.New("the body has the fields of an SNS envelope, but another Type: want Notification")
	case m.Body == "":
		return nil, errors.New("the SNS notification has no text in Message")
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
	n := 0
	for name, text := range jsonbody.Members(published) {
		if n++; n > maxPublishedAttributes {
			return fmt.Errorf("there are more than %d", maxPublishedAttributes)
		}
		var a struct{ Type, Value string }
		if json.Unmarshal(text, &a) != nil {
			return fmt.Errorf("the attribute %.256q has no text in Type and Value", name)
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
