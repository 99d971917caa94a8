package protect_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/protect"
)

// BenchmarkAJobWhileProtected makes every call that a worker makes for one job, beside 100 jobs that are running.
func BenchmarkAJobWhileProtected(b *testing.B) {
	cloud := emulator.New()
	defer cloud.Close()
	ctx, until := context.Background(), time.Now().Add(time.Hour)
	g, err := protect.Detect(ctx, serviceTask(cloud).Config(), protect.Config{})
	require.NoError(b, err)
	defer g.Close()
	for range 100 {
		_, err := g.Acquire(ctx, until)
		require.NoError(b, err)
	}

	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			notReady := g.Ready(ctx)
			release, err := g.Acquire(ctx, until)
			if notReady != nil || err != nil || g.Unprotected() != nil || g.WaitedFor() {
				b.Error("the guard did not admit a job")
				return
			}
			release()
		}
	})
}
