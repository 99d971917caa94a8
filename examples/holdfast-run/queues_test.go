//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

func TestQueuesShareTheSlotsWithinTheirCapsAndAJobIsToldItsQueue(t *testing.T) {
	l := newLab(t).listen()
	bulk := l.sqs.Create("bulk", sqsemu.QueueConfig{MaxReceives: 1, DeadLetters: l.dead})
	for range 4 {
		l.queue.Send("job")
		bulk.Send("job")
	}
	p := l.start("-queue jobs,priority=1,cap=2 -queue "+bulk.ARN+" -concurrency 3 -retry-for off -health 0",
		"sh", "-c", `echo "$HOLDFAST_QUEUE_NAME last=$HOLDFAST_LAST_ATTEMPT"; `+gated)
	l.await("three jobs", func() bool { return strings.Count(l.stdout.String(), "ready") == 3 })
	var report statusReport
	_, text := l.get("/status")
	require.NoError(t, json.Unmarshal([]byte(text), &report))
	require.Len(t, report.Queues, 2)
	assert.LessOrEqual(t, len(report.Queues[0].Jobs), 2, text)
	assert.Equal(t, 3, len(report.Queues[0].Jobs)+len(report.Queues[1].Jobs), text)
	assert.Equal(t, 1, report.Queues[0].Priority)

	l.openGate()
	l.await("both queues", func() bool { return l.queue.Depth().Unsettled()+bulk.Depth().Unsettled() == 0 })
	p.stop()
	assert.Equal(t, 4, strings.Count(l.stdout.String(), "jobs last=false\n"))
	assert.Equal(t, 4, strings.Count(l.stdout.String(), "bulk last=true\n"))
}

func TestOneQueueThatIsMissingStopsTheOthers(t *testing.T) {
	testenv.Slow(t)
	for _, hooks := range []string{"auto", off} {
		t.Run(hooks, func(t *testing.T) {
			l := newLab(t).listen()
			l.start("-queue jobs,missing -lifecycle "+hooks, "cat").requireExit(exitFailed)
			assert.Contains(t, l.stderr.String(), "does not exist")
		})
	}
}

func TestBrokenReleaseOpensTheBreakerByDefault(t *testing.T) {
	l := newLab(t).listen()
	for range 100 {
		l.queue.Send("job")
	}
	p := l.start("", "false")
	l.awaitText(&l.stderr, "breaker")
	p.stop()

	assert.Less(t, strings.Count(l.stderr.String(), "job failed"), 20)
	assert.Equal(t, 100, l.queue.Depth().Unsettled())
}

// The first slot after the application has loaded counts too, wherever the queue is in the list.
func TestAFreeSlotGoesToTheHighestPriority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := emulator.New()
		defer cloud.Close()
		sqs := sqsemu.New(cloud)
		s, err := parseLine("-queue normal -queue urgent,priority=1 -queue bulk,priority=-1 -lifecycle off cat")
		require.NoError(t, err)
		s.worker.Logger = slog.New(slog.DiscardHandler)
		svc := &service{flags: s, aws: cloud.Config(), handlers: map[queue]worker.Handler{}}
		loaded := time.Now().Add(10 * time.Second)
		svc.ready = readyWhen(func() bool { return time.Now().After(loaded) })
		var order testenv.Logs
		for _, q := range s.queues {
			backlog := sqs.Create(q.text, sqsemu.QueueConfig{})
			backlog.Send("first")
			backlog.Send("second")
			svc.handlers[q] = func(context.Context, *worker.Message) error {
				fmt.Fprint(&order, q.text, " ")
				time.Sleep(time.Second)
				return nil
			}
		}
		ws, err := svc.newWorkers(newMetrics())
		require.NoError(t, err)
		stop, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.NoError(t, svc.work(stop, ws))
		assert.Equal(t, "urgent urgent normal normal bulk bulk ", order.String())
	})
}
