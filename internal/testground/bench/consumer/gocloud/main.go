// Command gocloud consumes through the Go Cloud Development Kit, with its default batching.
package main

import (
	"context"
	"log"
	"time"

	"gocloud.dev/pubsub/awssnssqs"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/testground/bench/job"
)

func main() {
	ctx, setup := context.Background(), job.Load()
	options := &awssnssqs.SubscriptionOptions{Raw: true, WaitTime: 20 * time.Second}
	subscription := awssnssqs.OpenSubscription(ctx, setup.TunedClient(), setup.QueueURL, options)

	var handlers errgroup.Group
	handlers.SetLimit(setup.Concurrency)
	for {
		m, err := subscription.Receive(ctx)
		if err != nil {
			log.Fatal(err)
		}
		handlers.Go(func() error {
			job.Do(string(m.Body))
			m.Ack()
			return nil
		})
	}
}
