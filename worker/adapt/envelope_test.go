package adapt_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/adapt/s3payload"
)

const (
	barePointer = `{"S3Key":"k","S3BucketName":"payloads"}`
	pointerHead = `["software.amazon.payloadoffloading.PayloadS3Pointer",`
	pointer     = pointerHead + `{"s3BucketName":"payloads","s3Key":"k"}]`
)

// storedOrder is a bucket in which every object holds anOrder.
type storedOrder struct{ s3payload.Client }

func (storedOrder) GetObject(context.Context, *s3.GetObjectInput, ...func(*s3.Options)) (*s3.GetObjectOutput, error) {
	return &s3.GetObjectOutput{Body: io.NopCloser(strings.NewReader(anOrder)), ContentLength: aws.Int64(int64(len(anOrder)))}, nil
}

// adapterNames are the keys of adapters, in the order of the tables' columns.
var adapterNames = [5]string{"JSON", "SNS", "EventBridge", "S3", "s3payload"}

// adapters returns each way to read a message. done is told of each job, and whether anything was set in it.
func adapters(tb testing.TB, done func(set bool) error) map[string]worker.Handler {
	tb.Helper()
	typed := adapt.JSON(func(_ context.Context, p parcel) error { return done(p.Weight == 7) })
	fetching, err := s3payload.Handler(storedOrder{}, typed, s3payload.Config{Buckets: []string{"payloads"}})
	require.NoError(tb, err)
	return map[string]worker.Handler{
		"JSON": typed, "SNS": adapt.SNS(typed), "EventBridge": adapt.EventBridge(typed), "s3payload": fetching,
		"S3": adapt.S3(func(_ context.Context, e adapt.S3Event) error { return done(e.Bucket == "photos" && e.Key == "k") }),
	}
}

func TestEveryEnvelopeIsOpenedOrFailsWithItsAdapter(t *testing.T) {
	const (
		runs    = "(one job runs)"
		skipped = "(deleted with no job)"
		isSNS   = "it is an SNS envelope"
		isEB    = "it is an EventBridge event"
		isS3    = "it is an S3 event"
		isPtr   = "it is a pointer to a payload in S3"
		useSNS  = isSNS + ", which adapt.SNS opens"
		useEB   = isEB + ", which adapt.EventBridge opens"
		useS3   = "which adapt.S3 "
		usePtr  = isPtr + ", which s3payload.Handler fetches"
		notEB   = "not a whole EventBridge event"
		notS3   = "not a whole S3 event"
		noField = "it sets none of the fields Weight"
		notJSON = "it is not valid JSON at byte"
		narrow  = "narrow the rule's pattern"
	)
	type outcomes = [5]string // for each of adapterNames: one of the first two, or a part of the error
	all := func(s string) outcomes { return outcomes{s, s, s, s, s} }
	butJSON := func(s string) outcomes { return outcomes{useSNS, s, s, s, s} }
	foreign := outcomes{noField, noField, notEB, notS3, noField}
	const damaged = "a damaged SNS envelope: " + notJSON
	change := func(text, old, to string) string {
		require.Contains(t, text, old)
		return strings.Replace(text, old, to, 1)
	}
	comma := func(text string) string { return text[:len(text)-1] + "," + text[len(text)-1:] }
	sns, bridge, record := wrap(anOrder, ""), event("shop", "Order", anOrder), notification("k")
	s3Bridge := bridged("Object Created", "k", "")
	const size = `"MessageAttributes":{"ExtendedPayloadSize":{"Type":"Number","Value":"19"}},`

	for name, c := range map[string]struct {
		body string
		want outcomes
	}{
		"no envelope": {anOrder, outcomes{runs, runs, notEB, notS3, runs}},

		"SNS":                       {sns, outcomes{useSNS, runs, notEB, notS3, runs}},
		"SNS after a BOM":           {"\uFEFF" + sns, outcomes{useSNS, runs, notEB, notS3, runs}},
		"SNS test event":            {change(sns, "us-east-1:123456789012:orders", "EXAMPLE"), outcomes{useSNS, runs, notEB, notS3, runs}},
		"SNS with an odd time":      {change(sns, "2026-03-01T10:00:00.000Z", "today"), outcomes{useSNS, runs, notEB, notS3, runs}},
		"SNS in SNS":                {wrap(sns, ""), outcomes{useSNS, useSNS, isSNS, isSNS, useSNS}},
		"SNS, trailing comma":       {comma(sns), outcomes{notJSON, damaged, damaged, damaged, damaged}},
		"SNS, cut short":            {sns[:80], outcomes{notJSON, damaged, damaged, damaged, damaged}},
		"SNS, no Message":           {change(sns, `"Message" :`, `"Text" :`), butJSON("no text in Message")},
		"SNS, no Type":              {change(sns, `"Type"`, `"Kind"`), butJSON("want Notification")},
		"SNS, no MessageId":         {change(sns, "MessageId", "Other"), all("it is an altered SNS envelope")},
		"SNS, no TopicArn":          {change(sns, "TopicArn", "Other"), foreign},
		"SNS, a name for its ARN":   {change(sns, "arn:aws:sns:us-east-1:123456789012:", ""), all("it is an altered SNS envelope")},
		"SNS in lower case":         {strings.ToLower(sns), all("it is an altered SNS envelope")},
		"SNS, only Type, Message":   {`{"Type":"Notification","Message":"{}"}`, foreign},
		"SNS confirmation":          {change(sns, "Notification", "SubscriptionConfirmation"), butJSON("SubscribeURL confirms")},
		"SNS as Lambda is given it": {`{"Records":[{"EventSource":"aws:sns","Sns":` + sns + `}]}`, foreign},

		"EventBridge":                  {bridge, outcomes{useEB, useEB, runs, isEB, useEB}},
		"EventBridge, few fields":      {`{"detail-type":"Order","detail":` + anOrder + `}`, outcomes{useEB, useEB, runs, isEB, useEB}},
		"EventBridge, detail as text":  {event("shop", "Order", quote(anOrder)), outcomes{useEB, useEB, runs, isEB, useEB}},
		"EventBridge, an odd time":     {change(bridge, `"2026-03-01T10:00:00Z"`, "7"), outcomes{useEB, useEB, runs, isEB, useEB}},
		"EventBridge, no detail-type":  {change(bridge, "detail-type", "other"), outcomes{useEB, useEB, runs, isEB, useEB}},
		"EventBridge in SNS":           {wrap(bridge, ""), outcomes{useSNS, useEB, runs, isEB, useEB}},
		"EventBridge, no detail":       {change(bridge, `"detail":`, `"other":`), outcomes{useEB, useEB, "detail is missing", isEB, useEB}},
		"EventBridge, a null detail":   {event("shop", "Order", "null"), outcomes{useEB, useEB, "detail is missing", isEB, useEB}},
		"EventBridge, an empty detail": {event("shop", "Order", "{}"), outcomes{useEB, useEB, narrow, isEB, useEB}},
		"EventBridge, trailing comma":  {comma(bridge), all(notJSON)},
		"EventBridge, cut short":       {bridge[:60], all(notJSON)},

		"S3":                       {record, outcomes{useS3, useS3, isS3, runs, useS3}},
		"S3 in SNS":                {wrap(record, ""), outcomes{useSNS, useS3, isS3, runs, useS3}},
		"S3, a time with no zone":  {change(record, "000Z", "000"), outcomes{useS3, useS3, isS3, runs, useS3}},
		"S3 test event":            {s3TestEvent, outcomes{useS3, useS3, isS3, skipped, useS3}},
		"S3, no key":               {change(record, `"key"`, `"other"`), outcomes{useS3, useS3, isS3, "record 1 has no", useS3}},
		"S3, no records":           {`{"Records":[]}`, foreign},
		"S3, trailing comma":       {comma(record), all(notJSON)},
		"S3 test event, cut short": {s3TestEvent[:60], all(notJSON)},
		"S3 from EventBridge":      {s3Bridge, outcomes{useS3, useS3, narrow, runs, useS3}},
		"S3 from EventBridge, no key": {
			change(s3Bridge, `"key"`, `"other"`), outcomes{useS3, useS3, narrow, "no detail.object.key", useS3},
		},

		"pointer":               {pointer, outcomes{usePtr, usePtr, isPtr, isPtr, runs}},
		"pointer in SNS":        {wrap(pointer, size), outcomes{useSNS, usePtr, isPtr, isPtr, runs}},
		"bare pointer in SNS":   {wrap(barePointer, size), outcomes{useSNS, usePtr, isPtr, isPtr, runs}},
		"bare pointer, no size": {barePointer, foreign},
		"pointer, no key":       {change(pointer, "s3Key", "other"), outcomes{usePtr, usePtr, isPtr, isPtr, "no s3BucketName or no s3Key"}},
		"pointer, cut short":    {pointer[:70], outcomes{usePtr, usePtr, isPtr, isPtr, "does not decode"}},
	} {
		for i, adapter := range adapterNames {
			t.Run(name+"/"+adapter, func(t *testing.T) {
				var jobs []bool
				m := &worker.Message{Body: c.body}
				err := adapters(t, func(set bool) error {
					jobs = append(jobs, set)
					return nil
				})[adapter](t.Context(), m)

				assert.Equal(t, &worker.Message{Body: c.body}, m, "the worker's own message is unchanged")
				switch want := c.want[i]; want {
				case runs:
					assert.NoError(t, err)
					assert.Equal(t, []bool{true}, jobs)
				case skipped:
					assert.NoError(t, err)
					assert.Empty(t, jobs)
				default:
					assert.ErrorContains(t, err, want)
					assert.Empty(t, jobs)
				}
			})
		}
	}
}

// costlyBodies have SQS's greatest size, and as many small parts as fit where an adapter looks.
func costlyBodies() map[string]string {
	fill := func(prefix, part, suffix string) string {
		var b strings.Builder
		b.WriteString(prefix)
		for i := 0; b.Len() < sqsemu.MaxBody-len(part)-len(suffix)-8; i++ {
			b.WriteString(strings.Replace(part, "#", fmt.Sprintf("%x", i), 1))
		}
		return b.String() + suffix
	}
	const bridgeHead = `{"detail-type":"t","source":"aws.s3",`
	return map[string]string{
		"numbers for records":      fill(`{"Records":[`, `0,`, `0]}`),
		"empty records":            fill(`{"Records":[`, `{},`, `{}]}`),
		"good records, then bad":   fill(`{"Records":[`, `{"s3":{"bucket":{"name":"b"},"object":{"key":"k"}}},`, `0]}`),
		"odd records, then bad":    fill(`{"Records":[`, `{"eventTime":" x y","s3":{"bucket":{"name":"b"},"object":{"key":"+","size":{}}}},`, `0]}`),
		"wrong types in a record":  fill(`{"Records":[{`, `"s3":0,`, `"s3":0}]}`),
		"records in SNS":           fill(snsHead+`"Message":"{\"Records\":[`, `0,`, `0]}"}`),
		"good records in SNS":      fill(snsHead+`"Message":"{\"Records\":[`, `{\"s3\":{\"bucket\":{\"name\":\"b\"},\"object\":{\"key\":\"k\"}}},`, `0]}"}`),
		"wrong types in SNS":       fill(snsHead+`"Message":"{\"Records\":[{`, `\"s3\":0,`, `\"s3\":0}]}"}`),
		"many keys":                fill(`{"Records":0,`, `"#":0,`, `"":0}`),
		"many keys in SNS":         fill(snsHead+`"Message":"x",`, `"#":0,`, `"":0}`),
		"one key many times":       fill(`{"Records":0,`, `"id":0,`, `"":0}`),
		"many attributes":          fill(snsHead+`"Message":"x","MessageAttributes":{`, `"#":{},`, `"":0}}`),
		"one wrong attribute":      fill(snsHead+`"Message":"x","MessageAttributes":{"a":{`, `"type":0,`, `"":0}}}`),
		"a long Type":              fill(`{"TopicArn":"arn:aws:sns:t","MessageId":"1","Timestamp":"t","Message":"x","Type":"`, `X\n`, `"}`),
		"a long topic":             fill(`{"Type":"Notification","MessageId":"1","Timestamp":"t","TopicArn":"arn:aws:sns:`, `\n:`, `"}`),
		"a long time":              fill(`{"Type":"Notification","MessageId":"1","Message":"x","TopicArn":"arn:aws:sns:t","Timestamp":"`, `é`, `"}`),
		"many resources":           fill(bridgeHead+`"detail":{},"resources":[`, `0,`, `0]}`),
		"wrong types in a detail":  fill(bridgeHead+`"detail":{`, `"bucket":0,`, `"":0}}`),
		"a long pointer":           fill(pointerHead, `0,`, `0]`),
		"wrong types in a pointer": fill(pointerHead+"{", `"s3Key":0,`, `"":0}]`),
		"nesting":                  fill(`{"Records":`, `[`, ``),
	}
}

var errRan = errors.New("a job ran")

func assertCheapRefusal(t *testing.T, h worker.Handler, text string) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := h(t.Context(), &worker.Message{Body: text})
	runtime.ReadMemStats(&after)

	require.Error(t, err)
	assert.NotErrorIs(t, err, errRan)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(32<<20))
	assert.Less(t, len(err.Error()), 2048)
}

func TestS3RefusesHalfAMillionRecordsInUnder32MiB(t *testing.T) {
	assertCheapRefusal(t, adapt.S3(collect(new([]adapt.S3Event))), `{"Records":[`+strings.Repeat("0,", 500_000)+`0]}`)
}

func TestEveryAdapterRefusesAnyShapeInUnder32MiB(t *testing.T) {
	testenv.Slow(t)
	for name, text := range costlyBodies() {
		for adapter, h := range adapters(t, func(bool) error { return errRan }) {
			t.Run(name+"/"+adapter, func(t *testing.T) { assertCheapRefusal(t, h, text) })
		}
	}
}

func BenchmarkRefusal(b *testing.B) {
	for name, text := range costlyBodies() {
		for adapter, h := range adapters(b, func(bool) error { return errRan }) {
			b.Run(name+"/"+adapter, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					_ = h(b.Context(), &worker.Message{Body: text})
				}
			})
		}
	}
}

func FuzzEnvelopes(f *testing.F) {
	for _, seed := range []string{anOrder, wrap(pointer, ""), barePointer, bridged("Object Created", "k", ""), notification("k"), `{"TopicArn":"MessageId"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for adapter, h := range adapters(t, func(bool) error { return errRan }) {
			if err := h(t.Context(), &worker.Message{Body: text}); adapter != "S3" {
				require.Error(t, err, "%s deleted a message with no job", adapter)
			}
		}
		require.False(t, calls[parcel](wrap(text, "")), "no envelope passes for a job")
	})
}
