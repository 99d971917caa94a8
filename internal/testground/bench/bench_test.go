package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestEveryConsumerEmptiesAQueue(t *testing.T) {
	var out strings.Builder
	small := scenario{name: "small", consumers: everyone, messages: 60, concurrency: 12, job: ms, latency: ms}
	shared := scenario{name: "shared", consumers: alone, messages: 60, concurrency: 6, job: ms, latency: ms, queues: 3, batch: 20}
	send := scenario{name: sendScenario, messages: 30, latency: ms}
	require.NoError(t, run(t.Context(), &out, []scenario{small, shared, send}, 1))
	assert.Equal(t, len(senders), strings.Count(out.String(), "| send "))
	assert.Contains(t, out.String(), "| shared ")
	assert.Equal(t, len(everyone), strings.Count(out.String(), "| small "))
}

func TestTheLimitKeepsEverySlotBusy(t *testing.T) {
	even := scenario{messages: 5000, concurrency: 100, job: 100 * ms}
	assert.Equal(t, 4800*ms, even.limit(), "the 4,750th job is in the 48th wave")

	uneven := scenario{messages: 100, concurrency: 1, job: 100 * ms, heavyTail: true}
	var sum time.Duration
	for _, length := range uneven.lengths()[:95] {
		sum += length
	}
	assert.Equal(t, sum, uneven.limit())
}

func Example_median() {
	fmt.Println(median([]float64{9, 1, 2}), median([]float64{4, 1}))
	// Output: 2 2.5
}
