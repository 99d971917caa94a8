// Package payload holds what packages adapt and s3payload must agree on: the body
// that points to a payload in S3, and how a streamed payload reaches a handler.
// It keeps the S3 SDK out of package adapt.
package payload

import (
	"errors"
	"fmt"
	"strings"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt/internal/jsonbody"
)

// Pointer says where an extended client has stored a message's real body.
type Pointer struct {
	Bucket string `json:"s3BucketName"`
	Key    string `json:"s3Key"`
}

// IsPointer reports whether m is marked as a pointer, by its body or by an attribute. The pointer may be damaged.
func IsPointer(m *worker.Message) bool {
	for name := range m.Attributes {
		if IsSizeAttribute(name) {
			return true
		}
	}
	return hasClass(m.Body)
}

// IsSizeAttribute knows the attribute by which extended clients mark a pointer.
func IsSizeAttribute(name string) bool {
	return name == "ExtendedPayloadSize" || name == "SQSLargePayloadSize"
}

// hasClass reports whether body starts as the pointers of AWS's own clients do: as
// an array whose first element names a Java class.
func hasClass(body string) bool {
	rest, isArray := strings.CutPrefix(jsonbody.Trim(body), "[")
	rest = strings.TrimSpace(rest)
	return isArray && (strings.HasPrefix(rest, `"software.amazon.payloadoffloading.PayloadS3Pointer"`) ||
		strings.HasPrefix(rest, `"com.amazon.sqs.javamessaging.MessageS3Pointer"`))
}

// Parse reads a pointer, which is an object, alone or in an array after a class name.
func Parse(body string) (Pointer, error) {
	var p Pointer
	var err error
	if strings.HasPrefix(jsonbody.Trim(body), "[") {
		err = jsonbody.Decode(body, &[2]any{new(string), &p})
	} else {
		err = jsonbody.Decode(body, &p)
	}
	if err != nil {
		return Pointer{}, fmt.Errorf("it does not decode: %w", err)
	}
	if p.Bucket == "" || p.Key == "" {
		return Pointer{}, errors.New("it has no s3BucketName or no s3Key")
	}
	return p, nil
}
