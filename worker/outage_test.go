package worker_test

import (
	"fmt"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

const attributesCall = "sqs:GetQueueAttributes"

func everySecond(*worker.Message, error) time.Duration { return time.Second }

var outageShapes = []outageShape{
	{name: "a trickle", trickle: 15},
	{name: "a backlog", backlog: 1000},
	{name: "a backlog on one slot", backlog: 100, cfg: worker.Config{Concurrency: 1}},
	{name: "a trickle on 50 workers", trickle: 100, workers: 50},
	{name: "a backlog on 50 workers", backlog: 2000, workers: 50},
	{name: "half of the jobs fail", trickle: 900, hits: everyOtherJob},
	{name: "flapping", trickle: 300, hits: twoMinutesInThree},
	{name: "failures that take 30 s", backlog: 200, failure: 30 * time.Second},
	{name: "10-minute jobs in flight", backlog: 8, length: 10 * time.Minute},
	{name: "batches of 100", backlog: 1000, batch: 100},
	{name: "a Backoff of 1 s", backlog: 100, cfg: worker.Config{Backoff: everySecond}},
	{name: "RetryAfter 1 s", backlog: 100, err: worker.RetryAfter(time.Second, errDatabaseDown)},
	{name: "a deployment every 5 minutes", trickle: 200, workers: 5, deployEvery: 5 * time.Minute},
	{name: "a restart every 20 s", backlog: 200, workers: 5, deployEvery: 20 * time.Second},
	{name: "a crash every minute", trickle: 210, crashEvery: time.Minute},
	{name: "FIFO with 3 groups", backlog: 90, groups: 3},
	{name: "FIFO with 100 groups on 50 workers", backlog: 500, groups: 100, workers: 50},
	{name: "NoCopies", backlog: 100, trickle: 100, cfg: worker.Config{NoCopies: true}},
	{name: "sends denied", backlog: 100, trickle: 100, deny: sendCall},
	{name: "FIFO, and deployments", backlog: 90, groups: 10, deployEvery: 5 * time.Minute},
	{name: "NoCopies, and deployments", trickle: 100, workers: 5, deployEvery: 5 * time.Minute, cfg: worker.Config{NoCopies: true}},
	{name: "attributes unreadable", backlog: 100, trickle: 100, deny: attributesCall},
	{name: "30 minutes' retention", backlog: 500, retention: 30 * time.Minute},
	{name: "30 minutes' retention, NoCopies", backlog: 100, retention: 30 * time.Minute, cfg: worker.Config{NoCopies: true}},
}

// small is s with few enough jobs and workers for a quick test.
func (s outageShape) small() outageShape {
	s.backlog, s.trickle, s.workers = min(s.backlog, 20), min(s.trickle, 15), min(s.workers, 3)
	return s
}

func TestAnOutageCostsNoHealthyJob(t *testing.T) {
	for i, s := range outageShapes {
		t.Run(s.name, func(t *testing.T) {
			const lasts = 4 * time.Minute // which outlasts the receives of a job that is not parked
			if s = s.small(); s.length > lasts {
				s.length = lasts / 2
			}
			s.assertPromises(t, s.run(t, []int{3, 5}[i%2], lasts), lasts)
		})
	}
}

func TestAnOutageOfAnHourCostsNoHealthyJob(t *testing.T) {
	for _, s := range []outageShape{{name: "copied", backlog: 3}, {name: "kept", backlog: 3, groups: 3}} {
		eachMaxReceives(t, func(t *testing.T, maxReceives int) {
			s.assertPromises(t, s.run(t, maxReceives, time.Hour), time.Hour)
		})
	}
}

func TestAnOutageThatOutlastsTheRetentionExpiresNothing(t *testing.T) {
	for _, s := range []outageShape{
		{name: "copied", backlog: 150}, // more than the breaker's pace would get through
		{name: "kept", backlog: 10, cfg: worker.Config{NoCopies: true}},
		{name: "attributes unreadable", backlog: 10, deny: attributesCall},
		{name: "RetryAfter an hour", backlog: 10, err: worker.RetryAfter(time.Hour, errDatabaseDown)},
	} {
		t.Run(s.name, func(t *testing.T) {
			eachMaxReceives(t, func(t *testing.T, maxReceives int) {
				s.retention = 10 * time.Minute
				s.assertPromises(t, s.run(t, maxReceives, 12*time.Minute), 12*time.Minute)
			})
		})
	}
}

func TestWithUnreadableAttributesAKeptJobRunsAgainBeforeAShortRetentionEnds(t *testing.T) {
	s := outageShape{backlog: 5, groups: 5, deny: attributesCall, retention: 15 * time.Minute}
	eachMaxReceives(t, func(t *testing.T, maxReceives int) {
		s.assertPromises(t, s.run(t, maxReceives, 8*time.Minute), 8*time.Minute)
	})
}

// TestOutageFigures prints the table in docs/outages.md. It takes minutes, so only `make soak` runs it.
func TestOutageFigures(t *testing.T) {
	testenv.Slow(t)
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "The worst of 2, 20 and 60 minutes, at maxReceiveCount 3 and 5\tjobs\tdead-lettered\texpired\t95% done after")
	for _, s := range outageShapes {
		var worst outageResult
		for _, lasts := range []time.Duration{2 * time.Minute, 20 * time.Minute, time.Hour} {
			t.Run(fmt.Sprint(s.name, " for ", lasts), func(t *testing.T) {
				eachMaxReceives(t, func(t *testing.T, maxReceives int) {
					r := s.run(t, maxReceives, lasts)
					s.assertPromises(t, r, lasts)
					worst.deadLettered, worst.expired = max(worst.deadLettered, r.deadLettered), max(worst.expired, r.expired)
					worst.jobs, worst.recovery = r.jobs, max(worst.recovery, r.recovery)
				})
			})
		}
		if worst.jobs > 0 { // unless -run left it out
			fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%v\n", s.name, worst.jobs, worst.deadLettered, worst.expired, worst.recovery.Round(time.Second))
		}
	}
	_ = table.Flush() // to memory
	t.Log("\n" + text.String())
}
