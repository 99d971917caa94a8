package track

import (
	"context"

	"github.com/holdfast/holdfast/internal/jobhook"
	"github.com/holdfast/holdfast/worker"
)

// hookOf returns the worker's side of the job, or a stand-in where a test calls the handler directly.
func hookOf(ctx context.Context, m *worker.Message) jobhook.Job {
	if hook, ok := jobhook.From(ctx); ok {
		return hook
	}
	return noWorker{lastAttempt: m.LastAttempt}
}

type noWorker struct{ lastAttempt bool }

func (noWorker) Progress() ([]byte, string)              { return nil, "" }
func (noWorker) Fault(error)                             {}
func (noWorker) Adopt([]byte)                            {}
func (noWorker) AfterDelete(func(context.Context) error) {}

func (n noWorker) Outcome(err error) jobhook.Outcome {
	switch {
	case err == nil:
		return jobhook.Succeeded
	case n.lastAttempt:
		return jobhook.Exhausted
	}
	return jobhook.Retried
}
