package scalingemu_test

import (
	"context"
	"fmt"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/scalingemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker/scaling"
)

func Example() {
	cloud := emulator.New()
	defer cloud.Close()
	groups, metrics := asgemu.New(cloud, asgemu.Config{}), scalingemu.New(cloud, scalingemu.Options{SkipEmpty: true})
	metrics.AddQueue(sqsemu.New(cloud).Create("jobs", sqsemu.QueueConfig{}))
	metrics.AddGroup(groups, groups.Create("workers", asgemu.GroupConfig{EnabledMetrics: []string{"GroupInServiceInstances"}}))

	policy, err := scaling.NewPolicy(scaling.Config{Queue: "jobs", ASG: "workers", Wait: wait, Job: job})
	if err != nil {
		panic(err)
	}
	if err := policy.Apply(context.Background(), cloud.Config()); err != nil {
		panic(err)
	}
	high, _ := metrics.Alarms("holdfast-jobs")
	fmt.Println(high.State) // no minute has passed
	// Output: INSUFFICIENT_DATA
}
