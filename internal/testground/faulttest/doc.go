// Package faulttest holds the seeded fault test. Real workers, guards and lifecycle
// runners share emulated queues, on virtual time, through a storm of faults. A referee
// checks Holdfast's promises throughout. Then the faults end, and the system must come to rest.
//
// # What a seed picks
//
//   - Machines: two to four, on ECS, in an Auto Scaling group or on neither. They crash, stop,
//     drain, get Spot notices, and are scaled in and replaced. Their logger may block.
//   - Queues: one to three, standard or FIFO, with or without a dead-letter queue.
//   - Workers: shared Slots, priorities, SetLimit, Pause, batches, a Sender, the breaker, leases and timeouts.
//   - Jobs: from a millisecond to 40 hours in one queue. They fail, panic, checkpoint, ignore their
//     cancellation, return DeadLetter or kill the process. In a breakdown, every one fails.
//   - Calls: latency of up to 15 s, errors, throttles, hangs, replies that come late or never, outages, batch
//     entries that fail, duplicate deliveries, denied sends, and crashes between a copy and its delete.
//
// # What the referee checks
//
// Each of these has a file of its name.
//
//   - messages: no job is lost, runs twice without a fault, or runs out of FIFO order.
//   - receives: each one is accounted for. Neither prefetching nor the worker's own timeout spends
//     a message's last, an event tells of each dead-lettering, and no message waits minutes for a slot.
//   - copies: a copy is of the message as received and has its last checkpoint, and one fault makes
//     at most one duplicate of a message. With a Sender, an interruption dead-letters a message only
//     where an event said why no copy could be sent.
//   - breaker: it opens and closes when it should, and once it is open a breakdown spends no last receive.
//   - slots: no job starts above a limit, a paused worker makes no poll, and sharing costs no receive.
//   - status: a worker that leaves messages waiting for 10 minutes has a Reason, and every Reason is true.
//   - protection: no job runs unprotected and unreported, no hook times out, and a stop ends in time.
//
// Some promises cannot hold in every case: no worker can save a message whose last receive
// is lost in the network. The referee excuses such a case narrowly, and counts it.
// Run with -v to see those counts, and what the dead-lettered messages' receives were spent on.
//
// # Repeating a failure
//
// A seed does not fix the order of goroutines or the library's jitter, so repeat one until it fails again:
//
//	go test ./internal/testground/faulttest -run Seeded -first SEED -seeds 1 -count 200 -failfast -logs
package faulttest
