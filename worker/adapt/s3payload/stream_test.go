package s3payload_test

import (
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/adapt/s3payload"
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
