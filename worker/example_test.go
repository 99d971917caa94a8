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
)

// clientWith stands in for sqs.NewFromConfig. Its queue "jobs" holds the given bodies.
func clientWith(bodies ...string) worker.Client {
	service := sqsemu.New(emulator.New())
	queue := service.Create("jobs", sqsemu.QueueConfig{})
	for _, body := range bodies {
		queue.Send(body)
	}
	return service.Client(nil)
}

func Example() {
	ctx, stop := context.WithCancel(context.Background()) // in a service, signal.NotifyContext
	defer stop()

	handle := func(_ context.Context, m *worker.Message) error {
		fmt.Println("resizing", m.Body)
		stop()
		return nil // deletes the message
	}
	w, err := worker.New(clientWith("cat.jpg"), handle, worker.Config{Queue: "jobs"})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("Run returned", w.Run(ctx))
	// Output:
	// resizing cat.jpg
	// Run returned <nil>
}

// A handler can overrule the backoff. OnEvent shows what follows.
func ExampleRetryAfter() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	handle := func(context.Context, *worker.Message) error {
		return worker.RetryAfter(time.Hour, errors.New("the figures are not in yet"))
	}
	w, err := worker.New(clientWith("report 7"), handle, worker.Config{
		Queue:  "jobs",
		Logger: slog.New(slog.DiscardHandler),
		OnEvent: func(e worker.Event) {
			if e.Kind == worker.EventReleased {
				fmt.Println("back in", e.Duration)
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
	// Output: back in 1h0m0s
}

// A job that cannot finish before a stop saves its place, and the next worker resumes there.
func ExampleStopping() {
	client := clientWith("film.mp4")
	checkpoints := map[string]int{} // in a service, a database or S3

	for range 2 { // two deployments
		ctx, sigterm := context.WithCancel(context.Background())
		transcode := func(ctx context.Context, m *worker.Message) error {
			for scene := checkpoints[m.ID]; scene < 4; scene++ {
				select {
				case <-worker.Stopping(ctx):
					checkpoints[m.ID] = scene
					fmt.Println("saved before scene", scene)
					return worker.ErrShutdown // back to the queue at once
				default:
					fmt.Println("scene", scene, "on receive", m.ReceiveCount)
				}
				if scene%2 == 1 { // the machine is told to stop
					sigterm()
					<-worker.Stopping(ctx)
				}
			}
			return nil
		}
		w, err := worker.New(client, transcode, worker.Config{Queue: "jobs", Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			log.Panic(err)
		}
		if err := w.Run(ctx); err != nil {
			log.Panic(err)
		}
		sigterm()
	}
	// Output:
	// scene 0 on receive 1
	// scene 1 on receive 1
	// saved before scene 2
	// scene 2 on receive 2
	// scene 3 on receive 2
}
