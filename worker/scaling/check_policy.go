package scaling

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const policyCure = "Put the policy from `holdfast-scale policy` in its place."

// checkPolicies returns the fleet's policies, and whether they could be read.
func (c *checker) checkPolicies(ctx context.Context, f platform) ([]attachedPolicy, bool) {
	policies, err := f.policies(ctx)
	if !c.read("the scaling policies", err) {
		return nil, false
	}
	if c.opts.Direct {
		c.checkConflicts(policies)
		return nil, true
	}
	c.checkCoverage(slices.DeleteFunc(slices.Clone(policies), func(p attachedPolicy) bool { return !p.dynamic() }))
	for _, p := range policies {
		c.checkPolicy(p)
	}
	return policies, true
}

// checkCoverage looks for a queue that none of the fleet's dynamic policies answers.
func (c *checker) checkCoverage(policies []attachedPolicy) {
	const cure = "Put a policy with `holdfast-scale policy -apply`, or run the direct scaler and say so to the check."
	if len(policies) == 0 {
		c.add(LevelError, KindNoPolicy, "The fleet has no dynamic scaling policy.", cure)
		return
	}
	// Scaling on CPU or memory can serve, but not from zero. A policy on the wrong queue is a slip.
	level := LevelWarning
	if (c.canBeZero || slices.ContainsFunc(policies, attachedPolicy.readsSQS)) && !slices.ContainsFunc(policies, attachedPolicy.opaque) {
		level = LevelError
	}
	for _, q := range c.queues {
		switch {
		case !slices.ContainsFunc(policies, func(p attachedPolicy) bool { return p.watches(q.Name) }):
			c.add(level, KindNoPolicy, fmt.Sprintf("No policy's metrics name queue %q.", q.Name), cure)
		case !agree(q.Region, c.region):
			c.add(level, KindNoPolicy, fmt.Sprintf("Queue %q is in %s, and a policy reads only the metrics of %s.", q.Name, q.Region, c.region), "Use the direct scaler.")
		}
	}
}

func (c *checker) checkConflicts(policies []attachedPolicy) {
	for _, p := range policies {
		if p.dynamic() {
			c.add(LevelError, KindPolicyConflict, fmt.Sprintf("The direct scaler will not run beside policy %q.", p.name),
				"Delete the policy, or do without the scaler.")
		} else {
			c.add(LevelWarning, KindPolicyConflict, fmt.Sprintf("The direct scaler removes any capacity that predictive policy %q adds.", p.name),
				"Raise the minimum with a scheduled action instead, or use the target-tracking policy.")
		}
	}
}

func (c *checker) checkPolicy(p attachedPolicy) {
	if p.disableScaleIn {
		c.add(LevelWarning, KindScaleInDisabled, fmt.Sprintf("Policy %q has DisableScaleIn, so it never removes a worker.", p.name),
			"Clear DisableScaleIn, unless another policy scales in.")
	}
	c.checkWorkerCount(p)
	if count, ok := p.metric(tasksMetric, instancesMetric); ok && !p.fills(count.id) {
		c.add(LevelError, KindNoFill,
			fmt.Sprintf("Policy %q reads %s without FILL. At zero workers it can have no value, and then nothing scales.", p.name, count.name), policyCure)
	}
	visible, ok := p.metric(visibleMetric)
	if !ok {
		return
	}
	inFlight, ok := p.metric(inFlightMetric)
	if !ok {
		c.add(LevelWarning, KindVisibleOnly, fmt.Sprintf("Policy %q counts only visible messages, so a busy fleet looks idle.", p.name), policyCure)
	}
	if visible.stat == "Sum" || inFlight.stat == "Sum" {
		c.add(LevelWarning, KindSumStatistic, fmt.Sprintf("Policy %q takes the Sum of the queue's depth, which doubles when two samples share a minute.", p.name),
			"Use Average.")
	}
}

// checkWorkerCount looks for a policy that was copied from another fleet, and still counts that one.
func (c *checker) checkWorkerCount(p attachedPolicy) {
	own := c.workerCount().dimensions
	level, other := LevelError, ""
	for _, q := range p.queries {
		if !q.countsWorkers() {
			continue
		}
		if slices.ContainsFunc(q.dimensions, func(d [2]string) bool { return !slices.Contains(own, d) }) {
			other = fmt.Sprintf("%s for %q", q.name, q.dimensions)
		} else {
			level = LevelWarning // it may count both, as two fleets on one queue might
		}
	}
	if other != "" {
		c.add(level, KindOtherFleet, fmt.Sprintf("Policy %q reads %s, which is not the size of %v.", p.name, other, c.fleet), policyCure)
	}
}

// needsWorkerCount reports whether a policy divides by the fleet's size, or the one still to be put will.
func (c *checker) needsWorkerCount(policies []attachedPolicy) bool {
	return !c.opts.Direct && (len(policies) == 0 || slices.ContainsFunc(policies, func(p attachedPolicy) bool {
		_, ok := p.metric(tasksMetric, instancesMetric)
		return ok
	}))
}

func (c *checker) noWorkerCount(metric, cure string) {
	c.add(LevelError, KindNoWorkerCount,
		metric+" is not published. A policy then has no data or, with FILL, takes the fleet to its maximum for any work.", cure)
}

// metric returns the first of p's metrics that has one of the names.
func (p attachedPolicy) metric(names ...string) (query, bool) {
	for _, q := range p.queries {
		if slices.Contains(names, q.name) {
			return q, true
		}
	}
	return query{}, false
}

func (p attachedPolicy) watches(queue string) bool {
	return slices.ContainsFunc(p.queries, func(q query) bool { return slices.Contains(q.dimensions, [2]string{"QueueName", queue}) })
}

func (p attachedPolicy) readsSQS() bool {
	return slices.ContainsFunc(p.queries, func(q query) bool { return q.namespace == sqsNamespace })
}

// opaque reports whether p may follow a queue out of the check's sight: through
// a step policy's alarm, or a metric that is about neither queues nor fleets.
func (p attachedPolicy) opaque() bool {
	known := []string{sqsNamespace, serviceNamespace, groupNamespace, "AWS/ECS", "AWS/EC2"}
	return p.kind != targetTracking || slices.ContainsFunc(p.queries, func(q query) bool {
		return q.expression == "" && !slices.Contains(known, q.namespace)
	})
}

// countsWorkers reports whether q is one of the metrics that give a service's or a group's size.
func (q query) countsWorkers() bool {
	return q.namespace == groupNamespace || q.namespace == serviceNamespace && strings.HasSuffix(q.name, "TaskCount")
}

func (p attachedPolicy) fills(id string) bool {
	pattern := regexp.MustCompile(`FILL\s*\(\s*(METRICS|` + regexp.QuoteMeta(id) + `)\b`)
	return slices.ContainsFunc(p.queries, func(q query) bool { return pattern.MatchString(q.expression) })
}
