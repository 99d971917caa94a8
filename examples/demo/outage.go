package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// Retries come a second apart, so without parking the outage would spend every receive.
const (
	orders      = 4
	maxReceives = 3
	outage      = 5 * step
)

// shop is a queue of quick jobs, and the database that they need.
type shop struct {
	queue          *sqsemu.Queue
	up             atomic.Bool
	failures, done atomic.Int64
}

func (s *scenario) saveOrders(ctx context.Context, p *emulator.Process) error {
	return s.serve(ctx, p, "orders", func(context.Context, *worker.Message) error {
		if !s.shop.up.Load() {
			s.shop.failures.Add(1)
			return errors.New("the database is down")
		}
		s.shop.done.Add(1)
		return nil
	})
}

func (s *shop) open(service *sqsemu.Service) {
	s.queue = service.Create("orders", sqsemu.QueueConfig{MaxReceives: maxReceives, DeadLetters: service.Create("dead-orders", sqsemu.QueueConfig{})})
	for i := range orders {
		s.queue.Send(fmt.Sprint("order-", i+1))
	}
}

func (s *shop) view() job {
	done := s.done.Load()
	j := job{name: "orders", state: "waiting", progress: float64(done) / orders}
	switch {
	case done == orders:
		j.state = "all saved"
	case s.queue.Depth().Deleted > 0: // by copies
		j.state = "parked, and retried without spending a receive"
	case s.failures.Load() > 0:
		j.state = "failing"
	}
	return j
}
