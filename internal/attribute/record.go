package attribute

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

const (
	// Version is the version of [Record] that this release reads and writes.
	Version = 1
	// MaxCheckpoint is a small part of the smallest usual message size limit, and room for any position in a job.
	MaxCheckpoint = 16 << 10
	// MaxLastError is the most bytes in [Record.LastError].
	MaxLastError = 256
	// maxIDLength is SQS's limit for a message id.
	maxIDLength = 100
	// redrivenAfter is longer than a send can take, even between clocks that disagree.
	redrivenAfter = 5 * time.Minute
)

// Record is the JSON in the attribute [Copy]. A reader skips fields that it does not
// know. Times are Unix milliseconds, and 0 is none.
type Record struct {
	Version    int    `json:"version"`
	Queue      string `json:"queue"`      // the ARN of the queue that the job belongs to
	BodySHA256 string `json:"bodySha256"` // in lower-case hex
	FirstID    string `json:"firstId"`
	FirstSent  int64  `json:"firstSent"`
	Copies     int    `json:"copies"` // hand-backs in a row with no new checkpoint
	Checkpoint []byte `json:"checkpoint"`

	Written      int64  `json:"written,omitempty"`      // when this record was
	NotBefore    int64  `json:"notBefore,omitempty"`    // the job must not run before this
	FailingSince int64  `json:"failingSince,omitempty"` // when the job's RetryFor began
	Restarts     int    `json:"restarts,omitempty"`     // failures that came with a new checkpoint
	Receives     int    `json:"receives,omitempty"`     // that failures used before this copy
	LastError    string `json:"lastError,omitempty"`
}

// ReadRecord returns the record among attributes. Its Version is 0 if there is none,
// or if the attribute of that name is the user's own.
func ReadRecord(attributes Map) Record {
	text := Text(attributes, Copy)
	if text == "" { // as for most messages, which are spared the heap
		return Record{}
	}
	var r Record
	if json.Unmarshal([]byte(text), &r) != nil {
		return Record{}
	}
	return r
}

// Describes reports whether r is whole, and was written for this body. Handlers forward attributes to other
// messages, which must not resume from this one's checkpoint, so a caller checks Queue as well.
func (r Record) Describes(body string) bool {
	return r.Version == Version && r.FirstID != "" && len(r.FirstID) <= maxIDLength && r.FirstSent > 0 &&
		min(r.Copies, r.Restarts, r.Receives) >= 0 && len(r.Checkpoint) <= MaxCheckpoint && r.BodySHA256 == HashBody(body)
}

// Redriven reports whether a message that SQS got at sent has come back from a dead-letter queue with r.
func (r Record) Redriven(sent time.Time) bool {
	return r.Written > 0 && sent.Sub(time.UnixMilli(r.Written)) > redrivenAfter
}

// Afresh returns r for a job that was redriven at sent. It keeps its id and its
// checkpoint, and starts its age, its retries and its counts again.
func (r Record) Afresh(sent time.Time) Record {
	return Record{
		Version: r.Version, Queue: r.Queue, BodySHA256: r.BodySHA256, FirstID: r.FirstID, Checkpoint: r.Checkpoint,
		FirstSent: sent.UnixMilli(), Written: sent.UnixMilli(),
	}
}

// Value returns r as an attribute.
func (r Record) Value() types.MessageAttributeValue {
	text, _ := json.Marshal(r) // strings, numbers and bytes cannot fail
	return String(string(text))
}

// HashBody returns the [Record.BodySHA256] of body.
func HashBody(body string) string {
	sum := sha256.Sum256([]byte(body))
	return hex.EncodeToString(sum[:])
}
