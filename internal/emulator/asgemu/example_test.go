package asgemu_test

import (
	"context"
	"fmt"
	"log"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
)

func ExampleService_Create() {
	cloud := emulator.New()
	defer cloud.Close()
	asgemu.New(cloud, asgemu.Config{}).Create("workers", asgemu.GroupConfig{
		Desired: 2, MachineConfig: asgemu.MachineConfig{Boot: emulator.Forever},
	})

	out, err := autoscaling.NewFromConfig(cloud.Config()).DescribeAutoScalingGroups(context.Background(), nil)
	if err != nil {
		log.Panic(err)
	}
	for _, i := range out.AutoScalingGroups[0].Instances {
		fmt.Println(*i.InstanceId, i.LifecycleState)
	}
	// Output:
	// i-00000000000000001 Pending
	// i-00000000000000002 Pending
}
