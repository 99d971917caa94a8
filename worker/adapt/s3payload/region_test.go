package s3payload_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt/s3payload"
	"github.com/holdfast/holdfast/worker/workertest"
)

func TestBucketInAnotherRegionIsReadAndDeletedFromThere(t *testing.T) {
	bothWays(t, func(t *testing.T, cfg s3payload.Config) {
		b, redirects, named := holding("k", large), 0, "eu-west-1"
		b.alter = func(_ int, reply *http.Response) { breakAfter(50_000, reply) }
		client := s3.New(b.client().Options(), func(o *s3.Options) {
			o.Credentials = credentials.NewStaticCredentialsProvider("test", "test", "")
			o.HTTPClient = smithyhttp.ClientDoFunc(func(r *http.Request) (*http.Response, error) {
				if strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/s3/") {
					return b.Do(r)
				}
				redirects++
				reply := refusal(http.StatusMovedPermanently, "PermanentRedirect")
				reply.Header.Set("X-Amz-Bucket-Region", named)
				return reply, nil
			})
		})
		var got reader
		cfg.Buckets, cfg.Delete = []string{"payloads"}, true
		h, err := s3payload.Handler(client, got.handle, cfg)
		require.NoError(t, err)

		named = ""
		assert.ErrorContains(t, h(t.Context(), message()), "its bucket is in another Region")

		named, redirects = "eu-west-1", 0
		var q workertest.Queue
		q.Send(pointerTo("payloads", "k"))
		require.NoError(t, q.Run(t.Context(), h, worker.Config{}))
		assert.Equal(t, []string{large}, got.bodies)
		assert.Empty(t, b.objects)
		assert.Equal(t, 1, redirects, "the Region is remembered")
	})
}
