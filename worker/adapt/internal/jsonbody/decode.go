// Package jsonbody decodes a message's JSON as package encoding/json does, with two differences.
// Its errors name a place and never a value, since they reach logs and the queue. And a [Shape]
// tells a body that was written for a type from one that the decoder would ignore without a word.
package jsonbody

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/holdfast/holdfast/internal/redact"
)

// Trim returns body without the space around it, and without the byte-order mark of a file saved on Windows.
func Trim(body string) string { return strings.Trim(strings.TrimPrefix(body, "\uFEFF"), " \t\r\n") }

// Decode is [json.Unmarshal] of body into the pointer v. Its error wraps the decoder's, and repeats nothing of body.
func Decode(body string, v any) error {
	switch {
	case strings.HasPrefix(body, "\x1f\x8b"), strings.HasPrefix(body, "H4sI"): // the second is the first in base64
		return errors.New("it is compressed with gzip: decompress it first, or have the sender not compress it")
	case !utf8.ValidString(body): // which the decoder would garble. Only a payload from S3 can be so.
		return errors.New("it is not UTF-8 text")
	}
	text := []byte(strings.TrimPrefix(body, "\uFEFF"))
	err := json.Unmarshal(text, v)
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && !json.Valid(text) {
		return redact.WithText(fmt.Sprintf("it is not valid JSON at byte %d of %d", syntax.Offset, len(text)), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ") // a number follows its kind
		return redact.WithText(fmt.Sprintf("%s has a JSON %s that does not fit %v", place(mismatch.Field), kind, mismatch.Type), err)
	}
	// A time, or another type that decodes itself, quotes the value and does not say where it was.
	path, t := ShapeOf(reflect.TypeOf(v)).blame(text, maxDepth)
	return redact.WithText(fmt.Sprintf("%s has a value that does not fit %v", place(strings.Join(path, ".")), t), err)
}

func place(field string) string {
	if field == "" {
		return "it"
	}
	return "the field " + field
}

// blame returns the path and the type of the innermost field that keeps text from decoding.
func (s *Shape) blame(text []byte, depth int) (path []string, t reflect.Type) {
	if depth == 0 {
		return nil, s.typ
	}
	fails := func(text []byte, t reflect.Type) bool { return json.Unmarshal(text, reflect.New(t).Interface()) != nil }
	if s.element != nil {
		for _, element := range Members(text) {
			if fails(element, s.element.typ) {
				return s.element.blame(element, depth-1)
			}
		}
	}
	for f, value := range s.values(text) {
		// The value is tried inside its struct, so that options such as ",string" hold.
		if value != nil && fails(fmt.Appendf(nil, "{%q:%s}", f.name, value), s.typ) {
			path, t = f.shape.blame(value, depth-1)
			return append([]string{f.name}, path...), t
		}
	}
	return nil, s.typ
}
