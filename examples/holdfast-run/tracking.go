package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
)

// storeTimeout bounds the one call that checks the store at the start.
const storeTimeout = 5 * time.Second

// tracked returns h under the tracker of -track, if there is one. Each queue has its own keys.
func (s *service) tracked(q queue, h worker.Handler) (worker.Handler, error) {
	if s.store == nil {
		return h, nil
	}
	tracker, err := track.New(s.store, track.Config{Name: q.ref.Name})
	if err != nil {
		return nil, fmt.Errorf("-track: %w", err)
	}
	return tracker.Handler(h), nil
}

// checkStore finds a missing table or a wrong password before any message is received.
// A store that is down is no error: jobs wait for it, and the worker says so.
func checkStore(ctx context.Context, store track.Store) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if _, err := store.Load(ctx, "holdfast-run"); isMisconfigured(err) {
		return fmt.Errorf("-track: %w", err)
	}
	return nil
}

// sqlError is PostgreSQL's own answer.
type sqlError interface {
	error
	SQLState() string
}

// misconfiguredStates are the SQLSTATEs for a wrong user, password or database, a missing table, and a missing right.
var misconfiguredStates = []string{"28000", "28P01", "3D000", "42P01", "42501"}

func isMisconfigured(err error) bool {
	if answer, ok := errors.AsType[sqlError](err); ok {
		return slices.Contains(misconfiguredStates, answer.SQLState())
	}
	return awserr.Denied(err) || awserr.Code(err) == "ResourceNotFoundException"
}
