package worker

import (
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// maxBatchBytes bounds the memory of a batch of large messages.
	maxBatchBytes = 16 << 20
	// gatherings is into how many parts a batch divides its wait while messages trickle in.
	// A poll returns with the first message, so polling at once would cost a request for each.
	gatherings = 10
	// maxGathering is the longest that a batch goes without seeing whether it should start.
	maxGathering = 900 * time.Millisecond
)

// fill receives more messages into a batch until it is due to start. Its polls
// last a second, so that it notices the end of its wait, a pause and a stop.
func (j *job) fill() {
	if !j.filling {
		return
	}
	defer j.endFilling()
	r := j.runner
	due := j.deliveries[0].lease.received.Add(r.batch.Wait)
	var gather time.Duration
	for {
		j.dropLost()
		room := j.batchRoom()
		if len(j.deliveries) == 0 || room <= 0 || !time.Now().Before(due) || j.ctx.Err() != nil || !r.poller.mayFill() || r.protection.waitedFor() {
			return
		}
		if gather > 0 {
			backoff.Sleep(r.stop.receiveCtx, min(gather, time.Until(due)))
			gather = 0
		} else if polls := r.poller.fillPolls(room, due); len(polls) == 0 {
			gather = emptyPause
		} else if trickled := j.receiveMore(polls); trickled {
			gather = min(r.batch.Wait/gatherings, maxGathering)
		}
	}
}

// batchRoom is how many more messages fit, if none is larger than the largest so far.
func (j *job) batchRoom() int {
	bytes, largest := 0, 1
	for _, d := range j.deliveries {
		bytes, largest = bytes+len(d.message.Body), max(largest, len(d.message.Body))
	}
	return min(j.runner.batch.Size-len(j.deliveries), (maxBatchBytes-bytes+largest-1)/largest)
}

// receiveMore makes the polls at once. It reports whether they brought something, but under half of what they asked for.
func (j *job) receiveMore(polls []poll) (trickled bool) {
	r := j.runner
	asked, replies := 0, make([][]*delivery, len(polls))
	var calls sync.WaitGroup
	for i, this := range polls {
		asked += this.messages
		calls.Go(func() {
			messages, _ := r.poller.receive(&this) // which reports a failure, and puts off the next poll
			r.poller.update(func() { r.poller.polls-- })
			replies[i] = j.newDeliveries(this, messages)
			r.settler.spreadLeases(replies[i])
		})
	}
	calls.Wait()
	more := slices.Concat(replies...)
	j.deliveries = append(j.deliveries, more...)
	if slices.ContainsFunc(more, func(d *delivery) bool { return d.runsAlone }) {
		j.endAlone = r.poller.holdOff(maxAlone)
	}
	return len(more) > 0 && 2*len(more) < asked
}

func (j *job) endFilling() {
	if p := j.runner.poller; j.filling {
		j.filling = false
		p.update(func() { p.filling-- })
		p.open.Done()
	}
}

// mayFill reports whether a batch may take more messages.
func (p *poller) mayFill() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	paced, _ := p.breaker.pacing(p.settings.get())
	return !paced && p.alone == 0 && !p.pause.isOn() && !p.stop.stopping() && p.share.capacity().limit > 0
}

// fillPolls plans the next polls for a batch with room for so many messages. There are none if it is not the time for one.
func (p *poller) fillPolls(room int, due time.Time) (polls []poll) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	// A poll that began in the last moments would end more than a second after the batch is due.
	if now.Before(p.pace.notBefore) || due.Sub(now) <= min(2*p.pace.roundTrip, maxRoundTrip) {
		return nil
	}
	for ; room > 0 && len(polls) < p.pace.maxPolls; room -= polls[len(polls)-1].messages {
		polls = append(polls, poll{messages: min(room, p.mostMessages(false)), wait: shortWait, began: now})
		p.polls++
		p.lastPoll = now
	}
	return polls
}
