package worker

import "time"

// Event is something that happened in a worker. See [Config.OnEvent]. Later releases may add fields.
type Event struct {
	Kind EventKind
	Time time.Time
	// Queue is the queue's name.
	Queue string
	// MessageID and ReceiveCount are set if the event is about one message.
	MessageID    string
	ReceiveCount int
	// Duration and Err mean what the kind says.
	Duration time.Duration
	Err      error
	// NextRun is when the job is due to run again, in the events that tell of a job or a message that goes back.
	// It is zero if the job will not, as after its last attempt.
	NextRun time.Time
}

// EventKind tells events apart. Later releases may add kinds.
type EventKind string

// A handler starts on a message, and exactly one of the six kinds after that follows.
// In all of them but EventAbandoned, Duration is how long the handler ran and Err is what it returned.
const (
	// EventStarted has as its Duration the time since the message was sent.
	EventStarted EventKind = "started"

	EventSucceeded   EventKind = "succeeded"   // the handler returned nil
	EventFailed      EventKind = "failed"      // it returned any other error, or panicked
	EventDiscarded   EventKind = "discarded"   // it returned [Discard]
	EventDeferred    EventKind = "deferred"    // it returned [Defer]
	EventInterrupted EventKind = "interrupted" // it gave way to a stop, a drain or a move
	EventAbandoned   EventKind = "abandoned"   // it ignored its cancellation for 5 s
)

// What becomes of a message.
const (
	// EventDeleted says that SQS confirmed the delete of a message that succeeded or was discarded.
	EventDeleted EventKind = "deleted"
	// EventReleased says that the message went back, to be visible after Duration.
	EventReleased EventKind = "released"
	// EventParked says that a job which failed waits for its next try without spending a receive.
	// Duration is how long it has been parked so far, which ends at [Config.RetryFor], and Err is its failure.
	EventParked EventKind = "parked"
	// EventDeadLettered says that the message's last receive is spent, so that SQS will move
	// it to the dead-letter queue, or that [DeadLetter] has sent it there. Err is the cause,
	// and Duration any retry delay that is skipped.
	EventDeadLettered EventKind = "dead_lettered"
	// EventLeaseLost says that the message could not be kept hidden. Err says why.
	EventLeaseLost EventKind = "lease_lost"
)

// Copies, by which a job is parked, deferred or moved without spending a receive.
const (
	// EventCopied says that a copy takes the message's place, to be visible after Duration.
	EventCopied EventKind = "copied"
	// EventMoved follows EventCopied if an interrupted job's copy has a new checkpoint.
	EventMoved EventKind = "moved"
	// EventCopyFailed says why no copy could be sent, or nothing to the dead-letter queue.
	EventCopyFailed EventKind = "copy_failed"
)

// The breaker: see [Config.FailureThreshold]. Err is the last job's failure.
const (
	EventBreakerOpened EventKind = "breaker_opened"
	EventBreakerClosed EventKind = "breaker_closed" // Duration is how long it was open
)

// Protection, where there is a [Protector].
const (
	// EventProtected says that Acquire returned, after Duration.
	EventProtected EventKind = "protected"
	// EventProtectFailed says that Acquire failed with Err, after Duration.
	EventProtectFailed EventKind = "protect_failed"
	// EventUnprotected says that a job starts without protection: the protector let it, as
	// one set to best effort does, or the message would be dead-lettered without running.
	EventUnprotected EventKind = "unprotected"
)

// Failed calls. Err names the IAM action. The worker retries where that can help.
const (
	EventPollFailed   EventKind = "poll_failed"
	EventRenewFailed  EventKind = "renew_failed"  // one for each call, which may cover ten messages
	EventSettleFailed EventKind = "settle_failed" // a message's delete or release
)
