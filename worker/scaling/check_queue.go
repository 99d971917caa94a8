package scaling

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/queueinfo"
	"github.com/holdfast/holdfast/internal/queueref"
)

// minReceives allows one receive for a stop, one for a refusal of protection and one for the run.
const minReceives = 3

// checkQueues has a reader for each of c.queues.
func (c *checker) checkQueues(ctx context.Context, readers []*queueinfo.Queue) {
	var depths []queueinfo.Depth
	deadLettersSeen := map[queueref.Ref]bool{} // queues often share one
	for i, reader := range readers {
		q := c.queues[i]
		d, err := reader.Depth(ctx)
		if !c.read("the queue", err) {
			continue
		}
		depths = append(depths, d)
		k, err := reader.Attributes(ctx)
		if !c.read("the redrive policy and retention", err) {
			continue
		}
		c.checkRetention(q, k)
		c.checkReceives(q, k)
		if dead := k.DeadLetters; dead != nil && !deadLettersSeen[dead.Ref] {
			deadLettersSeen[dead.Ref] = true
			c.checkDeadLetters(ctx, dead)
		}
	}
	if len(depths) == len(readers) {
		c.depth = new(queueinfo.Total(depths))
	}
}

func (c *checker) checkRetention(q queueSettings, k queueinfo.Attributes) {
	job := max(q.job, c.opts.LongestJob)
	need := c.Startup + q.wait + job*time.Duration(max(k.MaxReceives, 1))
	if !c.opts.Direct {
		need += metricLag
	}
	const cure = "Raise the queue's MessageRetentionPeriod. SQS's default is 4 days."
	switch {
	case k.Retention == 0:
	case k.Retention < max(job, q.wait):
		c.add(LevelError, KindRetention,
			fmt.Sprintf("Queue %q drops a message after %v, and a wait or a job may take %v.", q.Name, k.Retention, max(job, q.wait)), cure)
	case k.Retention <= need:
		c.add(LevelWarning, KindRetention,
			fmt.Sprintf("Queue %q drops a message after %v, and a start from zero, the wait and the retries may take %v.", q.Name, k.Retention, need), cure)
	}
}

func (c *checker) checkReceives(q queueSettings, k queueinfo.Attributes) {
	switch {
	case k.MaxReceives == 0:
		c.add(LevelWarning, KindNoDeadLetterQueue,
			fmt.Sprintf("Queue %q has no dead-letter queue. A message that always fails keeps a worker running until it expires, and is then lost.", q.Name),
			fmt.Sprintf("Give the queue a redrive policy, with a maxReceiveCount of %d or more.", minReceives))
	case k.MaxReceives < minReceives:
		c.add(LevelError, KindMaxReceiveCount,
			fmt.Sprintf("Queue %q has a maxReceiveCount of %d. A stop or a refusal of protection costs a message a receive, so a job that never failed can be dead-lettered.", q.Name, k.MaxReceives),
			fmt.Sprintf("Set maxReceiveCount to %d or more in the queue's redrive policy.", minReceives))
	}
}

// checkDeadLetters is optional, since a role for the check need not cover that queue.
func (c *checker) checkDeadLetters(ctx context.Context, dead *queueinfo.Queue) {
	d, err := dead.Depth(ctx)
	switch n := d.Visible + d.InFlight; {
	case queueinfo.CertainlyMissing(err):
		c.add(LevelWarning, KindNoDeadLetterQueue, fmt.Sprintf("Dead-letter queue %q does not exist.", dead.Name),
			"Create it, or name another in the redrive policy.")
	case awserr.Denied(err), awserr.NoQueue(err):
		c.add(LevelNote, KindDenied, unchecked("the dead-letter queue", err), deniedCure)
	case err != nil:
		c.add(LevelNote, KindCallFailed, unchecked("the dead-letter queue", err), failedCure)
	case n > 0:
		c.add(LevelWarning, KindDeadLetters, fmt.Sprintf("Dead-letter queue %q holds %d.", dead.Name, n),
			"Find the cause in the workers' logs, and then redrive them with `aws sqs start-message-move-task`.")
	}
}
