package sim

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
)

const (
	// badMark ends the body of a job that always fails.
	badMark = " bad"
	// failTime is how long a job takes to find that it cannot work: a call and a retry or two.
	failTime = time.Second
)

var (
	errBad    = errors.New("the message is bad")
	errOutage = errors.New("a dependency is down")
)

// trouble is what keeps a day's jobs from succeeding at once. The zero value is none.
type trouble struct {
	outage       time.Time // its start
	outageLength time.Duration
	deferral     time.Duration // from a job's sending until it is due
}

func isBad(job string) bool { return strings.HasSuffix(job, badMark) }

// run calls work, unless the job is bad or the outage is on. The outage's start ends work at once.
func (t trouble) run(ctx context.Context, job string, work func(context.Context) error) error {
	switch since := time.Since(t.outage); {
	case isBad(job):
		backoff.Sleep(ctx, failTime)
		return errBad
	case t.outageLength == 0 || since >= t.outageLength:
		return work(ctx)
	case since >= 0:
		backoff.Sleep(ctx, failTime)
		return errOutage
	}
	ctx, cancel := context.WithDeadlineCause(ctx, t.outage, errOutage)
	defer cancel()
	return work(ctx)
}

// ended reports whether it was the outage that cut a run short.
func (t trouble) ended(run ledger.Run) bool {
	return t.outageLength > 0 && run.Killed() && run.End.Equal(t.outage)
}
