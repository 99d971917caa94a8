package worker

import (
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

// maxBatchBytes bounds the memory of a batch of large messages.
const maxBatchBytes = 16 << 20

// fill receives more messages into a batch until it is due to start. Its polls
// last a second, so that it notices the end of its wait, a pause and a stop.
func (j *job) fill() {
	if !j.filling {
		return
	}
	defer j.endFilling()
	r := j.runner
	due := j.deliveries[0].lease.received.Add(r.batch.Wait)
	for j.dropLost(); len(j.deliveries) > 0 && j.ctx.Err() == nil; j.dropLost() {
		held, bytes, largest := len(j.deliveries), 0, 1
		for _, d := range j.deliveries {
			bytes, largest = bytes+len(d.message.Body), max(largest, len(d.message.Body))
		}
		room := min(r.batch.Size-held, (maxBatchBytes-bytes+largest-1)/largest)
		polls := r.poller.fillPolls(room, due)
		if len(polls) == 0 {
			return
		}
		began := time.Now()
		if !j.receiveMore(polls) {
			return
		}
		if len(j.deliveries) == held {
			backoff.Sleep(r.stop.receiveCtx, min(emptyPause-time.Since(began), time.Until(due)))
		}
	}
}

// receiveMore makes the polls at once, and reports whether they all succeeded.
func (j *job) receiveMore(polls []poll) bool {
	r := j.runner
	replies, errs := make([][]*delivery, len(polls)), make([]error, len(polls))
	var calls sync.WaitGroup
	for i, this := range polls {
		calls.Go(func() {
			messages, err := r.poller.receive(&this)
			r.poller.update(func() { r.poller.polls-- })
			replies[i], errs[i] = j.newDeliveries(this, messages), err
			r.settler.spreadLeases(replies[i])
		})
	}
	calls.Wait()
	j.deliveries = append(j.deliveries, slices.Concat(replies...)...)
	return !slices.ContainsFunc(errs, func(err error) bool { return err != nil })
}

func (j *job) endFilling() {
	if p := j.runner.poller; j.filling {
		j.filling = false
		p.update(func() { p.filling-- })
		p.open.Done()
	}
}

// fillPolls plans the next polls for a batch with room for so many messages. There are none if it should start.
func (p *poller) fillPolls(room int, due time.Time) (polls []poll) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	// A poll that began in the last moments would end more than a second after the batch is due.
	late := due.Sub(now) <= min(p.pace.roundTrip, maxRoundTrip)
	paced, _ := p.breaker.pacing(p.settings.get())
	if late || paced || p.alone > 0 || p.pause.isOn() || p.stop.stopping() || p.share.capacity().limit == 0 {
		return nil
	}
	for ; room > 0 && len(polls) < p.pace.maxPolls; room -= polls[len(polls)-1].messages {
		polls = append(polls, poll{messages: min(room, p.mostMessages()), wait: shortWait, began: now})
		p.polls++
		p.lastPoll = now
	}
	return polls
}
