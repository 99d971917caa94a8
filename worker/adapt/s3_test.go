package adapt_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/workertest"
)

const s3TestEvent = `{"Service":"Amazon S3","Event":"s3:TestEvent","Time":"2026-03-01T10:00:00.000Z","Bucket":"photos","RequestId":"R","HostId":"H"}`

// notification has a record for each key, which is given as S3 encodes it.
func notification(keys ...string) string {
	records := make([]string, len(keys))
	for i, key := range keys {
		records[i] = fmt.Sprintf(`{"eventVersion":"2.1","eventSource":"aws:s3","awsRegion":"eu-west-1",
			"eventTime":"2026-03-01T10:00:00.000Z","eventName":"ObjectCreated:Put","s3":{"bucket":{"name":"photos"},
			"object":{"key":%s,"size":5000000000,"eTag":"e","versionId":"v","sequencer":"0A"}}}`, quote(key))
	}
	return `{"Records":[` + strings.Join(records, ",") + `]}`
}

func TestS3TestEventIsDeletedWithoutAJob(t *testing.T) {
	var seen []adapt.S3Event
	requireDone(t, adapt.S3(collect(&seen)), body(s3TestEvent))
	requireDone(t, adapt.S3(collect(&seen)), body(wrap(s3TestEvent, "")))
	assert.Empty(t, seen)
}

func TestS3KeysAreDecodedExactlyOnce(t *testing.T) {
	for sent, key := range map[string]string{
		"red+flower.jpg":    "red flower.jpg",
		"c%2B%2B/a%3D1.txt": "c++/a=1.txt",
		"100%25":            "100%",
		"a%2520b%252B":      "a%20b%2B",
		"%E6%B3%A8":         "注",
	} {
		want := adapt.S3Event{
			Name: "ObjectCreated:Put", Time: time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC), Region: "eu-west-1",
			Bucket: "photos", Key: key, Size: 5_000_000_000, VersionID: "v", ETag: "e", Sequencer: "0A",
		}
		var seen []adapt.S3Event
		h := adapt.S3(collect(&seen))
		requireDone(t, h, body(notification(sent)))
		requireDone(t, h, body(wrap(notification(sent), "")))
		requireDone(t, adapt.SNS(h), body(wrap(notification(sent), "")))
		assert.Equal(t, []adapt.S3Event{want, want, want}, seen)
	}
}

func TestOtherBodiesAreNotTakenForS3Events(t *testing.T) {
	for text, cause := range map[string]string{
		"photo.jpg":                "at byte 1",
		`{"Records":[]}`:           "no Records",
		`{"Event":"s3:TestEvent"}`: "no Records",
		`{"Records":[{"id":1}]}`:   "record 1 has no s3.bucket.name",
		notification("a", "100%"):  "the key of record 2",
	} {
		var seen []adapt.S3Event
		requireKept(t, adapt.S3(collect(&seen)), body(text), cause)
		assert.Empty(t, seen)
	}
}

func TestOneRecordsDiscardNeverDeletesAnothersRetry(t *testing.T) {
	var keys []string
	h := adapt.S3(func(_ context.Context, e adapt.S3Event) error {
		keys = append(keys, e.Key)
		return map[string]error{"discard": worker.Discard(nil), "fail": errors.New("busy")}[e.Key]
	})

	state, attempt := deliver(t, h, body(notification("discard", "good")))
	assert.Equal(t, workertest.Deleted, state)
	assert.Equal(t, worker.EventDiscarded, attempt.Outcome)
	assert.Equal(t, []string{"discard", "good"}, keys)

	requireKept(t, h, body(notification("discard", "fail", "good")), "2 of 3 S3 records are not done")
}

func TestSeveralRecordsErrorsAreAJoin(t *testing.T) {
	var q workertest.Queue
	id := q.Send(notification("a", "b"))
	require.NoError(t, q.Run(t.Context(), adapt.S3(func(ctx context.Context, _ adapt.S3Event) error {
		q.Stop(time.Hour)
		<-worker.Stopping(ctx)
		return worker.ErrShutdown
	}), worker.Config{}))
	assert.Equal(t, worker.EventInterrupted, q.Fate(id).Attempts[0].Outcome)

	state, _ := deliver(t, adapt.S3(func(context.Context, adapt.S3Event) error { return worker.Discard(nil) }), body(notification("a", "b")))
	assert.Equal(t, workertest.Deleted, state)

	attempt := requireKept(t, adapt.S3(func(_ context.Context, e adapt.S3Event) error {
		return worker.RetryAfter(time.Duration(len(e.Key))*time.Minute, nil)
	}), body(notification("a", "bbb", "cc")), "3 of 3")
	assert.ErrorContains(t, attempt.Err, "retry after 3m")
}

func TestS3JobNeedsOnlyItsBucketAndKey(t *testing.T) {
	ten := time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		record, object string
		want           adapt.S3Event
	}{
		{`"eventTime":"2026-03-01T10:00:00.000",`, ``, adapt.S3Event{Time: ten}},
		{`"eventTime":"2026-03-01 10:00:00Z",`, `"size":12.0,`, adapt.S3Event{Time: ten, Size: 12}},
		{`"eventTime":"2026-03-01T15:30:00+0530",`, `"size":"NaN",`, adapt.S3Event{Time: ten}},
		{`"eventTime":"yesterday","eventName":7,"awsRegion":{},`, ``, adapt.S3Event{}},
		{`"eventTime":1772359200,`, `"size":"12",`, adapt.S3Event{Size: 12}},
		{`"eventTime":"",`, `"size":1e99,"versionId":null,"eTag":5,"sequencer":[],`, adapt.S3Event{}},
	} {
		var seen []adapt.S3Event
		requireDone(t, adapt.S3(collect(&seen)), body(`{"Service":1,"Records":[{`+c.record+`"s3":{"bucket":{"name":"b"},"object":{`+c.object+`"key":"k"}}}]}`))
		c.want.Bucket, c.want.Key = "b", "k"
		assert.Equal(t, []adapt.S3Event{c.want}, seen)
	}
}

// bridged returns an S3 event as EventBridge sends it. more is empty, or further members of its detail.
func bridged(detailType, key, more string) string {
	return event("aws.s3", detailType, `{"version":"0",`+more+`"bucket":{"name":"photos"},
		"object":{"key":`+quote(key)+`,"size":5000000000,"etag":"e","version-id":"v","sequencer":"0A"}}`)
}

func TestS3EventIsTheSameFromEventBridge(t *testing.T) {
	const key = "100% red+blue%20.jpg"
	var seen []adapt.S3Event
	for _, text := range []string{notification(url.QueryEscape(key)), bridged("Object Created", key, ""), wrap(bridged("Object Created", key, ""), "")} {
		requireDone(t, adapt.S3(collect(&seen)), body(text))
	}
	assert.Equal(t, key, seen[0].Key)
	assert.Equal(t, []adapt.S3Event{seen[0], seen[0], seen[0]}, seen)
}

func TestS3EventFromEventBridgeHasANotificationsName(t *testing.T) {
	for name, text := range map[string]string{
		"ObjectCreated:Put":                       bridged("Object Created", "k", `"reason":"PutObject",`),
		"ObjectCreated:Post":                      bridged("Object Created", "k", `"reason":"POST Object",`),
		"ObjectCreated:Copy":                      bridged("Object Created", "k", `"reason":"CopyObject",`),
		"ObjectRemoved:Delete":                    bridged("Object Deleted", "k", `"reason":"DeleteObject","deletion-type":"Permanently Deleted",`),
		"LifecycleExpiration:DeleteMarkerCreated": bridged("Object Deleted", "k", `"reason":"Lifecycle Expiration","deletion-type":"Delete Marker Created",`),
		"ObjectTagging:Put":                       bridged("Object Tags Added", "k", ""),
		"Object Polished":                         bridged("Object Polished", "k", ""),
	} {
		var seen []adapt.S3Event
		requireDone(t, adapt.S3(collect(&seen)), body(text))
		assert.Equal(t, name, seen[0].Name)
	}
}

func TestCancelledJobRunsNoFurtherRecords(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	calls := 0
	err := adapt.S3(func(context.Context, adapt.S3Event) error {
		calls++
		cancel(worker.ErrShutdown)
		return worker.Discard(nil)
	})(ctx, &worker.Message{Body: notification("a", "b")})
	assert.Same(t, worker.ErrShutdown, err)
	assert.Equal(t, 1, calls)
}

func TestS3TakesTheLargestBody(t *testing.T) {
	whole, _ := largest(`{"padding":"`, `",`+notification("a")[1:])
	var seen []adapt.S3Event
	requireDone(t, adapt.S3(collect(&seen)), body(whole))
	assert.Len(t, seen, 1)
}

func FuzzS3(f *testing.F) {
	for _, seed := range []string{s3TestEvent, notification("a+b%2B", "%"), wrap(notification("a"), ""), bridged("Object Created", "a", ""), "a %20+="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var seen []adapt.S3Event
		h := adapt.S3(collect(&seen))
		if h(context.Background(), &worker.Message{Body: text}) == nil && len(seen) == 0 && !strings.Contains(text, `\u`) {
			require.Contains(t, text, "s3:TestEvent", "nothing else is deleted without a job")
		}
		for _, e := range seen {
			require.True(t, e.Bucket != "" && e.Key != "")
		}
		if text != "" {
			require.NoError(t, h(context.Background(), &worker.Message{Body: notification(url.QueryEscape(text))}))
			require.Equal(t, text, seen[len(seen)-1].Key)
		}
	})
}
