package scaling

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	// busyShare is what a fleet with no backlog and every slot busy reads, as a
	// share of the target. It would otherwise read as nearly idle, and be cut to
	// a sliver of what the arrivals need. A service scales in below 0.9, so this
	// slows its scale-in. A group may wait for 0.7, and then keeps a busy fleet whole.
	busyShare = 0.8

	// stalledShare is the share of its slots in use below which a fleet that leaves
	// messages waiting must be draining. One that takes work has them all in use.
	stalledShare = 0.75

	// capMargin, in workers, keeps a capped fleet just under the target, where
	// rounding cannot tip it over and it is not low enough to scale in.
	capMargin = 0.05
)

// statistic is not Sum, because two samples can land in one minute and would be doubled.
const statistic = "Average"

// The metrics that a policy reads.
const (
	sqsNamespace     = "AWS/SQS"
	serviceNamespace = "ECS/ContainerInsights"
	groupNamespace   = "AWS/AutoScaling"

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
	var metrics, works []query
	var waiting, running, shares []string
	for i, q := range s.queues {
		var suffix string
		if len(s.queues) > 1 {
			suffix = strconv.Itoa(i + 1)
		}
		visible, inFlight, work := "visible"+suffix, "inflight"+suffix, "work"+suffix
		metrics = append(metrics, q.metric(visible, visibleMetric), q.metric(inFlight, inFlightMetric))
		waiting, running = append(waiting, filled(visible)), append(running, filled(inFlight))
		works = append(works, query{id: work, expression: q.workExpression(filled(visible), filled(inFlight))})
		shares = append(shares, work+" / "+number(q.target()))
	}
	target := s.target()
	if len(s.queues) == 1 {
		works[0].expression = s.queues[0].workExpression("waiting", "running")
	} else {
		works = append(works, query{id: "work", expression: fmt.Sprintf("%s * (%s)", number(target), strings.Join(shares, " + "))})
	}
	return slices.Concat(metrics, []query{
		s.workerCount(),
		{id: "waiting", expression: strings.Join(waiting, " + ")},
		{id: "running", expression: strings.Join(running, " + ")},
		{id: "fleet", expression: filled("workers")},
	}, works, []query{
		{id: "busy", expression: s.busyExpression()},
		// Scale-out needs a value above the target, so with no workers any work is given one.
		{id: "load", expression: fmt.Sprintf("IF(fleet > 0, IF(work > busy, work, busy) / fleet, IF(work > %s, work, IF(work > 0, %s, 0)))", number(target), number(target+1))},
	})
}

// target is the value that the policy tracks.
func (s settings) target() float64 { return s.queues[0].target() }

func (q queueSettings) metric(id, name string) query {
	return query{id: id, namespace: sqsNamespace, name: name, stat: statistic, dimensions: [][2]string{{"QueueName", q.Name}}}
}

// workerCount is the metric that has the fleet's size.
func (s settings) workerCount() query {
	if s.fleet.Group != "" {
		return query{id: "workers", namespace: groupNamespace, name: instancesMetric, stat: statistic,
			dimensions: [][2]string{{"AutoScalingGroupName", s.fleet.Group}}}
	}
	return query{id: "workers", namespace: serviceNamespace, name: tasksMetric, stat: statistic,
		dimensions: [][2]string{{"ClusterName", s.fleet.Cluster}, {"ServiceName", s.fleet.Service}}}
}

// filled repeats a metric's last value while the next is late, and reads zero
// only if there is none. Zero alone would make the newest point of a late metric
// zero for ever, and one such point holds an alarm back.
func filled(id string) string { return "FILL(FILL(" + id + ", REPEAT), 0)" }

// workExpression is the counterpart of [queueSettings.workers], in messages.
func (q queueSettings) workExpression(waiting, running string) string {
	work := waiting + " + " + running
	var workers string
	switch {
	case q.groups > 0:
		workers = number(math.Ceil(q.fill(float64(q.groups))) - capMargin)
	case q.FIFO():
		workers = fmt.Sprintf("(2 * %s / %d + %s)", running, q.slots, number(1-capMargin))
	default:
		return work
	}
	return fmt.Sprintf("IF(%s > %s, %[2]s, %[1]s)", work, number(q.target())+" * "+workers)
}

// busyExpression is the least work that the running jobs count for.
//
// It is also the counterpart of [settings.neededBesideDraining]. No metric shows a
// deployment, so it goes by the symptom: messages wait beside free slots, and every
// worker could have a job. The whole fleet then counts as taken. That is left out
// where the symptom proves nothing (FIFO, several queues), or a drain ends in time.
func (s settings) busyExpression() string {
	busy := fmt.Sprintf("%s * IF(running > %d * fleet, fleet, running / %[2]d)", number(busyShare*s.target()), s.Concurrency)
	q := s.queues[0]
	if len(s.queues) > 1 || q.FIFO() || q.slots == 1 || q.job <= q.wait {
		return busy
	}
	return fmt.Sprintf("IF(waiting > 0 AND running >= fleet AND running < %s * fleet, %s * fleet + waiting, %s)",
		number(stalledShare*float64(q.slots)), number(q.target()), busy)
}

func number(x float64) string { return strconv.FormatFloat(hundredths(x), 'f', -1, 64) }
