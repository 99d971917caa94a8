// Package worker runs a handler for each message of an SQS queue, for jobs of
// milliseconds to hours.
//
// A job takes one path: the worker receives a message once a slot is free,
// starts to renew its lease, has the [Protector] shield the machine from
// scale-in, runs the [Handler], deletes, releases or copies the message, and ends the
// protection. Along that path it promises:
//
//   - A message is deleted only after its handler returned nil or [Discard], or SQS confirmed its copy.
//   - No job starts unprotected without an [EventUnprotected].
//   - A held message stays hidden. If that fails, its handler is cancelled with [ErrLeaseLost].
//   - A failing job is retried for an hour before it is dead-lettered, however many others fail: see [Config.RetryFor].
//   - On a standard queue, stops do not use up a job's receives, and a job that calls [Checkpoint] keeps its progress.
//   - A worker that is not working says so, and why: see [Worker.Health] and [Worker.Status].
//
// Workers for several queues can share [Slots], and [NewBatch] handles messages by the batch.
//
// Delivery stays at least once: SQS itself may deliver a message twice, so a
// handler should be safe to repeat.
package worker
