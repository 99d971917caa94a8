// Command holdfast is the common case, with the default Config and a stock client.
// It has a guard where the benchmark makes it an ECS task.
package main

import (
	"context"
	"log"
	"os"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/testground/bench/job"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

func main() {
	ctx, setup := context.Background(), job.Load()
	cfg := worker.Config{Queue: setup.QueueURL, Concurrency: setup.Concurrency}
	if os.Getenv("ECS_AGENT_URI") != "" {
		guard, err := protect.ECS(ctx, setup.AWS, protect.Config{})
		if err != nil {
			log.Fatal(err)
		}
		cfg.Protector = guard
	}
	w, err := worker.New(sqs.NewFromConfig(setup.AWS), func(_ context.Context, m *worker.Message) error {
		job.Do(m.Body)
		return nil
	}, cfg)
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(w.Run(ctx))
}
