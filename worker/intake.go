package worker

import (
	"context"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/backoff"
)

// intake shares a [demand] between the jobs, which change it, and the poll loop, which waits on it.
type intake struct {
	fifo bool
	wake chan struct{}

	mu     sync.Mutex
	demand demand
}

func newIntake(slots int, fifo, protected bool) *intake {
	d := demand{slots: slots, batch: maxBatch, protected: protected}
	if fifo {
		// With one message a reply, SQS keeps each group in order itself, and a
		// poison message cannot spend the receives of those behind it.
		d.batch = 1
	}
	return &intake{fifo: fifo, demand: d, wake: make(chan struct{}, 1)}
}

// update applies a change, and wakes the poll loop if that allows a poll.
func (in *intake) update(change func(*demand)) {
	in.mu.Lock()
	change(&in.demand)
	_, ok := in.demand.next()
	in.mu.Unlock()
	if ok {
		select {
		case in.wake <- struct{}{}:
		default:
		}
	}
}

// await blocks until a poll is due, and reports whether that came before ctx ended.
func (in *intake) await(ctx context.Context) bool {
	for ctx.Err() == nil {
		in.mu.Lock()
		_, ok := in.demand.next()
		pause := time.Until(in.demand.notBefore)
		in.mu.Unlock()

		var paused <-chan time.Time
		if ok && pause <= 0 {
			return true
		} else if ok {
			paused = time.After(pause)
		}
		select {
		case <-in.wake:
		case <-paused:
		case <-ctx.Done():
		}
	}
	return false
}

// reserve makes room for the next poll's messages, if one is still due.
func (in *intake) reserve() (request, bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	ask, ok := in.demand.next()
	if !ok || time.Now().Before(in.demand.notBefore) {
		return request{}, false
	}
	in.demand.polls++
	in.demand.asked += ask.messages
	return ask, true
}

// polled ends a reservation.
func (in *intake) polled(ask request, began time.Time, messages []types.Message, err error) {
	now, bytes := time.Now(), 0
	for _, m := range messages {
		bytes += len(aws.ToString(m.Body))
	}
	in.update(func(d *demand) {
		d.polls--
		d.asked -= ask.messages
		if err != nil {
			d.pollFailed(began, now, func(failures int) time.Duration { return backoff.Delay(failures, maxPollBackoff) })
		} else {
			d.polled(ask, len(messages), bytes, now.Sub(began), now)
		}
	})
}

// linger is how long a batch that is not full should wait for more entries,
// given how many messages are already in its outbox.
func (in *intake) linger(inside int) time.Duration {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.fifo || inside >= in.demand.held { // a whole group waits on it, or nothing can join it
		return 0
	}
	return 2 * minBeat
}

func (in *intake) restart() {
	in.update(func(d *demand) { d.pace = pace{width: 1, roundTrip: maxBeat} })
}

func (in *intake) forbidLookAhead()            { in.update(func(d *demand) { d.noLookAhead = true }) }
func (in *intake) timed(took time.Duration)    { in.update(func(d *demand) { d.timed(took) }) }
func (in *intake) stalled()                    { in.update((*demand).stalled) }
func (in *intake) skipped()                    { in.update(func(d *demand) { d.unstarted-- }) }
func (in *intake) started()                    { in.update(func(d *demand) { d.unstarted--; d.running++ }) }
func (in *intake) finished(took time.Duration) { in.update(func(d *demand) { d.finished(took) }) }
func (in *intake) settled()                    { in.update(func(d *demand) { d.held-- }) }
