package worker

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/settle"
)

// split takes the messages for one call. That is all of them, unless some may only be in a smaller batch.
func (j *job) split() (next []*settle.Message) {
	n := 1
	if rules := j.rules(); len(j.messages) > 1 {
		limit := func(m *settle.Message) int { return rules.BatchLimit(m.Message, j.batch.Size) }
		slices.SortStableFunc(j.messages, func(a, b *settle.Message) int { return limit(b) - limit(a) })
		for n < len(j.messages) && n < limit(j.messages[n]) {
			n++
		}
	}
	next, j.messages = j.messages[:n:n], j.messages[n:]
	j.watchRest()
	return next
}

// watchRest gives back each message that a call keeps waiting until it risks expiring.
// The job must leave its messages alone until reclaimRest.
func (j *job) watchRest() {
	for _, m := range j.messages {
		j.waitsSince = cmp.Or(j.waitsSince, time.Now())
		j.parts.Add(1)
		j.overdue = append(j.overdue, time.AfterFunc(j.maxWait(j.waitsSince, m)-time.Since(j.waitsSince), func() {
			defer j.endPart()
			j.carryOut(m, because(fate.Overdue, errWouldExpire))
		}))
	}
}

func (j *job) reclaimRest() {
	var rest []*settle.Message
	for i, timer := range j.overdue {
		if timer.Stop() {
			j.parts.Add(-1)
			rest = append(rest, j.messages[i])
		}
	}
	j.messages, j.overdue = rest, nil
}
