package adapt_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/adapt/s3payload"
)

func TestOpenedMessageKeepsItsCheckpointUnlessSeveralRecordsShareIt(t *testing.T) {
	var seen *worker.Message
	keep := func(_ context.Context, m *worker.Message) error {
		seen = m
		return nil
	}
	objects := adapt.S3(func(ctx context.Context, _ adapt.S3Event) error { return keep(ctx, adapt.Message(ctx)) })
	fetching, err := s3payload.Handler(storedOrder{}, keep, s3payload.Config{Buckets: []string{"payloads"}})
	require.NoError(t, err)

	for _, c := range []struct {
		h                worker.Handler
		body, checkpoint string
	}{
		{adapt.SNS(keep), wrap(anOrder, ""), "page 7"},
		{adapt.EventBridge(keep), event("shop", "Order", anOrder), "page 7"},
		{fetching, pointer, "page 7"},
		{objects, wrap(notification("a"), ""), "page 7"},
		{objects, notification("a", "b"), ""},
	} {
		m := &worker.Message{Body: c.body, Checkpoint: []byte("page 7"), LastAttempt: true}
		require.NoError(t, c.h(t.Context(), m))
		assert.Equal(t, c.checkpoint, string(seen.Checkpoint))
		assert.True(t, seen.LastAttempt)
		assert.Equal(t, &worker.Message{Body: c.body, Checkpoint: []byte("page 7"), LastAttempt: true}, m)
	}
}

func TestWebApplicationIsToldOfItsLastAttempt(t *testing.T) {
	bothWays(t, func(t *testing.T, mount mount) {
		var got spy
		for _, last := range []bool{false, true} {
			require.NoError(t, mount(got.serve, adapt.HTTPConfig{})(t.Context(), &worker.Message{Body: "x", LastAttempt: last}))
			assert.Equal(t, strconv.FormatBool(last), got.Header.Get("X-Holdfast-Last-Attempt"))
		}
	})
}

func TestOneRecordsDeadLetterWaitsForAnothersRetry(t *testing.T) {
	for other, receives := range map[string]int{"good": 1, "hopeless": 1, "busy": 3} {
		synctest.Test(t, func(t *testing.T) {
			service := sqsemu.New(emulator.New())
			dead := service.Create("dead", sqsemu.QueueConfig{})
			q := service.Create("jobs", sqsemu.QueueConfig{MaxReceives: 3, DeadLetters: dead})
			id, client := q.Send(notification("hopeless", other)), service.Client(nil)
			w, err := worker.New(client, adapt.S3(func(_ context.Context, e adapt.S3Event) error {
				return map[string]error{"hopeless": worker.DeadLetter(nil), "busy": errors.New("busy")}[e.Key]
			}), worker.Config{Queue: q.URL, RetryFor: -1, Logger: slog.New(slog.DiscardHandler)})
			require.NoError(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
			defer cancel()
			require.NoError(t, w.Run(ctx))
			assert.Len(t, dead.Fates(), 1, other)
			assert.Len(t, q.Fate(id).Receives, receives, other)
		})
	}
}
