package s3payload_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/adapt/s3payload"
)

type attributes = map[string]types.MessageAttributeValue

func number(n string) types.MessageAttributeValue {
	return types.MessageAttributeValue{DataType: aws.String("Number"), StringValue: &n}
}

func quote(s string) string {
	quoted, _ := json.Marshal(s) // a string cannot fail
	return string(quoted)
}

func pointerTo(bucket, key string) string {
	return `["software.amazon.payloadoffloading.PayloadS3Pointer",{"s3BucketName":` + quote(bucket) + `,"s3Key":` + quote(key) + `}]`
}

// message points to the key k, and understates its size.
func message() *worker.Message {
	return &worker.Message{Body: pointerTo("payloads", "k"), Attributes: attributes{"ExtendedPayloadSize": number("1")}}
}

// handler returns the adapter around next, for b.
func handler(t *testing.T, b *bucket, cfg s3payload.Config, next worker.Handler) worker.Handler {
	t.Helper()
	if cfg.Buckets == nil {
		cfg.Buckets = []string{"payloads"}
	}
	h, err := s3payload.Handler(b.client(), next, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.Zero(t, b.open, "replies left open") })
	return h
}

// reader is a handler that keeps what it is given, and succeeds even if it cannot read it all.
type reader struct {
	bodies []string
	last   *worker.Message
	cause  error // of its context, after the read
}

func (r *reader) handle(ctx context.Context, m *worker.Message) error {
	body, _ := io.ReadAll(adapt.Body(ctx, m))
	r.bodies, r.last, r.cause = append(r.bodies, string(body)), m, context.Cause(ctx)
	return nil
}

// bothWays runs a test with payloads loaded, and with them streamed.
func bothWays(t *testing.T, test func(*testing.T, s3payload.Config)) {
	t.Run("loaded", func(t *testing.T) { test(t, s3payload.Config{}) })
	t.Run("streamed", func(t *testing.T) { test(t, s3payload.Config{Stream: true}) })
}

// large has no two places alike, so that a byte out of place shows.
var large = func() string {
	var b strings.Builder
	for i := range 20_000 {
		fmt.Fprintln(&b, i)
	}
	return b.String()
}()

func TestEveryClientsPointerIsFollowedDirectlyAndThroughSNS(t *testing.T) {
	const key, content = "a b+c%20/größe", "größe\r\n\x00\xff"
	bothWays(t, func(t *testing.T, cfg s3payload.Config) {
		for _, body := range []string{
			pointerTo("payloads", key),
			`["com.amazon.sqs.javamessaging.MessageS3Pointer",{"s3BucketName":"payloads","s3Key":` + quote(key) + `}]`,
			`["software.amazon.payloadoffloading.PayloadS3Pointer", {"s3BucketName": "payloads", "s3Key": ` + quote(key) + `}]`,
			`{"S3Key":` + quote(key) + `,"S3BucketName":"payloads"}`,
			"\uFEFF\r\n" + pointerTo("payloads", key) + "\r\n",
		} {
			for _, size := range []string{"ExtendedPayloadSize", "SQSLargePayloadSize"} {
				var got reader
				h := handler(t, holding(key, content), cfg, got.handle)
				for _, m := range []*worker.Message{
					{ID: "id", Body: body, Attributes: attributes{size: number("11"), "tenant": number("7")}},
					{ID: "id", Body: `{"Type":"Notification","MessageId":"1","Timestamp":"t","TopicArn":"arn:aws:sns:us-east-1:123456789012:t","Message":` +
						quote(body) + `,"MessageAttributes":{"` + size + `":{"Type":"Number","Value":"11"},"tenant":{"Type":"Number","Value":"7"}}}`},
				} {
					before := *m
					before.Attributes = maps.Clone(m.Attributes)
					require.NoError(t, h(t.Context(), m))
					assert.Equal(t, "id", got.last.ID)
					assert.Equal(t, attributes{"tenant": number("7")}, got.last.Attributes)
					assert.Equal(t, cfg.Stream, got.last.Body == "")
					assert.Equal(t, &before, m, "the worker's own message is unchanged")
				}
				assert.Equal(t, []string{content, content}, got.bodies)
			}
		}
	})
}

func TestMessageThatIsNoPointerIsPassedOn(t *testing.T) {
	bothWays(t, func(t *testing.T, cfg s3payload.Config) {
		var got reader
		b := holding("k", "stored")
		bodies := []string{"small", `{"s3BucketName":"payloads","s3Key":"k"}`, `["copy",{"s3BucketName":"payloads","s3Key":"k"}]`}
		for _, body := range bodies {
			require.NoError(t, handler(t, b, cfg, got.handle)(t.Context(), &worker.Message{Body: body}))
		}
		assert.Equal(t, bodies, got.bodies)
		assert.Empty(t, b.calls)
	})
}

func TestPayloadThatCannotBeHadFailsWithoutACall(t *testing.T) {
	bothWays(t, func(t *testing.T, cfg s3payload.Config) {
		cfg.MaxSize = 6
		for _, c := range []struct {
			body, cause string
			requests    int
		}{
			{pointerTo("secrets", "k"), `the bucket "secrets", and only payloads may be read`, 0},
			{pointerTo("payloads/../secrets", "k"), "s3BucketName is not a bucket's name", 0},
			{pointerTo("payloads", ""), "no s3BucketName or no s3Key", 0},
			{"no pointer", "marked as a pointer to a payload in S3, but it does not decode", 0},
			{pointerTo("payloads", "gone\n"), `"s3://payloads/gone\n": it is missing`, 1},
			{pointerTo("payloads", "k"), "it has 7 bytes, and the limit is 6", 1},
		} {
			var got reader
			b, m := holding("k", "1234567"), message()
			m.Body = c.body
			assert.ErrorContains(t, handler(t, b, cfg, got.handle)(t.Context(), m), c.cause)
			assert.Empty(t, got.bodies)
			assert.Len(t, b.calls, c.requests)
			assert.Zero(t, b.read)
		}

		var got reader
		b := holding("k", "123456")
		require.NoError(t, handler(t, b, cfg, got.handle)(t.Context(), message()), "the limit itself is allowed")
		b.alter = func(_ int, reply *http.Response) { *reply = *refusal(http.StatusForbidden, "AccessDenied") } //nolint:bodyclose // the SDK closes it
		assert.ErrorContains(t, handler(t, b, cfg, got.handle)(t.Context(), message()), "allow s3:GetObject")
	})
}

func TestDownloadThatBreaksOffCarriesOn(t *testing.T) {
	bothWays(t, func(t *testing.T, cfg s3payload.Config) {
		var got reader
		b := holding("k", large)
		b.alter = func(n int, reply *http.Response) { breakAfter(int64(n%3*n*1000), reply) }
		require.NoError(t, handler(t, b, cfg, got.handle)(t.Context(), message()))
		assert.Equal(t, []string{large}, got.bodies)
		assert.Greater(t, len(b.calls), 10)
		assert.Equal(t, len(large), b.read, "no byte is fetched twice")
	})
}

func TestPartOfAPayloadIsNeverASuccess(t *testing.T) {
	bothWays(t, func(t *testing.T, cfg s3payload.Config) {
		for cause, alter := range map[string]func(b *bucket, n int, reply *http.Response){
			"broke off at byte 5000 of": func(_ *bucket, n int, reply *http.Response) { breakAfter(5000*int64(1/n), reply) },
			"replaced while": func(b *bucket, _ int, reply *http.Response) {
				breakAfter(5000, reply)
				b.objects["k"] = strings.Repeat("x", len(large))
			},
			"the server offered": func(_ *bucket, _ int, reply *http.Response) { // as one that ignores Range does
				breakAfter(5000, reply)
				reply.Header.Set("Content-Length", fmt.Sprint(len(large)))
			},
			"checksum did not match": func(_ *bucket, _ int, reply *http.Response) { reply.Header.Set("X-Amz-Checksum-Crc32", "AAAAAA==") },
		} {
			var got reader
			b := holding("k", large)
			b.alter = func(n int, reply *http.Response) { alter(b, n, reply) }
			assert.ErrorContains(t, handler(t, b, cfg, got.handle)(t.Context(), message()), cause)
			if cfg.Stream {
				assert.ErrorContains(t, got.cause, cause, "the handler is cancelled before its read ends")
			} else {
				assert.Empty(t, got.bodies)
			}
		}
	})
}

func TestStopDuringADownloadIsNoFailure(t *testing.T) {
	bothWays(t, func(t *testing.T, cfg s3payload.Config) {
		ctx, cancel := context.WithCancelCause(t.Context())
		b := holding("k", large)
		b.alter = func(int, *http.Response) { cancel(worker.ErrShutdown) }
		assert.Same(t, worker.ErrShutdown, handler(t, b, cfg, new(reader).handle)(ctx, message()))
	})
}

func TestHandlerThatOverlooksItsStreamLosesNoJob(t *testing.T) {
	h := handler(t, holding("k", large), s3payload.Config{Stream: true}, func(context.Context, *worker.Message) error { return nil })
	assert.ErrorContains(t, h(t.Context(), message()), "only adapt.Body gives")
}

func TestStreamCanBeReadInPartsAndOnlyDuringItsJob(t *testing.T) {
	var body *io.SectionReader
	part := make([]byte, 10)
	require.NoError(t, handler(t, holding("k", large), s3payload.Config{Stream: true}, func(ctx context.Context, m *worker.Message) error {
		body = adapt.Body(ctx, m)
		for _, offset := range []int{50_000, 0, len(large) - 10, 7} {
			_, err := body.ReadAt(part, int64(offset))
			require.NoError(t, err)
			assert.Equal(t, large[offset:offset+10], string(part))
		}
		return nil
	})(t.Context(), message()))

	_, err := body.Read(part)
	assert.ErrorContains(t, err, "after its handler returned")
}

func TestPayloadIsStreamedToAWebApplication(t *testing.T) {
	for _, content := range []string{large, ""} {
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			assert.NoError(t, err)
			assert.Equal(t, content, string(body))
			assert.EqualValues(t, len(content), r.ContentLength)
		}))
		t.Cleanup(server.Close)
		post, err := adapt.Post(server.URL, adapt.HTTPConfig{})
		require.NoError(t, err)
		assert.NoError(t, handler(t, holding("k", content), s3payload.Config{Stream: true}, post)(t.Context(), message()))
	}
}

func TestBucketsMayBeNamedAsPeopleNameThem(t *testing.T) {
	for _, name := range []string{" Payloads\n", "s3://payloads", "S3://payloads/", "arn:aws:s3:::payloads", "arn:aws-cn:s3:::payloads"} {
		buckets := []string{"other", name}
		assert.NoError(t, handler(t, holding("k", "x"), s3payload.Config{Buckets: buckets}, new(reader).handle)(t.Context(), message()))
		assert.Equal(t, name, buckets[1])
	}
}

func TestWrongSettingsAreErrorsUpFront(t *testing.T) {
	client, next := new(bucket).client(), new(reader).handle
	for _, name := range []string{"", "*", "a,b", "s3://payloads/large", "arn:aws:s3:::payloads/*", "arn:aws:sqs:us-east-1:123456789012:payloads"} {
		_, err := s3payload.Handler(client, next, s3payload.Config{Buckets: []string{name}})
		assert.ErrorContains(t, err, "is not a bucket", name)
	}
	_, err := s3payload.Handler(client, next, s3payload.Config{})
	assert.ErrorContains(t, err, "no bucket is named")
	_, err = s3payload.Handler(client, next, s3payload.Config{Buckets: []string{"payloads"}, MaxSize: -1})
	assert.ErrorContains(t, err, "the size limit is -1")
	_, err = s3payload.Handler(nil, next, s3payload.Config{Buckets: []string{"payloads"}})
	assert.ErrorContains(t, err, "is nil")
}

func FuzzPointer(f *testing.F) {
	for _, seed := range []string{pointerTo("payloads", "k"), pointerTo("other", "k"), `{"S3Key":"k","S3BucketName":"payloads"}`, `[null,null]`, "../a?b#c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var got reader
		b, m := holding("k", "stored"), message()
		h := handler(t, b, s3payload.Config{}, got.handle)
		if m.Body = text; h(t.Context(), m) == nil {
			require.Equal(t, []string{"stored"}, got.bodies, "a marked message is fetched or fails")
		}

		if strings.TrimSpace(text) != "" && utf8.ValidString(text) {
			b.objects[text], m.Body = "its own", pointerTo("payloads", text)
			require.NoError(t, h(t.Context(), m))
			require.Equal(t, "its own", got.last.Body, "a key stays a key")
		}
	})
}
