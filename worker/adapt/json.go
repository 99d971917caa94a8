package adapt

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/worker"
)

// envelopeFields are the names that only envelopes have, in lower case. A struct
// with one of them is meant to be given an envelope.
var envelopeFields = []string{"detail", "detail-type", "message", "topicarn", "records"}

// JSON returns a handler that decodes each body into a new T, by the rules of
// [json.Unmarshal], and calls h. A body that does not decode fails without a call.
//
// So does a body that would pass for a T with nothing set: null, or an envelope
// from SNS, EventBridge, S3 or an extended client. The error names the adapter that
// opens it. T is given the envelope itself if it is a map, an interface, a type that
// decodes itself, an empty struct, or a struct with a field named detail,
// detail-type, Message, TopicArn or Records.
func JSON[T any](h func(ctx context.Context, v T) error) worker.Handler {
	typ := reflect.TypeFor[T]()
	names := fieldNames(typ)
	takesEnvelopes := len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return slices.Contains(envelopeFields, name) })

	return func(ctx context.Context, m *worker.Message) error {
		var v *T
		if err := decode(m.Body, &v); err != nil {
			return readEnvelope(m.Body).withAdvice(fmt.Errorf("adapt: the body is not JSON for %v: %w", typ, err))
		}
		if v == nil {
			return fmt.Errorf("adapt: the body is null, and not JSON for %v", typ)
		}
		if !takesEnvelopes {
			if f, certain := readEnvelope(m.Body).format(); certain || f != noFormat && isZero(v) {
				return fmt.Errorf("adapt: the body is no %v: it is %s", typ, f)
			}
			// A rule that matches too much brings events of other types, which are as easily lost.
			if event, ok := FromEventBridge(ctx); ok && isZero(v) && !mentionsAny(m.Body, names) {
				return fmt.Errorf("adapt: the detail of the EventBridge event %.128q has no field of %v: narrow the rule's pattern", event.DetailType, typ)
			}
		}
		return h(withMessage(ctx, m), *v)
	}
}

// fieldNames returns, in lower case, the names that the decoder matches in t. It
// returns none unless t is a struct, or points to one, that is decoded field by field.
func fieldNames(t reflect.Type) []string {
	t = indirect(t)
	if t.Kind() != reflect.Struct || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return nil
	}
	var names []string
	structs := []reflect.Type{t} // and those that it embeds, which may embed it in turn
	for i := 0; i < len(structs); i++ {
		for f := range structs[i].Fields() {
			tag := f.Tag.Get("json")
			name, _, _ := strings.Cut(tag, ",")
			inner := indirect(f.Type)
			switch embedded := f.Anonymous && inner.Kind() == reflect.Struct; {
			case tag == "-" || !f.IsExported() && !embedded:
			case !embedded || name != "":
				names = append(names, strings.ToLower(cmp.Or(name, f.Name)))
			case !slices.Contains(structs, inner):
				structs = append(structs, inner)
			}
		}
	}
	return names
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// isZero reports whether nothing is set in the struct that v leads to.
func isZero[T any](v *T) bool {
	value := reflect.ValueOf(v)
	for value.Kind() == reflect.Pointer && !value.IsNil() {
		value = value.Elem()
	}
	return value.IsZero()
}

// mentionsAny tells a body that sets a field to zero from one that lacks it.
func mentionsAny(body string, names []string) bool {
	body = strings.ToLower(body)
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(body, `"`+name+`"`) })
}
