package worker_test

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// runJobs times a worker through n messages, on the real clock and with no SDK in between.
func runJobs(b *testing.B, n int, h func(context.Context)) (sends int) {
	cloud := emulator.New()
	defer cloud.Close()
	service := sqsemu.New(cloud)
	queue, client, attributes := service.Create("jobs", threeReceives), service.Client(nil), someAttributes(2)
	for range n {
		queue.SendMessage(sqsemu.Message{Body: "job", Attributes: attributes})
	}
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	cfg := worker.Config{Queue: queue.URL, Concurrency: 100, Protector: &yielder{guard: newGuard()}, OnEvent: func(e worker.Event) {
		if e.Kind != worker.EventDeleted {
			return
		}
		if n--; n == 0 {
			b.StopTimer()
			stop()
		}
	}}
	w, err := worker.New(client, func(ctx context.Context, _ *worker.Message) error { h(ctx); return nil }, cfg)
	require.NoError(b, err)
	b.ReportAllocs()
	b.ResetTimer()
	require.NoError(b, w.Run(ctx))
	return cloud.Calls()[sendCall]
}

func BenchmarkCheckpoint(b *testing.B) {
	state := make([]byte, 64)
	require.Zero(b, runJobs(b, 1, func(ctx context.Context) {
		for range b.N {
			if err := worker.Checkpoint(ctx, state); err != nil {
				b.Error(err)
			}
		}
	}))
}

func BenchmarkShortJobs(b *testing.B) { require.Zero(b, runJobs(b, b.N, func(context.Context) {})) }

// BenchmarkFailures fails every job while all of them are running. The time for one should not grow with their number.
func BenchmarkFailures(b *testing.B) {
	for _, jobs := range []int{10_000, 100_000} {
		b.Run(strconv.Itoa(jobs), func(b *testing.B) {
			for b.Loop() {
				failTogether(b, jobs)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*jobs), "µs/job")
		})
	}
}

func failTogether(b *testing.B, jobs int) {
	cloud := emulator.New()
	defer cloud.Close()
	service := sqsemu.New(cloud)
	queue := service.Create("jobs", threeReceives)
	for range jobs {
		queue.Send("job")
	}
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	var starting sync.WaitGroup
	starting.Add(jobs)
	w, err := worker.New(service.Client(nil), func(context.Context, *worker.Message) error {
		starting.Done()
		starting.Wait()
		stop()
		return errBoom
	}, worker.Config{
		Queue: queue.URL, Concurrency: jobs, Logger: slog.New(slog.DiscardHandler), MinLease: time.Hour, ShutdownGrace: time.Hour,
		FailureThreshold: 10, Backoff: func(*worker.Message, error) time.Duration { return time.Hour },
	})
	require.NoError(b, err)
	require.NoError(b, w.Run(ctx))
}
