package adapt

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/holdfast/holdfast/worker"
)

// S3Event is what happened to one object. Later releases may add fields.
type S3Event struct {
	// Name is the kind of event, such as "ObjectCreated:Put".
	Name   string    `json:"name"`
	Time   time.Time `json:"time"`
	Region string    `json:"region"`
	Bucket string    `json:"bucket"`
	// Key is decoded, and ready for GetObject.
	Key       string `json:"key"`
	Size      int64  `json:"size"`
	VersionID string `json:"versionId"`
	ETag      string `json:"eTag"`
	// Sequencer orders the writes and deletes of one key, which may arrive out of order.
	Sequencer string `json:"sequencer"`
}

// S3 returns a handler that calls h for each record of an S3 event
// notification, sent straight to the queue or through SNS. The test event that
// S3 sends when a notification is set up is deleted without a call. Any other body fails.
//
// Of several records, each gets its call. If h fails for one, that error settles
// the message. If it fails for more, the message is retried whatever the errors are.
func S3(h func(ctx context.Context, e S3Event) error) worker.Handler {
	return SNS(func(ctx context.Context, m *worker.Message) error {
		events, err := parseS3(m.Body)
		if err != nil {
			return fmt.Errorf("adapt: the body is not an S3 event notification: %w", err)
		}
		ctx = withMessage(ctx, m)
		var failures []error
		for _, e := range events {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err := h(ctx, e); err != nil {
				failures = append(failures, err)
			}
		}
		if len(failures) > 1 { // only as text, or one record's Discard would delete the others' retries
			return fmt.Errorf("adapt: %d of %d S3 records failed: %s", len(failures), len(events), errors.Join(failures...).Error())
		}
		return errors.Join(failures...)
	})
}

type s3Notification struct {
	Service, Event string // of the test event
	Records        []struct {
		EventName, AWSRegion string
		EventTime            time.Time
		S3                   struct {
			Bucket struct{ Name string }
			Object struct {
				Key, VersionID, ETag, Sequencer string
				Size                            int64
			}
		}
	}
}

// parseS3 returns no events, and no error, only for the test event.
func parseS3(body string) ([]S3Event, error) {
	var n s3Notification
	if err := decode(body, &n); err != nil {
		return nil, err
	}
	if len(n.Records) == 0 {
		if n.Service == "Amazon S3" && n.Event == "s3:TestEvent" {
			return nil, nil
		}
		return nil, errors.New("it has no Records")
	}
	events := make([]S3Event, len(n.Records))
	for i, r := range n.Records {
		object := r.S3.Object
		key, err := url.QueryUnescape(object.Key) // S3 encodes a key as a form does, with + for a space
		if err != nil {
			return nil, fmt.Errorf("the key of record %d: %w", i+1, err)
		}
		if r.S3.Bucket.Name == "" || key == "" {
			return nil, fmt.Errorf("record %d has no s3.bucket.name or no s3.object.key", i+1)
		}
		events[i] = S3Event{
			Name: r.EventName, Time: r.EventTime, Region: r.AWSRegion, Bucket: r.S3.Bucket.Name,
			Key: key, Size: object.Size, VersionID: object.VersionID, ETag: object.ETag, Sequencer: object.Sequencer,
		}
	}
	return events, nil
}
