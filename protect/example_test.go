package protect_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/protect"
)

// A guard serves any work that must not be cut short. This program renders videos, and has no queue.
func Example() {
	cloud := emulator.New()
	defer cloud.Close()
	awsCfg := serviceTask(cloud).Config() // in a real program, config.LoadDefaultConfig

	ctx := context.Background()
	guard, err := protect.Detect(ctx, awsCfg, protect.Config{})
	if err != nil {
		log.Print(err)
		return
	}
	defer guard.Close()
	fmt.Println("found:", guard.Status().Kind)

	render := func(video string) error {
		// A machine that should be stopped waits here until it is.
		if err := guard.Ready(ctx); err != nil {
			return err
		}
		release, err := guard.Acquire(ctx, time.Now().Add(2*time.Hour))
		if err != nil {
			return err
		}
		defer release()
		fmt.Println("rendering", video, "protected:", guard.Status().Protected)
		return nil
	}
	for _, video := range []string{"intro.mov", "credits.mov"} {
		if err := render(video); err != nil {
			log.Print(err)
		}
	}
	// Output:
	// found: ecs
	// rendering intro.mov protected: true
	// rendering credits.mov protected: true
}

// Without the permission to protect, the program stops at its start and not in the middle of a job.
func ExampleDetect_missingPermission() {
	cloud := emulator.New()
	defer cloud.Close()
	cloud.Deny("ecs:UpdateTaskProtection")

	_, err := protect.Detect(context.Background(), serviceTask(cloud).Config(), protect.Config{})
	fmt.Printf("%.72s\n", err)
	// Output: protect: access denied: allow ecs:UpdateTaskProtection in the IAM policy
}

// serviceTask starts the one task of an emulated ECS service.
func serviceTask(cloud *emulator.Cloud) *emulator.Process {
	started := make(chan *emulator.Process, 1)
	ecsemu.New(cloud, ecsemu.Options{}).CreateService(ecsemu.ServiceConfig{Desired: 1}, func(ctx context.Context, p *emulator.Process) error {
		started <- p
		return idle(ctx, p)
	})
	return <-started
}
