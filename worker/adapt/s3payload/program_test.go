//go:build unix

package s3payload_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/adapt/s3payload"
)

func TestProgramReadsAllOfItsPayloadOrNeverReachesTheEnd(t *testing.T) {
	var output testenv.Logs
	program, err := adapt.Command([]string{"sh", "-c", "cat && echo end"}, adapt.CommandConfig{Stdout: &output})
	require.NoError(t, err)
	b := holding("k", large)
	h := handler(t, b, s3payload.Config{Stream: true}, program)

	require.NoError(t, h(t.Context(), message()))
	assert.Equal(t, large+"end\n", output.String())

	b.alter = func(_ int, reply *http.Response) { breakAfter(max(0, reply.ContentLength-5000), reply) }
	assert.ErrorContains(t, h(t.Context(), message()), "broke off")
	assert.Equal(t, 1, strings.Count(output.String(), "end"))
}
