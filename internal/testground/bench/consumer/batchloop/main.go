// Command batchloop is the usual second consumer: it splits its slots into teams
// of ten, and each team receives, handles and deletes one batch at a time.
package main

import (
	"context"
	"log"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/testground/bench/job"
)

const fullTeam = 10

func main() {
	setup := job.Load()
	client := setup.TunedClient()
	teams, ctx := errgroup.WithContext(context.Background())
	for first := 0; first < setup.Concurrency; first += fullTeam {
		size := min(fullTeam, setup.Concurrency-first)
		poll := &sqs.ReceiveMessageInput{QueueUrl: &setup.QueueURL, MaxNumberOfMessages: int32(size), WaitTimeSeconds: 20}
		teams.Go(func() (err error) {
			for err == nil {
				err = batch(ctx, client, poll)
			}
			return err
		})
	}
	log.Fatal(teams.Wait())
}

func batch(ctx context.Context, client *sqs.Client, poll *sqs.ReceiveMessageInput) error {
	reply, err := client.ReceiveMessage(ctx, poll)
	if err != nil || len(reply.Messages) == 0 {
		return err
	}
	done := &sqs.DeleteMessageBatchInput{QueueUrl: poll.QueueUrl, Entries: make([]types.DeleteMessageBatchRequestEntry, len(reply.Messages))}
	var team sync.WaitGroup
	for i, m := range reply.Messages {
		done.Entries[i].Id, done.Entries[i].ReceiptHandle = m.MessageId, m.ReceiptHandle
		team.Go(func() { job.Do(*m.Body) })
	}
	team.Wait()
	_, err = client.DeleteMessageBatch(ctx, done)
	return err
}
