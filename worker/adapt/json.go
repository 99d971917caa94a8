package adapt

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt/internal/jsonbody"
)

// JSON returns a handler that decodes each body into a new T, by the rules of
// [encoding/json.Unmarshal], and calls h. [Message] gives h the rest of the message.
// A body that does not decode fails without a call. The error names the field, and never its value.
//
// A body that was not written for T fails too, since it would pass for a job with nothing set:
//
//   - an object that has keys, none of which the struct knows, alone or in a list;
//   - an envelope from SNS, EventBridge, S3 or an extended client, unless all of the
//     struct's fields are the envelope's. The error names the adapter that opens it;
//   - null, unless T is a slice, and an EventBridge event whose detail is empty.
//
// A map, an interface, an empty struct and a type that decodes itself are given any body but null.
func JSON[T any](h func(ctx context.Context, v T) error) worker.Handler {
	typ := reflect.TypeFor[T]()
	shape := jsonbody.ShapeOf(typ)
	return func(ctx context.Context, m *worker.Message) error {
		var v T
		err := jsonbody.Decode(m.Body, &v)
		if err == nil {
			err = checkShape(ctx, m.Body, typ, shape)
		}
		if err = checkEnvelope(m, shape, err); err != nil {
			return fmt.Errorf("adapt: the body is no %s: %w", typeName(typ), err)
		}
		return h(withMessage(ctx, m), v)
	}
}

// checkShape says why a body that has decoded as a typ was not written for one.
func checkShape(ctx context.Context, body string, typ reflect.Type, shape *jsonbody.Shape) error {
	_, inEvent := FromEventBridge(ctx)
	switch fits, keys := shape.Fits(body), shape.Keys(); {
	case jsonbody.Trim(body) == "null" && typ.Kind() != reflect.Slice: // a nil slice encodes as null
		return errors.New("it is null")
	case inEvent && len(keys) > 0 && (!fits || jsonbody.IsEmptyObject(body)):
		return errors.New("the EventBridge event's detail sets no field: narrow the rule's pattern")
	case !fits && len(keys) > 0:
		return fmt.Errorf("it sets none of the fields %s", strings.Join(keys, ", "))
	case !fits:
		return errors.New("one of its elements sets no field")
	}
	return nil
}

// checkEnvelope refuses an envelope that lacks one of a struct's keys. Otherwise
// it returns err, which is what else is wrong with the body, with any advice added.
func checkEnvelope(m *worker.Message, shape *jsonbody.Shape, err error) error {
	if err == nil && len(shape.Keys()) == 0 {
		return nil
	}
	switch f := readEnvelope(m.Body).formatOf(m); {
	case f == nil:
	case !f.mayHave(shape.Missing(m.Body)):
		return fmt.Errorf("it is %s, which %s", f.name, f.opener)
	case err != nil:
		return fmt.Errorf("%w; it is %s, which %s", err, f.name, f.opener)
	}
	return err
}

// typeName keeps a struct that has no name from crowding out the rest of an error.
func typeName(t reflect.Type) string {
	name, _, _ := strings.Cut(t.String(), " {")
	return name
}
