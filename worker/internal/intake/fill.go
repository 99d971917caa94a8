package intake

import (
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/worker/internal/queue"
	"github.com/holdfast/holdfast/worker/internal/settle"
	"github.com/holdfast/holdfast/worker/internal/slots"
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

// Fill adds to a batch for about a second, and reports whether it is due to start.
func (in *Intake) Fill(slot *slots.Slot, batch []*settle.Message, due time.Time) (_ []*settle.Message, done bool) {
	f, _ := in.facts()
	room := in.batchRoom(batch)
	if room <= 0 || !f.now.Before(due) || f.halted || f.paced() || f.slots.Alone || f.slots.Limit == 0 {
		return batch, true
	}
	// A poll that began in the last moments would end more than a second after the batch is due.
	if f.now.Before(f.pace.notBefore) || due.Sub(f.now) <= min(2*f.roundTrip, queue.MaxRoundTrip) {
		backoff.Sleep(in.Stop.Receiving, min(emptyPause, due.Sub(f.now)))
		return batch, false
	}

	asked, replies := 0, make([][]*settle.Message, f.pace.maxPolls)
	var calls sync.WaitGroup
	for i := 0; i < len(replies) && asked < room; i++ {
		this := &poll{messages: min(room-asked, f.mostMessages()), wait: shortWait}
		asked += this.messages
		in.begin(this)
		calls.Go(func() {
			defer in.finish(this)
			replies[i], _ = in.receive(this)
		})
	}
	calls.Wait()
	more := slices.Concat(replies...)
	in.isolate(slot, more)
	batch = append(batch, more...)
	if len(more) > 0 && 2*len(more) < asked && in.batchRoom(batch) > 0 {
		backoff.Sleep(in.Stop.Receiving, min(in.BatchWait/gatherings, maxGathering, time.Until(due)))
	}
	return batch, false
}

// batchRoom is how many more new messages fit, if none is larger than the largest so far.
// One that may only be in a smaller batch takes up more room.
func (in *Intake) batchRoom(batch []*settle.Message) int {
	rules, room, bytes, largest := in.rules(), in.BatchSize, 0, 1
	for _, m := range batch {
		room -= in.BatchSize / rules.BatchLimit(m.Message, in.BatchSize)
		bytes, largest = bytes+len(m.Body), max(largest, len(m.Body))
	}
	return min(room, (maxBatchBytes-bytes+largest-1)/largest)
}
