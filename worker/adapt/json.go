package adapt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/holdfast/holdfast/worker"
)

// JSON returns a handler that decodes each body into a new T, by the rules of
// [json.Unmarshal], and calls h. A body that does not decode fails without a
// call, and so does null, which would pass for a T with nothing set.
func JSON[T any](h func(ctx context.Context, v T) error) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		var v *T
		if err := decode(m.Body, &v); err != nil {
			return fmt.Errorf("adapt: the body is not JSON for %v: %w", reflect.TypeFor[T](), err)
		}
		if v == nil {
			return fmt.Errorf("adapt: the body is null, and not JSON for %v", reflect.TypeFor[T]())
		}
		return h(withMessage(ctx, m), *v)
	}
}

// decode skips the byte-order mark that comes with the text of a file saved on Windows.
func decode[T any](body string, v *T) error {
	err := json.Unmarshal([]byte(strings.TrimPrefix(body, "\uFEFF")), v)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("at byte %d: %w", syntax.Offset, err)
	}
	return err
}
