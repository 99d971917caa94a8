//go:build interop

package interop_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/adapt/s3payload"
)

// producer has moto's SNS, EventBridge and S3 send to a queue, so that each envelope is moto's work.
type producer struct {
	probedQueue
	cfg aws.Config
	s3  *s3.Client
}

func newProducer(t *testing.T, cfg aws.Config, name string) producer {
	p := producer{(&probe{sqs.NewFromConfig(cfg), t, name}).queue("", nil), cfg, s3.NewFromConfig(cfg)}
	_, err := p.s3.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &name})
	require.NoError(t, err)
	return p
}

// call stands in for a service's SDK. moto finds the service in the signature's scope, and checks no more of it.
func (p producer) call(service string, header http.Header, body string) {
	r, err := http.NewRequestWithContext(p.t.Context(), http.MethodPost, *p.cfg.BaseEndpoint, strings.NewReader(body))
	require.NoError(p.t, err)
	r.Header = header
	r.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20260301/us-east-1/"+service+"/aws4_request, SignedHeaders=host, Signature=0")
	reply, err := p.cfg.HTTPClient.Do(r)
	require.NoError(p.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(p.t, err)
	require.Equal(p.t, http.StatusOK, reply.StatusCode, "%s", text)
}

// sns takes its parameters as names and values in turn.
func (p producer) sns(action string, parameters ...string) {
	form := url.Values{"Action": {action}}
	for i := 0; i < len(parameters); i += 2 {
		form.Set(parameters[i], parameters[i+1])
	}
	p.call("sns", http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}, form.Encode())
}

func (p producer) events(action, input string) {
	p.call("events", http.Header{"Content-Type": {"application/x-amz-json-1.1"}, "X-Amz-Target": {"AWSEvents." + action}}, input)
}

// topic returns the ARN of a new topic, to which the queue subscribes.
func (p producer) topic() string {
	topic := "arn:aws:sns:us-east-1:123456789012:" + p.name
	p.sns("CreateTopic", "Name", p.name)
	p.sns("Subscribe", "TopicArn", topic, "Protocol", "sqs", "Endpoint", p.attribute("QueueArn"))
	return topic
}

// rule sends the queue the events that match pattern.
func (p producer) rule(pattern string) {
	p.events("PutRule", fmt.Sprintf(`{"Name":%q,"EventPattern":%q}`, p.name, pattern))
	p.events("PutTargets", fmt.Sprintf(`{"Rule":%q,"Targets":[{"Id":"queue","Arn":%q}]}`, p.name, p.attribute("QueueArn")))
}

func (p producer) notify(how s3types.NotificationConfiguration) {
	_, err := p.s3.PutBucketNotificationConfiguration(p.t.Context(), &s3.PutBucketNotificationConfigurationInput{Bucket: &p.name, NotificationConfiguration: &how})
	require.NoError(p.t, err)
}

func (p producer) upload(key, content string) {
	_, err := p.s3.PutObject(p.t.Context(), &s3.PutObjectInput{Bucket: &p.name, Key: &key, Body: strings.NewReader(content)})
	require.NoError(p.t, err)
}

func (p producer) pointerTo(key string) string {
	return fmt.Sprintf(`["software.amazon.payloadoffloading.PayloadS3Pointer",{"s3BucketName":%q,"s3Key":%q}]`, p.name, key)
}

// work runs a worker until it has handled as many messages as the queue holds now. None may fail.
func (p producer) work(h worker.Handler) {
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	waiting, handled := p.attribute("ApproximateNumberOfMessages"), 0
	require.NotEqual(p.t, "0", waiting, "moto sent nothing")
	w, err := worker.New(p.Client, func(ctx context.Context, m *worker.Message) error {
		err := h(ctx, m)
		assert.NoError(p.t, err, m.Body)
		if handled++; fmt.Sprint(handled) == waiting {
			cancel()
		}
		return err
	}, worker.Config{Queue: *p.url})
	require.NoError(p.t, err)
	require.NoError(p.t, w.Run(ctx))
	assert.Equal(p.t, "0 visible, 0 in flight", p.depth())
}

func TestEnvelopesThatMotoMadeReachAHandler(t *testing.T) {
	cfg := moto(t)
	type order struct{ ID int }
	created := []s3types.Event{"s3:ObjectCreated:*"}

	for name, configure := range map[string]func(p producer){
		"s3-direct": func(p producer) {
			p.notify(s3types.NotificationConfiguration{QueueConfigurations: []s3types.QueueConfiguration{{QueueArn: new(p.attribute("QueueArn")), Events: created}}})
		},
		"s3-through-sns": func(p producer) {
			p.notify(s3types.NotificationConfiguration{TopicConfigurations: []s3types.TopicConfiguration{{TopicArn: new(p.topic()), Events: created}}})
		},
		"s3-through-eventbridge": func(p producer) {
			p.rule(`{"source":["aws.s3"],"detail-type":["Object Created"],"detail":{"bucket":{"name":["` + p.name + `"]}}}`)
			p.notify(s3types.NotificationConfiguration{EventBridgeConfiguration: &s3types.EventBridgeConfiguration{}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const key = "red flower+1=100%.jpg"
			p := newProducer(t, cfg, name)
			configure(p)
			p.upload(key, "12345")
			var seen []string
			p.work(adapt.S3(func(_ context.Context, e adapt.S3Event) error {
				seen = append(seen, fmt.Sprint(e.Name, "|", e.Bucket, "|", e.Key, "|", e.Size))
				return nil
			}))
			assert.Equal(t, []string{"ObjectCreated:Put|" + name + "|" + key + "|5"}, seen)
		})
	}

	t.Run("sns", func(t *testing.T) {
		t.Parallel()
		p := newProducer(t, cfg, "orders")
		topic := p.topic()
		p.upload("large", `{"id": 8}`)
		p.sns("Publish", "TopicArn", topic, "Subject", "small", "Message", `{"id": 7}`)
		p.sns("Publish", "TopicArn", topic, "Subject", "stored", "Message", `{"S3Key":"large","S3BucketName":"orders"}`,
			"MessageAttributes.entry.1.Name", "ExtendedPayloadSize", "MessageAttributes.entry.1.Value.DataType", "Number", "MessageAttributes.entry.1.Value.StringValue", "9")
		var seen []string
		h, err := s3payload.Handler(p.s3, adapt.JSON(func(ctx context.Context, o order) error {
			envelope, _ := adapt.FromSNS(ctx)
			seen = append(seen, fmt.Sprint(envelope.TopicARN, "|", envelope.Subject, "|", o.ID))
			return nil
		}), s3payload.Config{Buckets: []string{"orders"}})
		require.NoError(t, err)
		p.work(h)
		assert.ElementsMatch(t, []string{topic + "|small|7", topic + "|stored|8"}, seen)
	})

	t.Run("eventbridge", func(t *testing.T) {
		t.Parallel()
		p := newProducer(t, cfg, "shop")
		p.rule(`{"source":["shop"]}`)
		p.events("PutEvents", `{"Entries":[{"Source":"shop","DetailType":"Order placed","Detail":"{\"id\":7}"}]}`)
		var seen []string
		p.work(adapt.EventBridge(adapt.JSON(func(ctx context.Context, o order) error {
			event, _ := adapt.FromEventBridge(ctx)
			seen = append(seen, fmt.Sprint(event.Source, "|", event.DetailType, "|", o.ID))
			return nil
		})))
		assert.Equal(t, []string{"shop|Order placed|7"}, seen)
	})
}
