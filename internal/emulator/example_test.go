package emulator_test

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

// The real SDK calls the cloud in-process, and meets the faults that a test sets.
func Example() {
	cloud := emulator.New()
	defer cloud.Close()
	sqsemu.New(cloud).Create("jobs", sqsemu.QueueConfig{})
	client, jobs := sqs.NewFromConfig(cloud.Config()), &sqs.GetQueueUrlInput{QueueName: new("jobs")}

	allow := cloud.Deny("sqs:GetQueueUrl")
	_, err := client.GetQueueUrl(context.Background(), jobs)
	fmt.Println(awserr.Code(err))

	allow()
	_, err = client.GetQueueUrl(context.Background(), jobs)
	fmt.Println(err, cloud.Calls())
	// Output:
	// AccessDeniedException
	// <nil> map[sqs:GetQueueUrl:2]
}
