package worker_test

import (
	"context"
	"testing"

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
