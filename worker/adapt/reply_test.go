package adapt_test

import (
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
)

func TestTextOfAFailedReplyIsLoggedOnlyAtDebug(t *testing.T) {
	bothWays(t, func(t *testing.T, mount mount) {
		logAt := func(level slog.Level) string {
			var log strings.Builder
			err := mount(func(w http.ResponseWriter, r *http.Request) {
				echo, _ := io.ReadAll(r.Body)
				w.Header().Set("Retry-After", marker)
				http.Error(w, "no such card: "+string(echo), http.StatusUnprocessableEntity)
			}, adapt.HTTPConfig{
				Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: level})),
			})(t.Context(), &worker.Message{ID: "m1", Body: marker + strings.Repeat("x", 5000)})

			assert.ErrorContains(t, err, "the reply was 422")
			assert.NotContains(t, err.Error(), marker)
			return log.String()
		}
		assert.Empty(t, logAt(slog.LevelInfo))
		line := logAt(slog.LevelDebug)
		assert.Contains(t, line, `message_id=m1 status=422 reply="no such card: `+marker)
		assert.Less(t, len(line), 1200)
	})
}
