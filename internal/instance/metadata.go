package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/holdfast/holdfast/internal/host"
)

const (
	// requestTimeout is twice what the SDK allows metadata, which answers in about a millisecond.
	requestTimeout = time.Second
	// tokenTTL is the longest on offer. A token is replaced when it is refused, not by
	// the clock, since clocks and tokens both go stale in hibernation.
	tokenTTL = "21600"
	// maxReply is far above any value that is read here.
	maxReply = 16 << 10
)

// ErrAbsent means that metadata answered, and has no value at that path.
var ErrAbsent error = statusError(http.StatusNotFound)

var errNoToken = errors.New("no token")

type statusError int

func (e statusError) Error() string { return fmt.Sprintf("HTTP status %d", int(e)) }

// Metadata reads instance metadata, by IMDSv2. It is safe for concurrent use.
//
// The SDK's client does not serve: it cannot tell a silent address from one that
// withholds tokens, and it holds a lock while it waits for one.
type Metadata struct {
	client   aws.HTTPClient
	endpoint url.URL
	expected bool // the machine is known to be an instance, so silence is a fault
	token    atomic.Pointer[string]
}

// newMetadata follows the SDK's settings for metadata, and returns [ErrNotEC2] if they disable it.
func newMetadata(awsCfg aws.Config) (*Metadata, error) {
	var set imds.Options
	imds.NewFromConfig(awsCfg, func(o *imds.Options) { set = *o })
	env := host.Of(awsCfg)
	disabled := strings.EqualFold(strings.TrimSpace(env.Getenv("AWS_EC2_METADATA_DISABLED")), "true")
	if set.ClientEnableState == imds.ClientDisabled || set.ClientEnableState == imds.ClientDefaultEnableState && disabled {
		return nil, fmt.Errorf("%w: instance metadata is disabled", ErrNotEC2)
	}
	standard := "http://169.254.169.254"
	if set.EndpointMode == imds.EndpointModeStateIPv6 {
		standard = "http://[fd00:ec2::254]"
	}
	text := strings.TrimSpace(cmp.Or(set.Endpoint, env.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), standard))
	endpoint, err := url.Parse(text)
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, fmt.Errorf("the instance metadata endpoint %q is not an http URL: correct AWS_EC2_METADATA_SERVICE_ENDPOINT", text)
	}
	return &Metadata{client: env.Local, endpoint: *endpoint, expected: env.ExpectsMetadata(strings.TrimRight(text, "/") == standard)}, nil
}

// Get returns the value at a path below /latest/, such as "meta-data/instance-id", or [ErrAbsent].
// It makes one attempt, which takes 3 s at most.
func (m *Metadata) Get(ctx context.Context, path string) (string, error) {
	text, err := "", error(statusError(http.StatusUnauthorized))
	if token := m.token.Load(); token != nil {
		text, err = m.read(ctx, path, *token)
	}
	if errors.Is(err, statusError(http.StatusUnauthorized)) {
		text, err = m.readAfresh(ctx, path)
	}
	if err != nil {
		return "", fmt.Errorf("instance metadata %s: %w", path, err)
	}
	return text, nil
}

func (m *Metadata) readAfresh(ctx context.Context, path string) (string, error) {
	token, err := m.do(ctx, http.MethodPut, "api/token", http.Header{"X-Aws-Ec2-Metadata-Token-Ttl-Seconds": {tokenTTL}})
	if err == nil && (token == "" || strings.ContainsAny(token, " <\r\n")) {
		err = errors.New("the reply is a page, not a token")
	}
	if err != nil {
		return "", fmt.Errorf("%w: %v", errNoToken, err) //nolint:errorlint // a 404 here must not read as ErrAbsent
	}
	m.token.Store(&token)
	return m.read(ctx, path, token)
}

func (m *Metadata) read(ctx context.Context, path, token string) (string, error) {
	return m.do(ctx, http.MethodGet, path, http.Header{"X-Aws-Ec2-Metadata-Token": {token}})
}

func (m *Metadata) do(ctx context.Context, method, path string, header http.Header) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	address := m.endpoint
	address.Path = "/latest/" + path
	reply, err := m.client.Do((&http.Request{Method: method, URL: &address, Header: header}).WithContext(ctx))
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return "", statusError(reply.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxReply))
	return strings.TrimSpace(string(body)), err
}
