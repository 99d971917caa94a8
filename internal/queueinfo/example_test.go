package queueinfo_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/queueinfo"
	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func Example() {
	cloud := emulator.New()
	defer cloud.Close()
	service := sqsemu.New(cloud)
	dead := service.Create("jobs-dead", sqsemu.QueueConfig{})
	service.Create("jobs", sqsemu.QueueConfig{MaxReceives: 5, DeadLetters: dead})
	dead.Send("a job that failed")

	ctx := context.Background()
	jobs := queueinfo.New(sqs.NewFromConfig(cloud.Config()), queueref.Ref{Name: "jobs"})
	attributes, err := jobs.Attributes(ctx)
	fmt.Println(attributes.MaxReceives, attributes.DeadLetters.Name, err)
	depth, err := attributes.DeadLetters.Depth(ctx)
	fmt.Printf("%+v %v\n", depth, err)
	// Output:
	// 5 jobs-dead <nil>
	// {Visible:1 InFlight:0 Delayed:0} <nil>
}
