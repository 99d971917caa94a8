package instance_test

import (
	"context"
	"fmt"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/instance"
)

func ExampleFind() {
	cloud := emulator.New()
	defer cloud.Close()
	_, err := instance.Find(context.Background(), cloud.Config())
	fmt.Println(err)

	done := make(chan struct{})
	program := func(ctx context.Context, p *emulator.Process) error {
		defer close(done)
		self, err := instance.Find(ctx, p.Config())
		if err != nil {
			return err
		}
		member, err := self.FindGroup(ctx)
		fmt.Println(self.ID, member.Group, err)
		return nil
	}
	asgemu.New(cloud, asgemu.Config{}).Create("workers", asgemu.GroupConfig{Desired: 1, Program: program})
	<-done
	// Output:
	// not on EC2: instance metadata is disabled
	// i-00000000000000001 workers <nil>
}
