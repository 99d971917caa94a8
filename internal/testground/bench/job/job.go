// Package job is what the benchmark and its consumers agree on: how a consumer
// is set up, and what it does with a message.
package job

import (
	"context"
	"flag"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
)

// Body returns a message of size bytes for a job of that length.
func Body(length time.Duration, size int) string {
	head := length.String() + " "
	return head + strings.Repeat("x", size-len(head))
}

// Length returns how long the job of a message takes.
func Length(body string) time.Duration {
	head, _, _ := strings.Cut(body, " ")
	length, err := time.ParseDuration(head)
	if err != nil {
		log.Fatal(err)
	}
	return length
}

// Do does the job of a message, which is to sleep.
func Do(body string) { time.Sleep(Length(body)) }

// Setup is what the benchmark tells a consumer.
type Setup struct {
	QueueURL    string
	Concurrency int
	AWS         aws.Config
}

// Load reads the flags and the environment. It exits unless they keep the consumer on loopback.
func Load() (s Setup) {
	flag.StringVar(&s.QueueURL, "queue", "", "the queue's URL")
	flag.IntVar(&s.Concurrency, "concurrency", 1, "jobs at once")
	flag.Parse()
	if !strings.HasPrefix(os.Getenv("AWS_ENDPOINT_URL"), "http://127.0.0.1:") || os.Getenv("AWS_EC2_METADATA_DISABLED") != "true" {
		log.Fatal("this consumer is only for the benchmark to start")
	}
	var err error
	if s.AWS, err = config.LoadDefaultConfig(context.Background()); err != nil {
		log.Fatal(err)
	}
	return s
}

// TunedClient is for Holdfast's peers. It spares them the SDK's stock pool of 10 idle connections.
func (s Setup) TunedClient() *sqs.Client {
	return sqs.NewFromConfig(s.AWS, func(o *sqs.Options) {
		o.HTTPClient = awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
			t.MaxIdleConns, t.MaxIdleConnsPerHost = 1024, 1024
		})
	})
}
