package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/jobhook"
	"github.com/holdfast/holdfast/worker"
)

const (
	// suspectFor is longer than the messages of a crash take to come back.
	suspectFor = 15 * time.Minute
	// turnWait is how long a suspect waits inside its call, where the job's timeouts run. After that the worker calls again.
	turnWait = time.Second
	// dyingTime is how long a server that has crashed may still accept a connection, and so seem to crash again.
	dyingTime = 2 * time.Second
)

// errCrashed starts the error of each job that a crash cut short. Copies store it, and a later process looks for it there.
var errCrashed = errors.New("the application hung up, as in a crash")

// suspects keeps a message that crashes a web application from taking others to the dead-letter queue.
// Nothing tells which job caused a crash, so every job that it cut short is a suspect, and no two
// suspects run together. The innocent then finish, and the guilty one fails by itself.
type suspects struct {
	turn chan struct{} // full while a suspect runs

	mu        sync.Mutex
	crashedAt time.Time // of the last crash, if no job has failed in another way since
}

// newSuspects takes the start of a process that ends with its application to follow a crash.
func newSuspects(supervised bool) *suspects {
	s := &suspects{turn: make(chan struct{}, 1)}
	if supervised {
		s.crashedAt = time.Now()
	}
	return s
}

// markCrashes says so in the error of a job whose connection broke.
func (s *suspects) markCrashes(post worker.Handler) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		err := post(ctx, m)
		if err == nil || ctx.Err() != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
			s.crashedAt = time.Now()
			return fmt.Errorf("%w: %w", errCrashed, err)
		}
		s.crashedAt = time.Time{}
		return err
	}
}

// includes reports whether m's last run may have ended in a crash. Only a copy says how that run ended.
// Any other retry is a suspect soon after a crash, and when it has no try left to lose.
func (s *suspects) includes(m *worker.Message) bool {
	if lastError := attribute.ReadRecord(m.Raw.MessageAttributes).LastError; lastError != "" {
		return strings.Contains(lastError, errCrashed.Error())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return m.ReceiveCount > 1 && (m.LastAttempt || time.Since(s.crashedAt) < suspectFor)
}

// takeTurns runs one suspect at a time.
func (s *suspects) takeTurns(next worker.Handler) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		if !s.includes(m) {
			return next(ctx, m)
		}
		select {
		case s.turn <- struct{}{}:
			err := next(ctx, m)
			if errors.Is(err, errCrashed) {
				time.AfterFunc(dyingTime, func() { <-s.turn })
			} else {
				<-s.turn
			}
			return err
		case <-time.After(turnWait):
		case <-ctx.Done():
		}
		return jobhook.ErrAgain
	}
}
