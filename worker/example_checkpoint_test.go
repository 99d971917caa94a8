package worker_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/workertest"
)

// A stop moves a job to the next worker, which carries on where it was.
func ExampleCheckpoint() {
	var q workertest.Queue
	q.Send("film 7")

	render := func(ctx context.Context, m *worker.Message) error {
		frame, _ := strconv.Atoi(string(m.Checkpoint)) // 0 if there is none
		for ; frame < 4; frame++ {
			fmt.Println("frame", frame)
			if frame == 1 {
				q.Stop(time.Minute) // as a deployment would
			}
			if err := worker.Checkpoint(ctx, []byte(strconv.Itoa(frame+1))); err != nil {
				return err // the job goes on elsewhere
			}
		}
		return nil
	}

	for _, name := range []string{"the old worker", "the new worker"} {
		fmt.Println(name)
		if err := q.Run(context.Background(), render, worker.Config{}); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// the old worker
	// frame 0
	// frame 1
	// the new worker
	// frame 2
	// frame 3
}

// No retry can mend a body that is not JSON.
func ExampleDeadLetter() {
	handle := func(_ context.Context, m *worker.Message) error {
		var order struct{ ID int }
		if err := json.Unmarshal([]byte(m.Body), &order); err != nil {
			return worker.DeadLetter(err)
		}
		return nil
	}

	var q workertest.Queue
	id := q.Send("<order/>")
	if err := q.Run(context.Background(), handle, worker.Config{}); err != nil {
		log.Fatal(err)
	}
	fate := q.Fate(id)
	fmt.Println(fate.State, "on attempt", len(fate.Attempts))
	// Output: dead-lettered on attempt 1
}
