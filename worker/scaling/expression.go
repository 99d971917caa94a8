package scaling

import (
	"fmt"
	"strconv"
)

const (
	// busyShare is what a fleet with no backlog and every slot busy reads, as a
	// share of the target. It would otherwise read as nearly idle, and be cut to
	// a sliver of what the arrivals need. Being under the 0.9 at which scale-in
	// starts, it slows scale-in and never holds it up.
	busyShare = 0.8

	// capMargin, in workers, keeps a capped fleet just under the target, where
	// rounding cannot tip it over and it is not low enough to scale in.
	capMargin = 0.05
)

// The metrics that a policy reads.
const (
	visibleMetric   = "ApproximateNumberOfMessagesVisible"
	inFlightMetric  = "ApproximateNumberOfMessagesNotVisible"
	tasksMetric     = "RunningTaskCount"
	instancesMetric = "GroupInServiceInstances"
)

// query is a metric or an expression, in a form that both scaling services' types convert to and from.
type query struct {
	id, expression        string
	namespace, name, stat string
	dimensions            [][2]string // name and value
}

// queries returns the policy's metric math. The last one is the result. Names go
// only into dimensions: an expression is made of fixed text and numbers.
func (s settings) queries() []query {
	queue := [][2]string{{"QueueName", s.queue.Name}}
	// Average, because two samples can land in one minute and Sum would double them.
	const stat = "Average"
	workers := query{id: "workers", namespace: "AWS/AutoScaling", name: instancesMetric, stat: stat,
		dimensions: [][2]string{{"AutoScalingGroupName", s.fleet.group}}}
	if s.fleet.group == "" {
		workers = query{id: "workers", namespace: "ECS/ContainerInsights", name: tasksMetric, stat: stat,
			dimensions: [][2]string{{"ClusterName", s.fleet.cluster}, {"ServiceName", s.fleet.service}}}
	}
	target := s.target()
	return []query{
		{id: "visible", namespace: "AWS/SQS", name: visibleMetric, stat: stat, dimensions: queue},
		{id: "inflight", namespace: "AWS/SQS", name: inFlightMetric, stat: stat, dimensions: queue},
		workers,
		{id: "waiting", expression: filled("visible")},
		{id: "running", expression: filled("inflight")},
		{id: "fleet", expression: filled("workers")},
		{id: "work", expression: s.workExpression()},
		{id: "busy", expression: fmt.Sprintf("%s * IF(running > %d * fleet, fleet, running / %[2]d)", number(busyShare*target), s.Concurrency)},
		// Scale-out needs a value above the target, so with no workers any work is given one.
		{id: "load", expression: fmt.Sprintf("IF(fleet > 0, IF(work > busy, work, busy) / fleet, IF(work > %s, work, IF(work > 0, %s, 0)))", number(target), number(target+1))},
	}
}

// filled repeats a metric's last value while the next is late, and reads zero
// only if there is none. Zero alone would make the newest point of a late metric
// zero for ever, and one such point holds an alarm back.
func filled(id string) string { return "FILL(FILL(" + id + ", REPEAT), 0)" }

// workExpression is the counterpart of [settings.needed], in messages.
func (s settings) workExpression() string {
	const work = "waiting + running"
	var workers string
	switch {
	case s.Groups > 0:
		workers = number(float64(s.workersFor(s.Groups)) - capMargin)
	case s.queue.FIFO():
		workers = fmt.Sprintf("(2 * running / %d + %s)", s.Concurrency, number(1-capMargin))
	default:
		return work
	}
	return fmt.Sprintf("IF(%s > %s, %[2]s, %[1]s)", work, number(s.target())+" * "+workers)
}

func number(x float64) string { return strconv.FormatFloat(hundredths(x), 'f', -1, 64) }
