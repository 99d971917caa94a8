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

	requireKept(t, h, body(notification("discard", "fail", "good")), "2 of 3 S3 records failed")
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
	for _, seed := range []string{s3TestEvent, notification("a+b%2B", "%"), wrap(notification("a"), ""), "a %20+="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var seen []adapt.S3Event
		h := adapt.S3(collect(&seen))
		if h(context.Background(), &worker.Message{Body: text}) == nil && len(seen) == 0 && !strings.Contains(text, `\u`) {
			require.Contains(t, text, "s3:TestEvent", "nothing else is deleted without a job")
		}
		if text != "" {
			require.NoError(t, h(context.Background(), &worker.Message{Body: notification(url.QueryEscape(text))}))
			require.Equal(t, text, seen[len(seen)-1].Key)
		}
	})
}
