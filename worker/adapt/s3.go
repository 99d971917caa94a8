package adapt

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt/internal/jsonbody"
)

// S3Event is what happened to one object. Bucket and Key are always set. Any other
// field is zero if the event lacks it, or has it in a form that cannot be read.
// Later releases may add fields.
type S3Event struct {
	// Name is the kind of event, such as "ObjectCreated:Put". An event from
	// EventBridge has the name that a notification would give it.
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

// S3 returns a handler that calls h for each object in an S3 event, which is a
// notification or an EventBridge event, sent straight to the queue or through SNS.
// The test event that S3 sends when a notification is set up is deleted without a
// call. Any other body fails.
//
// Of several records, each gets its call, and their errors are joined: the message is
// discarded or dead-lettered only if no record wants a retry. A retry repeats them all,
// each from its start, since the message's one checkpoint cannot say whose it is.
func S3(h func(ctx context.Context, e S3Event) error) worker.Handler {
	return SNS(func(ctx context.Context, m *worker.Message) error {
		e := readEnvelope(m.Body)
		events, err := e.s3Events()
		if err != nil {
			return e.refuse(m, "S3 event", err)
		}
		if e.isEventBridge() {
			ctx = e.withEvent(ctx)
		}
		if len(events) > 1 {
			m = new(*m)
			m.Checkpoint = nil
		}
		ctx = withMessage(ctx, m)
		var failures []error
		for _, event := range events {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err := h(ctx, event); err != nil {
				failures = append(failures, err)
			}
		}
		switch len(failures) {
		case 0:
			return nil
		case 1:
			return failures[0]
		}
		return fmt.Errorf("adapt: %d of %d S3 records are not done: %w", len(failures), len(events), errors.Join(failures...))
	})
}

// isS3 knows a notification by its first record.
func (e *envelope) isS3() bool {
	for _, text := range jsonbody.Members(e.Records) {
		var first struct{ S3 field }
		var entity struct{ Bucket field }
		return json.Unmarshal(text, &first) == nil && json.Unmarshal(first.S3, &entity) == nil && entity.Bucket.startsWith('{')
	}
	return e.isS3TestEvent()
}

func (e *envelope) isS3TestEvent() bool {
	return e.Service.text() == "Amazon S3" && e.Event.text() == "s3:TestEvent"
}

// s3Events returns no events, and no error, only for the test event.
func (e *envelope) s3Events() ([]S3Event, error) {
	switch {
	case e.broken != nil:
		return nil, e.broken
	case e.isEventBridge():
		event, err := e.bridgedS3Event()
		return []S3Event{event}, err
	}
	events, err := parseRecords(e.Records)
	if err == nil && len(events) == 0 && !e.isS3TestEvent() {
		return nil, errors.New("it has no Records")
	}
	return events, err
}

type s3Record struct {
	EventName, EventTime, AWSRegion field
	S3                              s3Entity
}

// s3Entity is a record's s3, or an EventBridge event's detail.
type s3Entity struct {
	Bucket struct{ Name field }
	Object struct {
		Key, Size, ETag, Sequencer, VersionID field
		BridgedVersionID                      field `json:"version-id"`
	}
}

func (s *s3Entity) event() S3Event {
	o := &s.Object
	return S3Event{
		Bucket: s.Bucket.Name.text(), Key: o.Key.text(), Size: o.Size.integer(),
		VersionID: cmp.Or(o.VersionID.text(), o.BridgedVersionID.text()), ETag: o.ETag.text(), Sequencer: o.Sequencer.text(),
	}
}

// parseRecords decodes records one by one, and stops at the first that is wrong.
func parseRecords(list field) ([]S3Event, error) {
	if !list.startsWith('[') {
		return nil, nil
	}
	var events []S3Event
	var r s3Record
	records := json.NewDecoder(bytes.NewReader(list))
	_, _ = records.Token() // the bracket
	for records.More() {
		r = s3Record{}
		err := records.Decode(&r)
		event := r.S3.event()
		if err != nil || event.Bucket == "" || event.Key == "" {
			return nil, fmt.Errorf("record %d has no s3.bucket.name or no s3.object.key", len(events)+1)
		}
		if event.Key, err = url.QueryUnescape(event.Key); err != nil { // S3 encodes a key as a form does, with + for a space
			return nil, fmt.Errorf("the key of record %d is not URL-encoded", len(events)+1)
		}
		event.Name, event.Time, event.Region = r.EventName.text(), r.EventTime.time(), r.AWSRegion.text()
		events = append(events, event)
	}
	return events, nil
}

// bridgedS3Event leaves the key as it is: unlike a notification's, it is not URL-encoded.
func (e *envelope) bridgedS3Event() (S3Event, error) {
	if e.Source.text() != "aws.s3" {
		return S3Event{}, errors.New("its source is not aws.s3")
	}
	var detail struct {
		s3Entity
		Reason       field
		DeletionType field `json:"deletion-type"`
	}
	err := json.Unmarshal(e.Detail, &detail)
	event := detail.event()
	if err != nil || event.Bucket == "" || event.Key == "" {
		return S3Event{}, errors.New("it has no detail.bucket.name or no detail.object.key")
	}
	event.Name = notificationName(e.DetailType.text(), detail.Reason.text(), detail.DeletionType.text())
	event.Time, event.Region = e.Time.time(), e.Region.text()
	return event, nil
}

// From the S3 user guide's "Amazon EventBridge mapping and troubleshooting".
var (
	namesByDetailType = map[string]string{
		"Object Restore Initiated":     "ObjectRestore:Post",
		"Object Restore Completed":     "ObjectRestore:Completed",
		"Object Restore Expired":       "ObjectRestore:Delete",
		"Object Storage Class Changed": "LifecycleTransition",
		"Object Access Tier Changed":   "IntelligentTiering",
		"Object Tags Added":            "ObjectTagging:Put",
		"Object Tags Deleted":          "ObjectTagging:Delete",
		"Object ACL Updated":           "ObjectAcl:Put",
	}
	creationsByReason = map[string]string{"POST Object": "Post", "CopyObject": "Copy", "CompleteMultipartUpload": "CompleteMultipartUpload"}
)

// notificationName lets one handler serve both forms. A detail type that it does not know is its own name.
func notificationName(detailType, reason, deletionType string) string {
	switch detailType {
	case "Object Created":
		return "ObjectCreated:" + cmp.Or(creationsByReason[reason], "Put")
	case "Object Deleted":
		cause, effect := "ObjectRemoved", "Delete"
		if reason == "Lifecycle Expiration" {
			cause = "LifecycleExpiration"
		}
		if deletionType == "Delete Marker Created" {
			effect = "DeleteMarkerCreated"
		}
		return cause + ":" + effect
	}
	return cmp.Or(namesByDetailType[detailType], detailType)
}
