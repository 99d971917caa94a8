package track_test

import (
	"context"
	"fmt"
	"log"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
)

// A job that arrives twice runs once. A program gives the handler to worker.New.
func Example() {
	tracker, err := track.New(new(track.Memory), track.Config{Name: "reports"})
	if err != nil {
		log.Fatal(err)
	}
	handle := tracker.Handler(func(_ context.Context, m *worker.Message) error {
		fmt.Println("building", m.Body)
		return nil
	})

	ctx := context.Background()
	for range 2 {
		fmt.Println(handle(ctx, &worker.Message{ID: "report-7", Body: "report 7"}))
	}
	job, err := tracker.Job(ctx, "report-7")
	fmt.Println(job.State, job.Runs, err)
	// Output:
	// building report 7
	// <nil>
	// discard: track: the job is already done
	// done 1 <nil>
}

// A job can be cancelled while its message is still in the queue.
func ExampleTracker_Cancel() {
	tracker, err := track.New(new(track.Memory), track.Config{Name: "reports"})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	if err := tracker.Cancel(ctx, "report-7"); err != nil {
		log.Fatal(err)
	}

	handle := tracker.Handler(func(context.Context, *worker.Message) error { panic("never called") })
	fmt.Println(handle(ctx, &worker.Message{ID: "report-7"}))
	// Output: discard: track: the job was cancelled
}
