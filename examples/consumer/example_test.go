package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"testing"

	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// The consumer finds the emulator as it would find AWS: through its environment.
func Example() {
	cloud := emulator.New()
	defer cloud.Close()
	service := sqsemu.New(cloud)
	if err := cloud.Listen(); err != nil {
		log.Panic(err)
	}
	ctx, sigterm := context.WithCancel(context.Background())
	defer sigterm()
	queue := service.Create("jobs", sqsemu.QueueConfig{Observe: func(f sqsemu.Fate) {
		if f.State == sqsemu.Deleted {
			sigterm()
		}
	}})
	queue.Send("hello")
	_ = os.Setenv("AWS_ENDPOINT_URL", cloud.URL())
	_ = os.Setenv("QUEUE", "jobs")

	awsCfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		log.Panic(err)
	}

	fmt.Println(run(ctx, awsCfg), queue.Depth().Deleted)
	// Output:
	// handled a message of 5 bytes
	// <nil> 1
}
