package producer_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker/producer"
)

// newClient stands in for sqs.NewFromConfig, in an account that has the queue "reports".
func newClient() *sqs.Client {
	cloud := emulator.New()
	sqsemu.New(cloud).Create("reports", sqsemu.QueueConfig{})
	return sqs.NewFromConfig(cloud.Config())
}

func Example() {
	p, err := producer.New(newClient(), "reports")
	if err != nil {
		log.Fatal(err)
	}
	keys, err := p.Send(context.Background(),
		producer.Job{Key: "report-7", Body: `{"report":7}`},
		producer.Job{Key: "report-8", Body: `{"report":8}`, NotBefore: time.Now().Add(time.Hour)},
	)
	fmt.Println(keys, err)
	// Output: [report-7 report-8] <nil>
}

// After an error, the keys tell which jobs were sent.
func ExampleProducer_Send() {
	p, err := producer.New(newClient(), "reports")
	if err != nil {
		log.Fatal(err)
	}
	jobs := []producer.Job{{Key: "a", Body: "fine"}, {Key: "b", Body: "SQS rejects \x00"}, {Key: "c", Body: "fine"}}
	keys, _ := p.Send(context.Background(), jobs...)
	for i, key := range keys {
		if key == "" {
			fmt.Println("not sent:", jobs[i].Key)
		}
	}
	// Output: not sent: b
}
