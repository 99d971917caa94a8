package emulator

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/internal/host"
)

// ErrConnectionLost is what a caller sees when no reply comes back. The SDK
// retries it, as it does a real reset.
var ErrConnectionLost error = &net.OpError{Op: "read", Net: "tcp", Err: errors.New("connection reset by peer")}

// callerHeader stands in for the source address, by which AWS tells machines apart.
const callerHeader = "X-Emulator-Caller"

type originKey struct{}

type origin struct{ caller, accessKey string }

func originOf(ctx context.Context) origin {
	from, _ := ctx.Value(originKey{}).(origin)
	return from
}

// Caller returns the id of the [Process] that made the call being served, or "".
func Caller(ctx context.Context) string { return originOf(ctx).caller }

// config describes a machine with the given variables, and nothing of the real one.
func (c *Cloud) config(transport http.RoundTripper, vars map[string]string) aws.Config {
	client := &http.Client{Transport: transport}
	getenv := func(name string) string {
		if value, ok := vars[name]; ok {
			return value
		}
		switch name {
		case "AWS_EC2_METADATA_DISABLED":
			return "true"
		case "AWS_EC2_METADATA_SERVICE_ENDPOINT":
			return c.url
		}
		return ""
	}
	return host.Env{Getenv: getenv, Local: client}.Attach(aws.Config{
		Region:       Region,
		BaseEndpoint: aws.String(c.url),
		HTTPClient:   client,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "test", SecretAccessKey: "test"}, nil
		}),
	})
}

// inProcess serves each request on the caller's goroutine, whatever its host.
type inProcess struct{ handler http.Handler }

func (t inProcess) RoundTrip(r *http.Request) (reply *http.Response, err error) {
	r = r.Clone(r.Context())
	if r.Body == nil {
		r.Body = http.NoBody
	}
	defer r.Body.Close()
	defer func() {
		if p := recover(); p != nil && p != any(http.ErrAbortHandler) {
			panic(p)
		}
		if r.Context().Err() != nil {
			reply, err = nil, r.Context().Err()
		} else if reply == nil {
			err = ErrConnectionLost
		}
	}()
	if r.Context().Err() != nil {
		return nil, r.Context().Err()
	}
	w := httptest.NewRecorder()
	t.handler.ServeHTTP(w, r)
	return w.Result(), nil
}
