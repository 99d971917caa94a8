// Command loop is the usual first consumer: each goroutine receives one message, handles it and deletes it.
package main

import (
	"context"
	"log"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/testground/bench/job"
)

func main() {
	setup := job.Load()
	client := setup.TunedClient()
	loops, ctx := errgroup.WithContext(context.Background())
	for range setup.Concurrency {
		loops.Go(func() error { return consume(ctx, client, &setup.QueueURL) })
	}
	log.Fatal(loops.Wait())
}

func consume(ctx context.Context, client *sqs.Client, url *string) error {
	for {
		reply, err := client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: url, WaitTimeSeconds: 20})
		if err != nil {
			return err
		}
		for _, m := range reply.Messages {
			job.Do(*m.Body)
			if _, err := client.DeleteMessage(ctx, &sqs.DeleteMessageInput{QueueUrl: url, ReceiptHandle: m.ReceiptHandle}); err != nil {
				return err
			}
		}
	}
}
