package fleettest

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/worker"
)

var errMachineGone = errors.New("fleettest: the machine has gone")

// delivery is one try of a job. A job that moves or is parked has several messages.
type delivery struct {
	messageID string
	receive   int // as SQS counts
	try       int // as the handler counts, which tells apart the retries of a message that a worker keeps
}

// step is one call of Work. Its fleet's mutex guards it.
type step struct {
	delivery
	queue      queue
	process    *process
	job, body  string // job is the id that the handler saw
	checkpoint string // what the delivery resumed from

	stopBegan, stopDeadline time.Time // of the worker; zero if it did not begin to stop
	cutAt                   time.Time // zero unless the step was cut short
	cause                   error
}

// Work stands for d of work on m. Call it from the handler in place of the real
// work, with the handler's ctx, and return its error. It returns nil after d, or an
// error as soon as ctx ends or the machine dies, and the job then counts as killed.
//
// A handler that checkpoints calls it once for each step. Under an adapter,
// adapt.Message gives m.
func (f *Fleet) Work(ctx context.Context, m *worker.Message, d time.Duration) error {
	s, err := f.beginStep(m)
	if err != nil {
		return err
	}
	err = f.work(ctx, s, d)
	f.mu.Lock()
	defer f.mu.Unlock()
	s.process.running--
	if err != nil {
		s.cutAt, s.cause = time.Now(), context.Cause(ctx)
	}
	return err
}

func (f *Fleet) work(ctx context.Context, s *step, d time.Duration) error {
	if d <= 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	for stopping := worker.Stopping(ctx); ; stopping = nil {
		select {
		case <-timer.C:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-s.process.Dead():
			return errMachineGone
		case <-stopping:
			deadline, _ := worker.StopDeadline(ctx)
			f.mu.Lock()
			s.stopBegan, s.stopDeadline = time.Now(), deadline
			f.mu.Unlock()
		}
	}
}

// beginStep finds the machine through the queue's record of the receive. A value
// in ctx would not serve, since a service that ignores its stop drops that ctx.
func (f *Fleet) beginStep(m *worker.Message) (*step, error) {
	s := &step{job: m.ID, body: aws.ToString(m.Raw.Body), checkpoint: string(m.Checkpoint)}
	s.messageID, s.try = aws.ToString(m.Raw.MessageId), m.ReceiveCount
	s.receive, _ = strconv.Atoi(m.Raw.Attributes["ApproximateReceiveCount"])

	f.mu.Lock()
	defer f.mu.Unlock()
	for _, q := range f.queues {
		if receives := q.main.Fate(s.messageID).Receives; s.receive > 0 && s.receive <= len(receives) {
			s.queue, s.process = q, f.processOn(receives[s.receive-1].Caller)
		}
	}
	switch {
	case s.process == nil:
		return nil, errors.New("fleettest: Work was given a message that no machine of this fleet received")
	case s.process.dead():
		return nil, errMachineGone
	}
	s.process.running++
	f.steps = append(f.steps, s)
	return s, nil
}
