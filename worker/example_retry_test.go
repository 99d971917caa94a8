package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/workertest"
)

// A job waits for something outside, and holds no slot meanwhile.
func ExampleDefer() {
	statuses := []string{"queued", "running", "ready"} // of an export that another service makes
	handle := func(_ context.Context, m *worker.Message) error {
		status := statuses[0]
		statuses = statuses[1:]
		fmt.Println(m.Body, "is", status, "on attempt", m.ReceiveCount)
		if status != "ready" {
			return worker.Defer(10 * time.Minute)
		}
		return nil
	}

	var q workertest.Queue // which does not wait out the minutes
	q.Send("export 7")
	if err := q.Run(context.Background(), handle, worker.Config{}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// export 7 is queued on attempt 1
	// export 7 is running on attempt 1
	// export 7 is ready on attempt 1
}

// RetryFor, and not maxReceiveCount, says how long a job is retried. This queue allows three receives.
func ExampleConfig_retryFor() {
	service := sqsemu.New(emulator.New()) // stands in for SQS
	service.Create("jobs", sqsemu.QueueConfig{MaxReceives: 3}).Send("order 7")
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	w, err := worker.New(service.Client(nil), func(context.Context, *worker.Message) error {
		return errors.New("the database is down")
	}, worker.Config{
		Queue:    "jobs",
		RetryFor: 6 * time.Hour,
		Backoff:  func(*worker.Message, error) time.Duration { return 0 }, // to keep the example short
		Logger:   slog.New(slog.DiscardHandler),
		OnEvent: func(e worker.Event) {
			switch {
			case ctx.Err() != nil: // the example is over
			case e.Kind == worker.EventReleased:
				fmt.Println("attempt", e.ReceiveCount, "failed, and its retry spends a receive")
			case e.Kind == worker.EventParked:
				fmt.Println("attempt", e.ReceiveCount, "failed, and the job is parked:", e.Err)
				stop()
			}
		},
	})
	if err != nil {
		log.Panic(err)
	}
	if err := w.Run(ctx); err != nil {
		log.Panic(err)
	}
	// Output:
	// attempt 1 failed, and its retry spends a receive
	// attempt 2 failed, and the job is parked: the database is down
}

// A note tells an operator how far a job is.
func ExampleNote() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	var w *worker.Worker
	handle := func(ctx context.Context, _ *worker.Message) error {
		defer stop()
		for page := 1; page <= 2; page++ {
			worker.Note(ctx, fmt.Sprintf("page %d of 2", page))
			fmt.Println(w.Status().Jobs[0].Note) // in a service, from an HTTP handler
		}
		return nil
	}
	w, err := worker.New(clientWith("report.pdf"), handle, worker.Config{Queue: "jobs"})
	if err != nil {
		log.Panic(err)
	}
	if err := w.Run(ctx); err != nil {
		log.Panic(err)
	}
	// Output:
	// page 1 of 2
	// page 2 of 2
}
