package worker

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// These two attributes are stored in users' queues, so every later release must read them.
const (
	copyAttribute   = "holdfast"
	reasonAttribute = "holdfast-reason"
)

// copyRecord is version 1 of the holdfast attribute, which a copy carries as JSON.
// docs/checkpoints.md describes it. Fields that this release does not know are skipped.
type copyRecord struct {
	Version    int    `json:"version"`
	Queue      string `json:"queue"`      // its ARN
	BodySHA256 string `json:"bodySha256"` // in lower-case hex
	FirstID    string `json:"firstId"`
	FirstSent  int64  `json:"firstSent"` // in Unix milliseconds
	Copies     int    `json:"copies"`    // in a row with no change of checkpoint
	Checkpoint []byte `json:"checkpoint"`
}

const (
	copyVersion = 1
	// maxIDLength is SQS's limit for a message id.
	maxIDLength = 100
	// maxRecordOverhead is more than a record takes without its checkpoint, with the attribute's name and type.
	maxRecordOverhead = 512
)

// parseCopyRecord reads the attribute. Its version is 0 if the attribute is not one of Holdfast's.
func parseCopyRecord(a types.MessageAttributeValue) (r copyRecord) {
	if err := json.Unmarshal([]byte(aws.ToString(a.StringValue)), &r); err != nil {
		return copyRecord{}
	}
	return r
}

// describes reports whether r is whole, and was written for this body on this queue. Handlers
// forward attributes to other messages, which must not resume from this one's checkpoint.
func (r copyRecord) describes(body string, isQueue func(arn string) bool) bool {
	return r.Version == copyVersion && r.FirstID != "" && len(r.FirstID) <= maxIDLength && r.FirstSent > 0 && r.Copies >= 0 &&
		len(r.Checkpoint) <= maxCheckpoint && isQueue(r.Queue) && r.BodySHA256 == hashBody(body)
}

func (r copyRecord) attribute() types.MessageAttributeValue {
	text, _ := json.Marshal(r) // strings, numbers and bytes cannot fail
	return stringAttribute(string(text))
}

func hashBody(body string) string {
	sum := sha256.Sum256([]byte(body))
	return hex.EncodeToString(sum[:])
}

func stringAttribute(value string) types.MessageAttributeValue {
	return types.MessageAttributeValue{DataType: aws.String("String"), StringValue: &value}
}
