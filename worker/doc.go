// Package worker runs a handler for each message of an SQS queue, for jobs of
// milliseconds to hours.
//
// A job takes one path: the worker receives a message once there is room for
// it, starts to renew its lease, has the [Protector] shield the machine from
// scale-in, runs the [Handler], settles the message, and releases the
// protection. Along that path it promises:
//
//   - A message is deleted only after its handler returned nil or [Discard].
//   - No job starts unprotected, save the two cases of [EventUnprotected].
//   - A held message stays hidden. If that fails, its handler is cancelled with [ErrLeaseLost].
//   - A stop costs a held message one receive, and a refusal of protection at most one in 15 minutes.
//
// Delivery stays at least once: SQS itself may deliver a message twice, so a
// handler should be safe to repeat.
package worker
