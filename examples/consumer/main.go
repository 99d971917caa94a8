// Command consumer is the common case, to copy. The same binary runs on a
// laptop, on ECS and in an Auto Scaling group.
//
// QUEUE is the queue's URL, name or ARN. CONCURRENCY, if set, is how many jobs run at once.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

// handle is your job. Returning nil deletes the message, and an error retries it.
func handle(_ context.Context, m *worker.Message) error {
	fmt.Printf("handled a message of %d bytes\n", len(m.Body))
	return nil
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	awsCfg, err := config.LoadDefaultConfig(ctx)
	if err == nil {
		err = run(ctx, awsCfg)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run takes its aws.Config, so that package fleettest can run it too.
func run(ctx context.Context, awsCfg aws.Config) error {
	concurrency, err := strconv.Atoi(cmp.Or(strings.TrimSpace(os.Getenv("CONCURRENCY")), "1"))
	if err != nil {
		return fmt.Errorf("CONCURRENCY: %w", err)
	}
	guard, err := protect.Detect(ctx, awsCfg, protect.Config{})
	if err != nil {
		return err
	}
	defer guard.Close()

	w, err := worker.New(sqs.NewFromConfig(awsCfg), handle, worker.Config{
		Queue:       os.Getenv("QUEUE"),
		Concurrency: concurrency,
		Protector:   guard,
	})
	if err != nil {
		return err
	}
	return lifecycle.Run(ctx, awsCfg, lifecycle.Config{}, w)
}
