package main

import (
	"strings"
	"time"

	cliflag "github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/process"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

// maxWaiting keeps /status readable during an outage.
const maxWaiting = 100

// monitor reads the state of the process for /healthz, /status and /metrics. It calls nothing.
type monitor struct {
	workers     workers
	concurrency int
	protection  func() protect.Status
	ready       *readiness // or nil
}

// healthReport is the body of /healthz.
type healthReport struct {
	Healthy    bool         `json:"healthy"`
	Error      string       `json:"error,omitempty"`
	Protection protect.Kind `json:"protection"`
	Protected  bool         `json:"protected"`
	Yielding   bool         `json:"yielding"`
}

// statusReport is the body of /status.
type statusReport struct {
	healthReport
	Version     string        `json:"version"`
	Concurrency int           `json:"concurrency"`
	Queues      []queueReport `json:"queues"`
}

type queueReport struct {
	Name     string          `json:"name"`
	Priority int             `json:"priority"`
	Cap      int             `json:"cap,omitempty"`
	State    queueState      `json:"state"`
	Reason   string          `json:"reason"`
	Healthy  bool            `json:"healthy"`
	Jobs     []jobReport     `json:"jobs"`
	Parked   int             `json:"parked"`
	Deferred int             `json:"deferred"`
	Waiting  []waitingReport `json:"waiting"` // the first maxWaiting of both
}

type queueState string

const (
	stateIdle    queueState = "idle"    // it takes work, and has none
	stateWorking queueState = "working" // it runs jobs
	statePaused  queueState = "paused"  // it waits for the application
	stateBlocked queueState = "blocked" // it runs no job and takes none, for its reason
)

type jobReport struct {
	MessageID     string  `json:"message_id"`
	ReceiveCount  int     `json:"receive_count"`
	Age           float64 `json:"age_seconds"`
	SinceProgress float64 `json:"seconds_since_progress"`
	Note          string  `json:"note,omitempty"`
}

// waitingReport is a job that holds no slot until its next run.
type waitingReport struct {
	MessageID    string       `json:"message_id"`
	State        waitingState `json:"state"`
	NextRun      time.Time    `json:"next_run"`
	FailingSince time.Time    `json:"failing_since,omitzero"`
	Kept         bool         `json:"kept,omitempty"`
}

type waitingState string

const (
	stateParked   waitingState = "parked"   // it has failed, and is being retried
	stateDeferred waitingState = "deferred" // it asked to run later
)

func stateOf(job worker.WaitingJob) waitingState {
	if job.Deferred {
		return stateDeferred
	}
	return stateParked
}

func countWaiting(status worker.Status, state waitingState) (n int) {
	for _, job := range status.Waiting {
		if stateOf(job) == state {
			n++
		}
	}
	return n
}

// health passes over an application that is not ready while it has jobs, since they may be what keeps it from answering.
func (m monitor) health() healthReport {
	err, guard := m.workers.health(), m.protection()
	if notReady := m.ready.notReady(); err == nil && notReady != nil && !m.workers.busy() {
		err = notReady
	}
	report := healthReport{Healthy: err == nil, Protection: guard.Kind, Protected: guard.Protected, Yielding: guard.Yielding}
	if err != nil {
		report.Error = withoutOutput(err.Error())
	}
	return report
}

func (m monitor) status() statusReport {
	report := statusReport{healthReport: m.health(), Version: cliflag.Version(), Concurrency: m.concurrency}
	for _, w := range m.workers {
		report.Queues = append(report.Queues, m.queueStatus(w))
	}
	return report
}

func (m monitor) queueStatus(w queueWorker) queueReport {
	status := w.Status()
	report := queueReport{
		Name: w.queue.ref.Name, Priority: w.queue.priority, Cap: w.queue.maxJobs,
		State: stateIdle, Reason: withoutOutput(status.Reason), Healthy: w.Health() == nil, Jobs: []jobReport{},
		Parked: countWaiting(status, stateParked), Deferred: countWaiting(status, stateDeferred), Waiting: []waitingReport{},
	}
	if notReady := m.ready.notReady(); notReady != nil {
		report.Reason = notReady.Error()
	}
	switch {
	case len(status.Jobs) > 0:
		report.State = stateWorking
	case status.Paused:
		report.State = statePaused
	case status.Reason != "":
		report.State = stateBlocked
	}
	for _, job := range status.Jobs {
		report.Jobs = append(report.Jobs, jobReport{job.MessageID, job.ReceiveCount, secondsSince(job.Started), secondsSince(job.Progressed), job.Note})
	}
	for _, job := range status.Waiting[:min(len(status.Waiting), maxWaiting)] {
		report.Waiting = append(report.Waiting, waitingReport{job.MessageID, stateOf(job), job.NextRun.UTC(), job.FailingSince.UTC(), job.Kept})
	}
	return report
}

// withoutOutput leaves a program's standard error out of a job's failure. It may quote a body, and these pages need no password.
func withoutOutput(text string) string {
	text, _, _ = strings.Cut(text, process.TailLabel)
	return text
}

func secondsSince(t time.Time) float64 { return float64(time.Since(t).Milliseconds()) / 1000 }
