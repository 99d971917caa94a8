package ledger_test

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

// A job is stopped on one machine, and then runs to its end on another.
func Example() {
	cloud := emulator.New()
	defer cloud.Close()
	queue := sqsemu.New(cloud).Create("jobs", sqsemu.QueueConfig{})
	job := queue.Send("work")

	var book ledger.Ledger
	taking := func(length time.Duration) emulator.Program {
		return func(ctx context.Context, p *emulator.Process) error { return book.Work(ctx, p, job, length) }
	}
	first := cloud.Start("task-1", nil, taking(time.Hour))
	first.Stop(time.Minute)
	fmt.Println(first.Wait())
	fmt.Println(cloud.Start("task-2", nil, taking(time.Millisecond)).Wait())
	fmt.Printf("%+v\n", book.Tally(queue))
	// Output:
	// context canceled
	// <nil>
	// {Finished:1 Killed:1 Moved:0 Repeated:1 Lost:0 DeadLettered:0}
}
