package sqsemu_test

import (
	"context"
	"fmt"
	"log"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

// A message that nobody deletes is dead-lettered, and its fate tells how.
func Example() {
	cloud := emulator.New()
	defer cloud.Close()
	service := sqsemu.New(cloud)
	queue := service.Create("jobs", sqsemu.QueueConfig{MaxReceives: 2})
	id := queue.Send("poison")

	for n := 1; n <= 3; n++ {
		if _, err := service.Client(nil).ReceiveMessage(context.Background(), &sqs.ReceiveMessageInput{QueueUrl: &queue.URL}); err != nil {
			log.Print(err)
		}
		fate := queue.Fate(id)
		fmt.Println(fate.State, len(fate.Receives))
		queue.Lapse(id, n) // in place of waiting for the visibility timeout
	}
	// Output:
	// in flight 1
	// in flight 2
	// dead-lettered 2
}
