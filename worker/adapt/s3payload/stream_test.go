package s3payload_test

import (
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/adapt/s3payload"
	"github.com/holdfast/holdfast/worker/workertest"
)

func TestCancelledPostStillGetsItsWholePayload(t *testing.T) {
	content := strings.Repeat("x", 16<<20) // more than the sockets hold
	ctx, cancel := context.WithCancelCause(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel(worker.ErrStalled)
		n, err := io.Copy(io.Discard, r.Body)
		assert.NoError(t, err)
		assert.EqualValues(t, len(content), n)
	}))
	defer server.Close()
	post, err := adapt.Post(server.URL, adapt.HTTPConfig{})
	require.NoError(t, err)
	assert.NoError(t, handler(t, holding("k", content), s3payload.Config{Stream: true}, post)(ctx, message()))
}

func TestPayloadThatIsNoTextIsNamedAsSuch(t *testing.T) {
	var compressed strings.Builder
	w := gzip.NewWriter(&compressed)
	_, _ = io.WriteString(w, `{"city":"Bern"}`)
	require.NoError(t, w.Close())

	typed := adapt.JSON(func(context.Context, struct{ City string }) error { return nil })
	for content, cause := range map[string]string{
		compressed.String():        "it is compressed with gzip",
		"{\"city\":\"Z\xfcrich\"}": "it is not UTF-8 text",
	} {
		assert.ErrorContains(t, handler(t, holding("k", content), s3payload.Config{}, typed)(t.Context(), message()), cause)
	}
}

func TestJobThatIsPutOffNeedNotReadItsStream(t *testing.T) {
	for _, c := range []struct {
		result error
		fails  bool
	}{{worker.Defer(time.Minute), false}, {worker.Discard(nil), true}} {
		h := handler(t, holding("k", large), s3payload.Config{Stream: true}, func(context.Context, *worker.Message) error { return c.result })
		var q workertest.Queue
		q.Send(pointerTo("payloads", "k"))
		require.NoError(t, q.Run(t.Context(), func(ctx context.Context, m *worker.Message) error {
			if err := h(ctx, m); c.fails {
				assert.ErrorContains(t, err, "payload was not read")
			} else {
				assert.Same(t, c.result, err)
			}
			return nil
		}, worker.Config{}))
	}
}
