package sim

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// send queues a job. Its body is the time that it takes, a serial number, and a mark if it
// is bad. The body names the job in every record, since a copy of a message has a new id.
func (w *world) send(job Job) {
	w.sent++
	body := fmt.Sprint(job.Length, " #", w.sent)
	if job.Bad {
		body += badMark
	}
	w.queue.Send(body)
}

func lengthOf(job string) (time.Duration, error) {
	length, _, _ := strings.Cut(job, " ")
	return time.ParseDuration(length)
}

// work runs a job from its start.
func (w *world) work(ctx context.Context, p *emulator.Process, job string) error {
	length, err := lengthOf(job)
	if err != nil {
		return err
	}
	return w.trouble.run(ctx, job, func(ctx context.Context) error { return w.ledger.Work(ctx, p, job, length) })
}

// handler is Holdfast's. A job's checkpoint is the time that it has worked.
func (w *world) handler(p *emulator.Process) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		if wait := time.Until(m.SentAt.Add(w.trouble.deferral)); w.trouble.deferral > 0 && wait > 0 {
			return worker.Defer(wait)
		}
		if w.cfg.Checkpoint == 0 {
			return w.work(ctx, p, m.Body)
		}
		length, err := lengthOf(m.Body)
		if err != nil {
			return err
		}
		from, err := time.ParseDuration(cmp.Or(string(m.Checkpoint), "0"))
		if err != nil {
			return err
		}
		checkpoints := ledger.Checkpoints{
			From: from, Every: w.cfg.Checkpoint,
			Save: func(progress time.Duration) error { return worker.Checkpoint(ctx, []byte(progress.String())) },
		}
		return w.trouble.run(ctx, m.Body, func(ctx context.Context) error { return w.ledger.Resume(ctx, p, m.Body, length, checkpoints) })
	}
}

func (w *world) tally() ledger.Tally {
	return w.ledger.TallyBy(w.queue, func(f sqsemu.Fate) string { return f.Body })
}
