// Command holdfast is the common case, with the default Config and a stock client.
// It has a guard where the benchmark makes it an ECS task, and a worker for each queue in a list.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/testground/bench/job"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
	"github.com/holdfast/holdfast/worker/track/dynamostore"
)

func main() {
	batch := flag.Int("batch", 0, "the size of a batch, whose job is that of its first message; 0 for no batches")
	tracked := flag.Bool("track", false, "track each job in DynamoDB")
	ctx, setup := context.Background(), job.Load()
	client := sqs.NewFromConfig(setup.AWS)
	cfg := worker.Config{Slots: worker.NewSlots(setup.Concurrency)}
	handle := worker.Handler(func(_ context.Context, m *worker.Message) error {
		job.Do(m.Body)
		return nil
	})
	if *tracked {
		tracker, err := track.New(dynamostore.New(dynamodb.NewFromConfig(setup.AWS), "jobs"), track.Config{Name: "bench"})
		if err != nil {
			log.Fatal(err)
		}
		handle = tracker.Handler(handle)
	}
	if os.Getenv("ECS_AGENT_URI") != "" {
		guard, err := protect.ECS(ctx, setup.AWS, protect.Config{})
		if err != nil {
			log.Fatal(err)
		}
		cfg.Protector = guard
	}
	ended := make(chan error)
	for url := range strings.SplitSeq(setup.QueueURL, ",") {
		cfg.Queue = url
		w, err := newWorker(client, handle, cfg, *batch)
		if err != nil {
			log.Fatal(err)
		}
		go func() { ended <- w.Run(ctx) }()
	}
	log.Fatal(<-ended)
}

func newWorker(client *sqs.Client, handle worker.Handler, cfg worker.Config, batch int) (*worker.Worker, error) {
	if batch > 0 {
		return worker.NewBatch(client, func(_ context.Context, messages []*worker.Message) error {
			job.Do(messages[0].Body)
			return nil
		}, cfg, worker.BatchConfig{Size: batch})
	}
	return worker.New(client, handle, cfg)
}
