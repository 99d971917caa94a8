package ecsemu_test

import (
	"context"
	"fmt"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
)

func Example() {
	cloud := emulator.New()
	defer cloud.Close()
	cluster := ecsemu.New(cloud, ecsemu.Options{})

	started := make(chan *emulator.Process)
	service := cluster.CreateService(ecsemu.ServiceConfig{Desired: 1}, func(ctx context.Context, p *emulator.Process) error {
		started <- p
		<-ctx.Done() // SIGTERM
		return nil
	})
	p := <-started
	fmt.Println(cluster.Task(p.ID).State)

	service.SetDesired(0)
	<-p.Dead()
	fmt.Println("stopped by the", cluster.Task(p.ID).StopCause)
	// Output:
	// RUNNING
	// stopped by the scheduler
}
