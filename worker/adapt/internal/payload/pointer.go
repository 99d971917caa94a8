// Package payload holds what packages adapt and s3payload must agree on: the body
// that points to a payload in S3, and how a streamed payload reaches a handler.
// It keeps the S3 SDK out of package adapt.
package payload

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Pointer says where an extended client has stored a message's real body.
type Pointer struct {
	Bucket string `json:"s3BucketName"`
	Key    string `json:"s3Key"`
}

// HasClass reports whether body starts as the pointers of AWS's own clients do: as
// an array whose first element names a Java class. The rest may be damaged.
func HasClass(body string) bool {
	rest, isArray := strings.CutPrefix(trim(body), "[")
	rest = strings.TrimSpace(rest)
	return isArray && (strings.HasPrefix(rest, `"software.amazon.payloadoffloading.PayloadS3Pointer"`) ||
		strings.HasPrefix(rest, `"com.amazon.sqs.javamessaging.MessageS3Pointer"`))
}

// Parse reads a pointer, which is an object, alone or in an array after a class name.
func Parse(body string) (Pointer, error) {
	var p Pointer
	var err error
	if text := trim(body); strings.HasPrefix(text, "[") {
		err = json.Unmarshal([]byte(text), &[2]any{new(string), &p})
	} else {
		err = json.Unmarshal([]byte(text), &p)
	}
	if err != nil {
		return Pointer{}, fmt.Errorf("it does not decode: %w", err)
	}
	if p.Bucket == "" || p.Key == "" {
		return Pointer{}, errors.New("it has no s3BucketName or no s3Key")
	}
	return p, nil
}

func trim(body string) string { return strings.TrimSpace(strings.TrimPrefix(body, "\uFEFF")) }
