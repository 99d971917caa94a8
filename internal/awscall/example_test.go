package awscall_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/awscall"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func ExampleDo() {
	cloud := emulator.New()
	defer cloud.Close()
	sqsemu.New(cloud)
	cloud.Deny("sqs:GetQueueUrl")
	client := sqs.NewFromConfig(cloud.Config())

	_, err := awscall.Do(context.Background(), "sqs:GetQueueUrl", client.GetQueueUrl, &sqs.GetQueueUrlInput{QueueName: new("jobs")})
	cure, _, _ := strings.Cut(err.Error(), ": operation error")
	fmt.Println(cure)
	// Output: access denied: allow sqs:GetQueueUrl in the IAM policy
}
