package s3payload_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt/s3payload"
)

func TestObjectIsDeletedOnlyAfterASuccessAndItsMessage(t *testing.T) {
	returning := func(err error) worker.Handler { return func(context.Context, *worker.Message) error { return err } }
	moving := func(ctx context.Context, _ *worker.Message) error {
		<-worker.Stopping(ctx)
		return worker.Checkpoint(ctx, []byte("page 7"))
	}
	for name, c := range map[string]struct {
		next                      worker.Handler
		notAsked, denied, deleted bool
		message                   sqsemu.State
	}{
		"a success":             {next: returning(nil), deleted: true, message: sqsemu.Deleted},
		"a success, by default": {next: returning(nil), notAsked: true, message: sqsemu.Deleted},
		"a message that stays":  {next: returning(nil), denied: true},
		"failures":              {next: returning(errors.New("busy")), message: sqsemu.DeadLettered},
		"a discard":             {next: returning(worker.Discard(nil)), message: sqsemu.Deleted},
		"a dead-lettering":      {next: returning(worker.DeadLetter(nil)), message: sqsemu.Deleted},
		"a copy":                {next: moving, message: sqsemu.Deleted},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				service := sqsemu.New(emulator.New())
				cfg := sqsemu.QueueConfig{MaxReceives: 3, DeadLetters: service.Create("dead", sqsemu.QueueConfig{})}
				if c.denied {
					cfg.EntryFault = func(string, string) *emulator.Error {
						return &emulator.Error{Status: http.StatusBadRequest, Code: "AccessDenied"}
					}
				}
				q, client, b := service.Create("jobs", cfg), service.Client(nil), holding("k", "stored")
				id := q.Send(pointerTo("payloads", "k"))
				b.alter = func(_ int, reply *http.Response) {
					if reply.StatusCode == http.StatusNoContent {
						assert.Equal(t, sqsemu.Deleted, q.Fate(id).State, "the message goes first")
					}
				}
				w, err := worker.New(client, handler(t, b, s3payload.Config{Delete: !c.notAsked}, c.next),
					worker.Config{Queue: q.URL, RetryFor: -1, Logger: slog.New(slog.DiscardHandler)})
				require.NoError(t, err)
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
				defer cancel()
				err = w.Run(ctx)

				require.NotEmpty(t, b.calls)
				assert.Equal(t, c.deleted, len(b.objects) == 0)
				if c.denied {
					assert.NotEqual(t, sqsemu.Deleted, q.Fate(id).State)
					return
				}
				assert.NoError(t, err)
				assert.Equal(t, c.message, q.Fate(id).State)
			})
		})
	}
}
