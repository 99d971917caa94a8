package s3payload_test

import (
	"context"
	"fmt"
	"log"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/adapt/s3payload"
	"github.com/holdfast/holdfast/worker/workertest"
)

func ExampleHandler() {
	client := holding("f81d4fae", `{"id": 7}`).client() // in production, s3.NewFromConfig

	type Order struct{ ID int }
	ship := adapt.JSON(func(_ context.Context, o Order) error {
		fmt.Println("shipping order", o.ID)
		return nil
	})
	handler, err := s3payload.Handler(client, ship, s3payload.Config{Buckets: []string{"payloads"}})
	if err != nil {
		log.Fatal(err)
	}

	var q workertest.Queue
	q.Send(`["software.amazon.payloadoffloading.PayloadS3Pointer",{"s3BucketName":"payloads","s3Key":"f81d4fae"}]`)
	q.Send(`{"id": 8}`)
	if err := q.Run(context.Background(), handler, worker.Config{}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// shipping order 7
	// shipping order 8
}
