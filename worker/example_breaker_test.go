package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"

	"github.com/holdfast/holdfast/worker"
)

// Status says what is running, and why no more is taken.
func ExampleWorker_Status() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	var w *worker.Worker
	handle := func(context.Context, *worker.Message) error {
		defer stop()
		w.Pause()
		status := w.Status() // in a service, from an HTTP handler
		fmt.Println("running jobs:", len(status.Jobs))
		fmt.Println(status.Reason)
		return nil
	}
	w, err := worker.New(clientWith("cat.jpg"), handle, worker.Config{Queue: "jobs"})
	if err != nil {
		log.Panic(err)
	}
	if err := w.Run(ctx); err != nil {
		log.Panic(err)
	}
	fmt.Println(w.Status().Reason)
	// Output:
	// running jobs: 1
	// the worker is paused
	// the worker is not running
}

// When different messages fail in a row the breaker opens, and Health has the last error.
func ExampleWorker_Health() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	errDown := errors.New("the database is down")
	handle := func(context.Context, *worker.Message) error { return errDown }

	var w *worker.Worker
	w, err := worker.New(clientWith("order 1", "order 2", "order 3"), handle, worker.Config{
		Queue:            "jobs",
		FailureThreshold: 3,
		Logger:           slog.New(slog.DiscardHandler),
		OnEvent: func(e worker.Event) {
			if e.Kind == worker.EventBreakerOpened {
				fmt.Println("breaker opened:", e.Err)
				fmt.Println("Health says so:", errors.Is(w.Health(), errDown))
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
	// breaker opened: the database is down
	// Health says so: true
}
