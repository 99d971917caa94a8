package main

import (
	"flag"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

var manyLetters = flag.Int("letters", 2000, "how many dead letters TestALargeQueueIsGoneThroughWithoutItsBodies goes through")

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// Each call takes 50 ms of virtual time. The heap's growth includes the emulator's own record of each receive and send.
func TestALargeQueueIsGoneThroughWithoutItsBodies(t *testing.T) {
	testenv.Slow(t)
	const bodySize = 8 << 10
	n := *manyLetters
	for line, want := range map[string]sqsemu.Depth{
		fmt.Sprint("dead list -json -limit ", n): {Visible: n},
		"dead redrive -match timeout":            {Visible: n - n/20, Deleted: n / 20},
	} {
		inWorld(t, "jobs", func(w *world) {
			body := strings.Repeat("x", bodySize) // one string, so the emulator holds no copies
			for i := range n {
				w.dead.SendMessage(because([]string{"timeout", "bad input"}[min(i%20, 1)], body))
			}
			w.app.stdout = writerFunc(func(p []byte) (int, error) { return len(p), nil })
			start, before, grown := time.Now(), liveHeap(), 0
			measure := sync.OnceFunc(func() { grown = liveHeap() - before })
			w.cloud.Inject(func(c emulator.Call) emulator.Fault {
				if c.Action == "sqs:ReceiveMessage" && w.dead.Depth().Visible == 0 {
					measure()
				}
				return emulator.Fault{Delay: 50 * time.Millisecond}
			})
			w.ok(line + " -queue jobs")

			t.Logf("%s: %d messages of %d bytes in %v, and the heap grew by %d bytes for each. Calls: %v", line, n, bodySize, time.Since(start), grown/n, w.cloud.Calls())
			assert.Equal(t, want, w.dead.Depth())
			assert.Positive(t, grown)
			assert.Less(t, grown/n, bodySize/4)
			for _, f := range w.dead.Fates() {
				require.Len(t, f.Receives, 1)
			}
		})
	}
}
