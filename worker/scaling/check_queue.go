package scaling

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/queueinfo"
	"github.com/holdfast/holdfast/internal/queueref"
)

const (
	// minReceives allows one receive for a crash, one for a hand-back that could not be copied, and one for the run.
	minReceives = 3
	// goodReceives also lets the neighbours of a job that kills the process outlive it.
	goodReceives = 5
)

// checkQueues has a reader for each of c.queues. It returns their attributes, which are zero if unread.
func (c *checker) checkQueues(ctx context.Context, readers []*queueinfo.Queue) []queueinfo.Attributes {
	attributes := make([]queueinfo.Attributes, len(readers))
	var depths []queueinfo.Depth
	deadLettersSeen := map[queueref.Ref]bool{} // queues often share one
	for i, reader := range readers {
		q := c.queues[i]
		d, err := reader.Depth(ctx)
		if !c.read("the queue", err) {
			continue
		}
		depths = append(depths, d)
		a, err := reader.Attributes(ctx)
		if !c.read("the redrive policy and retention", err) {
			continue
		}
		attributes[i] = a
		c.checkReceives(q, a)
		if dead := a.DeadLetters; dead != nil && !deadLettersSeen[dead.Ref] {
			deadLettersSeen[dead.Ref] = true
			c.checkDeadLetters(ctx, q, dead)
		}
	}
	if len(depths) == len(readers) {
		c.depth = new(queueinfo.Total(depths))
	}
	return attributes
}

func (c *checker) checkRetention(q queueSettings, a queueinfo.Attributes) {
	job := max(q.job, c.opts.LongestJob)
	need := c.Startup + q.wait + job*time.Duration(max(a.MaxReceives, 1))
	if !c.opts.Direct {
		need += metricLag
	}
	if retryFor := cmp.Or(c.opts.RetryFor, defaultRetryFor); retryFor > 0 && a.MaxReceives > 0 {
		need = max(need+retryFor, retryFor*4/3) // a worker ends the retries at three quarters of the retention
	}
	const cure = "Raise the queue's MessageRetentionPeriod. SQS's default is 4 days."
	switch {
	case a.Retention == 0:
	case a.Retention < max(job, q.wait):
		c.add(LevelError, KindRetention,
			fmt.Sprintf("Queue %q drops a message after %v, and a wait or a job may take %v.", q.Name, a.Retention, max(job, q.wait)), cure)
	case a.Retention <= need:
		c.add(LevelWarning, KindRetention,
			fmt.Sprintf("Queue %q drops a message after %v, and a start from zero, the wait and the retries need more than %v.", q.Name, a.Retention, need), cure)
	}
}

func (c *checker) checkReceives(q queueSettings, a queueinfo.Attributes) {
	switch {
	case a.MaxReceives == 0:
		c.add(LevelWarning, KindNoDeadLetterQueue,
			fmt.Sprintf("Queue %q has no dead-letter queue. A message that always fails keeps a worker running until it expires, and is then lost.", q.Name),
			fmt.Sprintf("Give the queue a redrive policy, with a maxReceiveCount of %d.", goodReceives))
	case a.MaxReceives < minReceives:
		c.add(LevelError, KindMaxReceiveCount,
			fmt.Sprintf("Queue %q has a maxReceiveCount of %d. A crash, a lost reply or a stop that cannot send a copy costs a message a receive, so a job that never failed can be dead-lettered.", q.Name, a.MaxReceives),
			fmt.Sprintf("Set maxReceiveCount to %d in the queue's redrive policy. It must be %d or more.", goodReceives, minReceives))
	}
}

// checkDeadLetters is optional, since a role for the check need not cover that queue.
func (c *checker) checkDeadLetters(ctx context.Context, source queueSettings, dead *queueinfo.Queue) {
	d, err := dead.Depth(ctx)
	switch n := d.Visible + d.InFlight; {
	case queueinfo.CertainlyMissing(err):
		c.add(LevelWarning, KindNoDeadLetterQueue, fmt.Sprintf("Dead-letter queue %q does not exist.", dead.Name),
			"Create it, or name another in the redrive policy.")
	case c.readOptional("the dead-letter queue", err) && n > 0:
		c.add(LevelWarning, KindDeadLetters, fmt.Sprintf("Dead-letter queue %q holds %d.", dead.Name, n),
			fmt.Sprintf("See why with `holdfast dead list -queue %s`, and send them back with `holdfast dead redrive -queue %[1]s -all`.", source.Name))
	}
}
