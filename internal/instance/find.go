// Package instance finds the EC2 instance that a process runs on, and its place
// in an Auto Scaling group. It never takes a fault for "not on EC2" or "in no group".
package instance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/host"
)

// The reasons why there may rightly be no instance, or no group. Any other error is a fault.
var (
	ErrNotEC2       = errors.New("not on EC2")
	ErrOrchestrated = errors.New("under ECS or Kubernetes, which manages the instance itself")
	ErrNoGroup      = errors.New("the instance is in no Auto Scaling group")
)

const (
	// silence is how long metadata may give no answer, on hardware that is not known to be
	// EC2's. It is one token request and one probe, and is the most that a laptop's start costs.
	silence = 2 * requestTimeout
	// silentAttempts bounds that where connections fail at once.
	silentAttempts = 3
	// attempts rides out some seconds of faults from an address that does answer.
	attempts = 5
	// firstPause keeps those attempts within seconds.
	firstPause = 200 * time.Millisecond

	idPath = "meta-data/instance-id"
)

var idPattern = regexp.MustCompile(`^i-\w+$`)

// Instance is the EC2 instance that this process runs on.
type Instance struct {
	ID       string
	Metadata *Metadata
	// API is in the configured Region, or else the instance's. It makes one attempt
	// at each call, so that its callers' backoff is the only one.
	API *autoscaling.Client
}

// Find asks instance metadata who this is. It calls no AWS API. Where there is
// no instance to manage, the error is [ErrNotEC2] or [ErrOrchestrated].
func Find(ctx context.Context, awsCfg aws.Config) (*Instance, error) {
	env := host.Of(awsCfg)
	for _, name := range []string{"ECS_AGENT_URI", "ECS_CONTAINER_METADATA_URI_V4", "ECS_CONTAINER_METADATA_URI", "KUBERNETES_SERVICE_HOST"} {
		if env.Getenv(name) != "" {
			return nil, fmt.Errorf("%w (%s is set)", ErrOrchestrated, name)
		}
	}
	m, err := newMetadata(awsCfg)
	if err != nil {
		return nil, err
	}
	id, err := m.identify(ctx)
	if err != nil {
		return nil, err
	}
	if awsCfg.Region == "" {
		awsCfg.Region, err = Persist(ctx, func(ctx context.Context) (string, error) { return m.Get(ctx, "meta-data/placement/region") })
		if err != nil {
			return nil, fmt.Errorf("finding the Region (set AWS_REGION): %w", err)
		}
	}
	api := autoscaling.NewFromConfig(awsCfg, func(o *autoscaling.Options) { o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0 })
	return &Instance{ID: id, Metadata: m, API: api}, nil
}

// identify returns the instance's id, or says why there is none.
func (m *Metadata) identify(ctx context.Context) (string, error) {
	start, faults := time.Now(), 0 // counted from the first sign of life
	for attempt := 1; ; attempt++ {
		id, err := m.Get(ctx, idPath)
		if err == nil && idPattern.MatchString(id) {
			return id, nil
		}
		if err == nil {
			err = fmt.Errorf("instance metadata gives %.40q, which is not an instance id", id)
		}
		if faults > 0 || !errors.Is(err, errNoToken) || m.probe(ctx) {
			faults++
		}
		switch {
		case ctx.Err() != nil:
			return "", ctx.Err()
		case faults == 0 && !m.expected && (attempt == silentAttempts || time.Since(start) >= silence):
			return "", fmt.Errorf("%w: no instance metadata at %s", ErrNotEC2, m.endpoint.Host)
		case faults == 0 && time.Since(start) >= patience:
			return "", fmt.Errorf("this is an EC2 instance, but its metadata does not answer: let this process reach %s, "+
				"or set AWS_EC2_METADATA_DISABLED=true to run without protection and hooks: %w", m.endpoint.Host, err)
		case faults == attempts && errors.Is(err, errNoToken):
			return "", fmt.Errorf("instance metadata answers but gives no token: in a container, raise the hop limit to 2 "+
				"(HttpPutResponseHopLimit in the launch template); off EC2, set AWS_EC2_METADATA_DISABLED=true: %w", err)
		case faults == attempts:
			return "", err
		}
		backoff.Sleep(ctx, backoff.Grow(firstPause, attempt, time.Second))
	}
}

// probe reports whether something that may be EC2's metadata answers a request
// without a token. Such replies are not subject to the hop limit.
func (m *Metadata) probe(ctx context.Context) bool {
	text, err := m.do(ctx, http.MethodGet, idPath, http.Header{})
	if status, ok := errors.AsType[statusError](err); ok {
		// Other clouds answer at the same address, and do not know the path.
		return status != http.StatusNotFound && status != http.StatusBadRequest
	}
	return err == nil && idPattern.MatchString(text)
}

// Launched returns when the instance was launched, or last started after a stop.
func (i *Instance) Launched(ctx context.Context) (time.Time, error) {
	text, err := i.Metadata.Get(ctx, "dynamic/instance-identity/document")
	if err != nil {
		return time.Time{}, err
	}
	var document struct{ PendingTime time.Time }
	if json.Unmarshal([]byte(text), &document) != nil || document.PendingTime.IsZero() {
		return time.Time{}, errors.New("the instance identity document has no readable pendingTime")
	}
	return document.PendingTime, nil
}
