package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// A message is hidden for as long as the command has run, within these bounds. So a
	// short run that is killed leaves nothing hidden for long, and a long one renews seldom.
	minHidden = 30 * time.Second
	maxHidden = 15 * time.Minute
	// renewEvery leaves a message that is due for renewal 10 s or more.
	renewEvery = 5 * time.Second
	// maxCalls at once stay within the connections that the SDK keeps open to one host.
	maxCalls = 10
)

// hidden keeps received messages out of sight, so that each receive brings new ones. It holds only their receipt handles.
type hidden struct {
	queue *deadQueue
	start time.Time

	mu     sync.Mutex
	leases map[string]lease // by SQS's id
}

type lease struct {
	handle  string
	renewAt time.Time // when half of it is left
}

func newHidden(q *deadQueue) *hidden {
	return &hidden{queue: q, start: time.Now(), leases: map[string]lease{}}
}

// timeout returns the visibility timeout to ask for now, and when to renew it.
func (h *hidden) timeout() (d time.Duration, renewAt time.Time) {
	d = min(max(time.Since(h.start), minHidden), maxHidden)
	return d, time.Now().Add(d / 2)
}

func (h *hidden) add(id string, l lease) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.leases[id] = l
}

// forget drops a message that has been deleted.
func (h *hidden) forget(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.leases, id)
}

// due returns the handles that are to be renewed before a time, and sets their next renewal.
func (h *hidden) due(before, next time.Time) (handles []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for id, l := range h.leases {
		if l.renewAt.Before(before) {
			handles, h.leases[id] = append(handles, l.handle), lease{l.handle, next}
		}
	}
	return handles
}

// renew keeps the messages hidden until ctx ends or a call fails.
func (h *hidden) renew(ctx context.Context) error {
	for backoff.Sleep(ctx, renewEvery) {
		d, next := h.timeout()
		if err := h.hide(ctx, h.due(time.Now(), next), d); err != nil {
			return err
		}
	}
	return nil
}

// release makes every message visible, even if ctx has ended. Call it once renew has returned.
func (h *hidden) release(ctx context.Context) error {
	d, _ := h.timeout()
	if err := h.hide(context.WithoutCancel(ctx), h.due(time.Now().Add(maxHidden), time.Time{}), 0); err != nil {
		return fmt.Errorf("some messages stay hidden for up to %v: %w", d.Round(time.Second), err)
	}
	return nil
}

// hide sets a visibility timeout. It begins no call after one has failed, or ctx has ended.
func (h *hidden) hide(ctx context.Context, handles []string, d time.Duration) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(maxCalls)
	for batch := range slices.Chunk(handles, maxBatch) {
		if ctx.Err() == nil {
			calls.Go(func() error { return h.queue.hide(ctx, batch, d) })
		}
	}
	return calls.Wait()
}
