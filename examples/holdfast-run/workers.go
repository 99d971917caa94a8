package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/worker"
)

// queueWorker is the worker of one queue.
type queueWorker struct {
	*worker.Worker
	queue queue
}

// workers has a worker for each queue. They share one set of slots.
type workers []queueWorker

// run is for where no lifecycle runs them. One that cannot go on stops the rest.
func (ws workers) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, w := range ws {
		group.Go(func() error { return w.Run(ctx) })
	}
	return group.Wait()
}

func (ws workers) services() (services []lifecycle.Service) {
	for _, w := range ws {
		services = append(services, w)
	}
	return services
}

func (ws workers) pause() {
	for _, w := range ws {
		w.Pause()
	}
}

// resume starts with the highest priority, which then has the first claim on the slots.
func (ws workers) resume() {
	highestFirst := func(a, b queueWorker) int { return cmp.Compare(b.queue.priority, a.queue.priority) }
	for _, w := range slices.SortedFunc(slices.Values(ws), highestFirst) {
		w.Resume()
	}
}

// busy reports whether a job is running.
func (ws workers) busy() bool {
	return slices.ContainsFunc(ws, func(w queueWorker) bool { return len(w.Status().Jobs) > 0 })
}

func (ws workers) health() error {
	var errs []error
	for _, w := range ws {
		if err := w.Health(); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", w.queue.ref.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (ws workers) names() (names []string) {
	for _, w := range ws {
		names = append(names, w.queue.ref.Name)
	}
	return names
}
