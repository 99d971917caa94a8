package workertest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/workertest"
)

func Example() {
	handle := func(_ context.Context, m *worker.Message) error {
		if m.ReceiveCount == 1 {
			return worker.RetryAfter(time.Hour, errors.New("the printer is busy"))
		}
		return nil
	}

	var q workertest.Queue
	id := q.Send("print invoice 7")
	if err := q.Run(context.Background(), handle, worker.Config{}); err != nil {
		log.Fatal(err)
	}

	fate := q.Fate(id)
	for _, a := range fate.Attempts {
		fmt.Println(a.Outcome, a.Delay)
	}
	fmt.Println(fate.State)
	// Output:
	// failed 1h0m0s
	// succeeded 0s
	// deleted
}

func ExampleQueue_Stop() {
	var q workertest.Queue
	id := q.Send("render 4 frames")

	checkpoint := 0
	render := func(frame int) { // a fake, which brings a stop in the middle of the job
		fmt.Println("frame", frame)
		if frame == 1 {
			q.Stop(time.Minute)
		}
	}
	handle := func(ctx context.Context, _ *worker.Message) error {
		for ; checkpoint < 4; checkpoint++ {
			select {
			case <-worker.Stopping(ctx):
				return worker.ErrShutdown
			default:
				render(checkpoint)
			}
		}
		return nil
	}

	for range 2 { // the worker that is stopped, and the one after it
		if err := q.Run(context.Background(), handle, worker.Config{}); err != nil {
			log.Fatal(err)
		}
		fmt.Println(q.Fate(id).State)
	}
	// Output:
	// frame 0
	// frame 1
	// queued
	// frame 2
	// frame 3
	// deleted
}

func ExampleQueue_LoseLease() {
	var q workertest.Queue
	id := q.Send("charge order 7")

	err := q.Run(context.Background(), func(ctx context.Context, m *worker.Message) error {
		if m.ReceiveCount == 1 {
			q.LoseLease(m.ID)
		}
		return context.Cause(ctx)
	}, worker.Config{})
	if err != nil {
		log.Fatal(err)
	}

	for _, a := range q.Fate(id).Attempts {
		fmt.Println(a.Outcome, a.Err)
	}
	// Output:
	// failed worker: the message's lease is lost
	// succeeded <nil>
}

func ExampleQueue_RunBatch() {
	insert := func(_ context.Context, batch []*worker.Message) error {
		errs := make(worker.BatchErrors, len(batch))
		for i, m := range batch {
			if m.Body == "???" {
				errs[i] = worker.DeadLetter(errors.New("not a row"))
			}
		}
		return errs
	}

	var q workertest.Queue
	ids := []string{q.Send("row 1"), q.Send("???"), q.Send("row 3")}
	if err := q.RunBatch(context.Background(), insert, worker.Config{}, worker.BatchConfig{Size: 3}); err != nil {
		log.Fatal(err)
	}

	for _, id := range ids {
		fmt.Println(q.Fate(id).State)
	}
	// Output:
	// deleted
	// dead-lettered
	// deleted
}

func ExampleFate_checkpoints() {
	var q workertest.Queue
	id := q.Send("abc")

	spell := func(ctx context.Context, m *worker.Message) error {
		for done := len(m.Checkpoint); done < len(m.Body); done++ {
			q.Stop(time.Minute) // in the middle of every step
			if err := worker.Checkpoint(ctx, []byte(m.Body[:done+1])); err != nil {
				return err
			}
		}
		return nil
	}
	for q.Fate(id).State == workertest.Queued { // one worker after another
		if err := q.Run(context.Background(), spell, worker.Config{}); err != nil {
			log.Fatal(err)
		}
	}

	fate := q.Fate(id)
	fmt.Printf("%s after %d attempts and %q\n", fate.State, len(fate.Attempts), fate.Checkpoints)
	// Output: deleted after 4 attempts and ["a" "ab" "abc"]
}
