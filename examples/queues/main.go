// Command queues is a service with two queues on one pool of slots, to copy.
//
// Messages on the queue "alerts" go first. They are sent to a partner, and that queue pauses
// while the partner is down. Messages on the queue "rows" are written a hundred at a time.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

var errPartnerDown = errors.New("the partner is down")

// notify and insert are your own work. They are variables so that a test can replace them.
var (
	notify = func(_ context.Context, alert *worker.Message) error {
		fmt.Println("sent alert", alert.ID)
		return nil
	}
	insert = func(_ context.Context, rows []json.RawMessage) error {
		fmt.Println("inserted", len(rows), "rows")
		return nil
	}
)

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

func run(ctx context.Context, awsCfg aws.Config) error {
	guard, err := protect.Detect(ctx, awsCfg, protect.Config{})
	if err != nil {
		return err
	}
	defer guard.Close()
	client, slots := sqs.NewFromConfig(awsCfg), worker.NewSlots(8)

	var alerts *worker.Worker
	alerts, err = worker.New(client, func(ctx context.Context, m *worker.Message) error {
		err := notify(ctx, m)
		if errors.Is(err, errPartnerDown) {
			alerts.Pause()
			time.AfterFunc(5*time.Minute, alerts.Resume)
			return worker.RetryAfter(5*time.Minute, err)
		}
		return err
	}, worker.Config{Queue: "alerts", Slots: slots, Priority: 1, Protector: guard})
	if err != nil {
		return err
	}

	rows, err := worker.NewBatch(client, writeRows,
		worker.Config{Queue: "rows", Slots: slots, Concurrency: 4, Protector: guard},
		worker.BatchConfig{Size: 100, Wait: 5 * time.Second})
	if err != nil {
		return err
	}
	return lifecycle.Run(ctx, awsCfg, lifecycle.Config{}, alerts, rows)
}

// writeRows inserts the good rows of a batch together, and dead-letters the others.
func writeRows(ctx context.Context, batch []*worker.Message) error {
	var rows []json.RawMessage
	errs := make(worker.BatchErrors, len(batch))
	for i, m := range batch {
		var row json.RawMessage
		if err := json.Unmarshal([]byte(m.Body), &row); err != nil {
			errs[i] = worker.DeadLetter(err)
		} else {
			rows = append(rows, row)
		}
	}
	if err := insert(ctx, rows); err != nil {
		return err // nothing was written, so every message is retried
	}
	return errs
}
