// Command relay runs one leg of one job. It is built against each of two releases.
//
//	relay stop|fail|finish TEXT
//
// It prints the checkpoint that it was given, adds TEXT to it, and then is stopped, fails or finishes.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/worker"
)

func main() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	awsCfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		log.Fatal(err)
	}
	client := sqs.NewFromConfig(awsCfg)
	w, err := worker.New(client, func(ctx context.Context, m *worker.Message) error {
		fmt.Printf("%s %s %s", m.Body, *m.Raw.MessageAttributes["tenant"].StringValue, m.Checkpoint)
		state := append(m.Checkpoint, os.Args[2]...)
		err := worker.Checkpoint(ctx, state)
		stop()
		switch os.Args[1] {
		case "finish":
			return nil
		case "fail":
			return errors.New("the leg failed")
		}
		for err == nil {
			time.Sleep(time.Millisecond)
			err = worker.Checkpoint(ctx, state)
		}
		return err
	}, worker.Config{Queue: "jobs", Concurrency: 1, Sender: client})
	if err != nil {
		log.Fatal(err)
	}
	if err := w.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
