package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/queueinfo"
)

// statusReport is one reading, as -json prints it.
type statusReport struct {
	Time   time.Time     `json:"time"`
	Queues []queueReport `json:"queues"`
	Fleet  *fleetReport  `json:"fleet,omitempty"`
}

type queueReport struct {
	Name     string `json:"name"`
	Waiting  int    `json:"waiting"`
	InFlight int    `json:"in_flight"`
	Delayed  int    `json:"delayed"`
	Dead     *int   `json:"dead"` // nil if there is no dead-letter queue, or it cannot be read
}

type fleetReport struct {
	Name               string          `json:"name"`
	Desired            int             `json:"desired"`
	Machines           []machineReport `json:"machines"`
	DeployingSince     time.Time       `json:"deploying_since,omitzero"`
	DeploymentWaitsFor []string        `json:"deployment_waits_for,omitempty"`
	ScaleInWaitsFor    []string        `json:"scale_in_waits_for,omitempty"`
}

type machineReport struct {
	ID        string `json:"id"`
	Release   string `json:"release"`
	State     string `json:"state"`
	Protected bool   `json:"protected"`
	Old       bool   `json:"old"`
}

type statusReader struct {
	queues   []*queueinfo.Queue
	fleetRef fleet.Ref
	fleet    fleet.Reader // may be nil
}

// read returns all that it can read, and the errors of the rest.
func (r statusReader) read(ctx context.Context) (report statusReport, err error) {
	report = statusReport{Time: time.Now().UTC().Truncate(time.Second), Queues: []queueReport{}}
	for _, q := range r.queues {
		depth, queueErr := q.Depth(ctx)
		if queueErr == nil {
			row := queueReport{Name: q.Name, Waiting: depth.Visible, InFlight: depth.InFlight, Delayed: depth.Delayed}
			row.Dead, queueErr = countDead(ctx, q)
			report.Queues = append(report.Queues, row)
		}
		err = errors.Join(err, queueErr)
	}
	if r.fleet == nil {
		return report, err
	}
	status, fleetErr := r.fleet.Status(ctx)
	f := &fleetReport{Name: r.fleetRef.String(), Desired: status.Desired, Machines: []machineReport{}}
	for _, m := range status.Machines {
		f.Machines = append(f.Machines, machineReport{m.ID, m.Release, m.State, m.Protected, m.Old})
	}
	if fleetErr == nil {
		f.DeployingSince = status.DeployingSince.UTC()
		f.DeploymentWaitsFor, f.ScaleInWaitsFor = machineIDs(status.DeploymentWaitsFor()), machineIDs(status.ScaleInWaitsFor())
	}
	if fleetErr == nil || len(f.Machines) > 0 {
		report.Fleet = f
	}
	return report, errors.Join(err, fleetErr)
}

// countDead counts hidden dead letters too, since somebody may be listing them.
func countDead(ctx context.Context, q *queueinfo.Queue) (*int, error) {
	attributes, err := q.Attributes(ctx)
	if err != nil || attributes.DeadLetters == nil {
		return nil, err
	}
	depth, err := attributes.DeadLetters.Depth(ctx)
	if err != nil {
		return nil, err
	}
	return new(depth.Visible + depth.InFlight + depth.Delayed), nil
}

func machineIDs(machines []fleet.Machine) (ids []string) {
	for _, m := range machines {
		ids = append(ids, m.ID)
	}
	return ids
}

// write lays the report out. What is being waited for comes last, so that it stays on the screen.
func (r statusReport) write(screen *strings.Builder) {
	w := tabwriter.NewWriter(screen, 0, 0, 2, ' ', 0)
	defer w.Flush()
	fmt.Fprintln(w, "QUEUE\tWAITING\tIN FLIGHT\tDELAYED\tDEAD")
	for _, q := range r.Queues {
		dead := "-"
		if q.Dead != nil {
			dead = strconv.Itoa(*q.Dead)
		}
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%s\n", q.Name, q.Waiting, q.InFlight, q.Delayed, dead)
	}
	f := r.Fleet
	if f == nil {
		return
	}
	fmt.Fprintf(w, "\nThe %s has %s, and wants %d.\n", f.Name, count(len(f.Machines), "machine"), f.Desired)
	if len(f.Machines) > 0 {
		fmt.Fprintln(w, "MACHINE\tRELEASE\tSTATE\tPROTECTED")
	}
	for _, m := range f.Machines {
		protected := "no"
		if m.Protected {
			protected = "yes"
		}
		if m.Old {
			m.Release += " (old)"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", m.ID, m.Release, m.State, protected)
	}
	if !f.DeployingSince.IsZero() {
		fmt.Fprintf(w, "\nA deployment began at %s, and waits for %s.\n",
			timeAndAge(f.DeployingSince), cmp.Or(strings.Join(f.DeploymentWaitsFor, ", "), "no busy machine"))
	}
	if len(f.ScaleInWaitsFor) > 0 {
		fmt.Fprintf(w, "\nA scale-in waits for %s.\n", strings.Join(f.ScaleInWaitsFor, ", "))
	}
}
