package worker_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/worker"
)

// Two workers share two slots, so their four jobs run two at a time at most.
func ExampleNewSlots() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	var running, finished atomic.Int32
	handle := func(context.Context, *worker.Message) error {
		fmt.Println("within the limit:", running.Add(1) <= 2)
		time.Sleep(10 * time.Millisecond)
		running.Add(-1)
		if finished.Add(1) == 4 {
			stop()
		}
		return nil
	}

	slots := worker.NewSlots(2)
	urgent, err := worker.New(clientWith("a", "b"), handle, worker.Config{Queue: "jobs", Slots: slots, Priority: 1})
	if err != nil {
		log.Panic(err)
	}
	bulk, err := worker.New(clientWith("c", "d"), handle, worker.Config{Queue: "jobs", Slots: slots})
	if err != nil {
		log.Panic(err)
	}

	var workers errgroup.Group // in a service, lifecycle.Run
	workers.Go(func() error { return urgent.Run(ctx) })
	workers.Go(func() error { return bulk.Run(ctx) })
	fmt.Println("Run returned", workers.Wait())
	// Output:
	// within the limit: true
	// within the limit: true
	// within the limit: true
	// within the limit: true
	// Run returned <nil>
}

func ExampleWorker_Pause() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	w, err := worker.New(clientWith("invoice 12"), func(_ context.Context, m *worker.Message) error {
		fmt.Println("sending", m.Body)
		stop()
		return nil
	}, worker.Config{Queue: "jobs"})
	if err != nil {
		log.Panic(err)
	}

	w.Pause() // the partner is down
	time.AfterFunc(50*time.Millisecond, func() {
		fmt.Println("paused:", w.Status().Paused, "health:", w.Health())
		w.Resume()
	})
	fmt.Println("Run returned", w.Run(ctx))
	// Output:
	// paused: true health: <nil>
	// sending invoice 12
	// Run returned <nil>
}

// One call handles three messages. Two are deleted, and the one that failed is retried.
func ExampleNewBatch() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	add := func(_ context.Context, batch []*worker.Message) error {
		defer stop()
		sum, errs := 0, make(worker.BatchErrors, len(batch))
		for i, m := range batch {
			var n int
			n, errs[i] = strconv.Atoi(m.Body)
			sum += n
		}
		fmt.Println("sum:", sum)
		fmt.Println(errs)
		return errs
	}
	w, err := worker.NewBatch(clientWith("40", "many", "2"), add,
		worker.Config{Queue: "jobs", Logger: slog.New(slog.DiscardHandler)}, worker.BatchConfig{Size: 3})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("Run returned", w.Run(ctx))
	// Output:
	// sum: 42
	// 1 of 3 messages failed, the first with: strconv.Atoi: parsing "many": invalid syntax
	// Run returned <nil>
}
