package s3payload

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
)

// DefaultMaxSize is the default of [Config.MaxSize], 100 MiB. A small task has the
// memory for a few such payloads at once.
const DefaultMaxSize = 100 << 20

// Config sets up [Handler]. Only Buckets is required.
type Config struct {
	// Buckets are the only buckets that are read, each as a name, an ARN or s3://name.
	// Whoever may send to the queue chooses the key, so keep nothing else in them.
	Buckets []string

	// MaxSize is the most bytes that a payload may have. A larger one fails before it is read.
	MaxSize int64

	// Stream keeps payloads out of memory. The handler's Message.Body is then empty, and
	// it reads adapt.Body, as adapt.Command, adapt.HTTP and adapt.Post do. If the download
	// breaks off for good, the handler is cancelled and the job fails.
	Stream bool

	// Delete has an object deleted once its job has succeeded and SQS has confirmed
	// the delete of its message. Leave it off if a topic sends one pointer to several queues.
	Delete bool
}

// bucketName also allows the underscores of the oldest buckets.
var bucketName = regexp.MustCompile(`^[a-z0-9._-]{3,255}$`)

// checked returns cfg with its defaults, and with each bucket as its bare name.
func (cfg Config) checked() (Config, error) {
	if cfg.MaxSize < 0 {
		return cfg, fmt.Errorf("the size limit is %d: it cannot be negative", cfg.MaxSize)
	}
	if len(cfg.Buckets) == 0 {
		return cfg, errors.New("no bucket is named: name those that payloads are stored in")
	}
	names := make([]string, len(cfg.Buckets))
	for i, bucket := range cfg.Buckets {
		name := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(bucket)), "s3://")
		if a, err := arn.Parse(name); err == nil && a.Service == "s3" {
			name = a.Resource
		}
		if names[i] = strings.TrimSuffix(name, "/"); !bucketName.MatchString(names[i]) {
			return cfg, fmt.Errorf("%.256q is not a bucket: want its name, its ARN or s3://name, with no key or wildcard", bucket)
		}
	}
	cfg.Buckets, cfg.MaxSize = names, cmp.Or(cfg.MaxSize, DefaultMaxSize)
	return cfg, nil
}
