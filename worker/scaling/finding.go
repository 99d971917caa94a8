package scaling

import "slices"

// Report is the result of [Check].
type Report struct {
	// Findings has the errors first, then what could not be checked, then the warnings, then the notes.
	Findings []Finding `json:"findings"`
}

// Passed reports whether every required check ran and none found an error.
func (r Report) Passed() bool { return !r.Has(LevelError) && !r.Has(LevelUnchecked) }

// Has reports whether there is a finding of that level.
func (r Report) Has(level Level) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Level == level })
}

// Finding is one thing that is, or may be, wrong. Match on its Kind and Level:
// the wording may change, and fields may be added.
type Finding struct {
	Kind    Kind   `json:"kind"`
	Level   Level  `json:"level"`
	Problem string `json:"problem"`
	Cure    string `json:"cure"`
}

// Level says how much a finding matters.
type Level string

// The levels of a [Finding].
const (
	LevelError     Level = "error"     // the fleet will not scale, or will lose jobs
	LevelUnchecked Level = "unchecked" // a call was denied or failed, so a check did not run
	LevelWarning   Level = "warning"   // it may be intended, or may pass by itself
	LevelNote      Level = "note"      // an optional check did not run
)

// Kind names the cause of a finding. More may be added.
type Kind string

// The kinds of [Finding].
const (
	KindDenied     Kind = "denied"      // IAM refused a call
	KindCallFailed Kind = "call-failed" // a call failed for another reason
	KindNotFound   Kind = "not-found"   // the queue or the fleet does not exist

	KindAtMaximum     Kind = "at-maximum"     // messages wait, and the fleet may not grow
	KindAtMinimum     Kind = "at-minimum"     // the queue is empty, and the fleet may not shrink
	KindNoBounds      Kind = "no-bounds"      // an ECS service has no minimum and maximum
	KindSuspended     Kind = "suspended"      // a scaling process is suspended
	KindLaunchFailing Kind = "launch-failing" // new workers do not start
	KindIdleProtected Kind = "idle-protected" // workers without a job are not scaled in

	KindNoPolicy        Kind = "no-policy"         // nothing scales the fleet on this queue
	KindNoScaler        Kind = "no-scaler"         // messages wait, and the direct scaler has started no worker
	KindOtherFleet      Kind = "other-fleet"       // a policy divides by another fleet's workers
	KindOtherQueue      Kind = "other-queue"       // the workers and the scaling read different queues
	KindPolicyConflict  Kind = "policy-conflict"   // a policy and the direct scaler share the fleet
	KindScaleInDisabled Kind = "scale-in-disabled" // a policy has DisableScaleIn
	KindNoFill          Kind = "no-fill"           // a policy has no value at zero workers
	KindVisibleOnly     Kind = "visible-only"      // a policy does not count running jobs
	KindSumStatistic    Kind = "sum-statistic"     // a policy can read the queue's depth doubled
	KindNoWorkerCount   Kind = "no-worker-count"   // Container Insights or group metrics are off
	KindNoWarmup        Kind = "no-warmup"         // a group's policy does not wait for new instances

	KindLaunchHook       Kind = "launch-hook"        // a launch hook that workers do not complete
	KindHealthCheckGrace Kind = "health-check-grace" // health checks begin before start-up ends
	KindNoManagedScaling Kind = "no-managed-scaling" // nothing adds EC2 instances for new tasks
	KindScheduledDesired Kind = "scheduled-desired"  // a schedule raises the desired count and not the minimum

	KindMaxReceiveCount   Kind = "max-receive-count"    // a job can be dead-lettered without having failed
	KindNoDeadLetterQueue Kind = "no-dead-letter-queue" // a message that always fails is retried until it expires
	KindDeadLetters       Kind = "dead-letters"         // the dead-letter queue has messages
	KindRetention         Kind = "retention"            // SQS can drop a message before its job is done
	KindProtectionOff     Kind = "protection-off"       // the task definition turns scale-in protection off
	KindStopTimeout       Kind = "stop-timeout"         // ECS kills a task before its grace ends
	KindTerminationHook   Kind = "termination-hook"     // the hook is missing, or ends before the longest job
	KindHealthCheck       Kind = "health-check"         // a container's health check can fail in an outage, and kill jobs
	KindDeploymentStuck   Kind = "deployment-stuck"     // a deployment or an instance refresh has failed, or does not end
	KindDeploymentRoom    Kind = "deployment-room"      // new tasks cannot start beside protected ones
)
