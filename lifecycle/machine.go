package lifecycle

import (
	"context"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/internal/instance"
)

// machine takes the services through the life of one instance. Only the goroutine that called [Run] changes it.
type machine struct {
	cfg         Config
	services    []Service
	self        *instance.Instance
	watch       *watcher
	log, faults *slog.Logger

	launch, termination hook
	hooksRead           time.Time
	answered            time.Time // view.changed, as of the last hook that we completed
	warm                bool      // Warmup has prepared the present stay in service
}

func (m *machine) run(ctx context.Context) error {
	defer m.watch.start(ctx)()
	for ctx.Err() == nil {
		v, updated := m.watch.view()
		switch {
		case v.over():
			return m.finish(ctx, v)
		case v.serving() && !m.warm:
			if _, err := m.warmWhile(ctx, inService, view.serving); err != nil {
				return err
			}
			continue
		case v.serving():
			if again, err := m.serve(ctx); !again {
				return err
			}
			continue
		case v.waiting() && !v.changed.Equal(m.answered):
			if err := m.meetHook(ctx, v); err != nil {
				return err
			}
		default:
			m.faults.Info("not in service: the services wait", "state", v.state, "target", v.target)
		}
		select {
		case <-updated:
		case <-ctx.Done():
		}
	}
	return nil
}

// finish ends the life of an instance on which no service runs.
func (m *machine) finish(ctx context.Context, v view) error {
	m.log.Info("the instance is going away: the services will not start", "state", v.state, "target", v.target)
	if v.departing() {
		m.rereadHooks(ctx, v)
	}
	return m.answer(ctx, m.termination, resultContinue, view.departing)
}
