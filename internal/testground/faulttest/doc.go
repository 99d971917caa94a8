// Package faulttest holds the seeded fault test. Real workers, guards and lifecycle
// runners share emulated queues, on virtual time, through a storm of faults. A referee
// checks Holdfast's promises throughout. Then the faults end, and the system must come to rest.
//
// # What a seed picks
//
//   - Machines: two to four, on ECS, in an Auto Scaling group or on neither. They crash, stop,
//     drain, get Spot notices, and are scaled in and replaced. Their logger may block.
//   - Queues: one to three, standard or FIFO, with or without a dead-letter queue, and with a retention from 5 minutes.
//   - Workers: shared Slots, priorities, SetLimit, Pause, batches, RetryFor, NoCopies, a tracker, leases and timeouts.
//   - Jobs: from a millisecond to 40 hours in one queue. They fail, panic, checkpoint, ignore their cancellation, return
//     Defer, RetryAfter or DeadLetter, or kill the process. In a breakdown, all or some of them fail for a while.
//   - Calls: latency of up to 15 s, errors, throttles, hangs, replies that come late or never, outages, batch entries that fail,
//     duplicate deliveries, denied sends, unreadable attributes, crashes between a copy and its delete, and a store that fails.
//
// # What the referee checks
//
// Each of these has a file of its name.
//
//   - messages: no job is lost, runs twice without a fault, or runs out of FIFO order.
//   - receives: each one is accounted for, and no message waits minutes for a slot.
//   - endings: a failure, a Defer or a stop spends neither a message's last two receives nor its progress
//     where that can be helped. No message is dead-lettered or expires unless a rule allows it.
//   - copies: a job keeps its id, checkpoint, count and due time, and one fault makes at most one duplicate of it.
//   - track: no two runs of one key are at work at once, and a crash repeats at most 15 s of a job.
//   - slots: no job starts above a limit, a paused worker makes no poll, and sharing costs no receive.
//   - status: a worker that leaves messages waiting for 10 minutes has a Reason, and every Reason is true.
//   - protection: no job runs unprotected and unreported, no hook times out, and a stop ends in time.
//
// events_test.go matches what the workers say to the receives that it can be about.
//
// Some promises cannot hold in every case: no worker can save a message whose last receive is lost in the
// network. excuses_test.go lists those cases, and fails a run in which one passes its cap.
// Run with -v to see the counts, and with -show TEXT to see the cases of the excuse that has TEXT in it.
//
// # Repeating a failure
//
// A seed does not fix the order of goroutines or the library's jitter, so repeat one until it fails again:
//
//	go test ./internal/testground/faulttest -run Seeded -first SEED -seeds 1 -count 200 -failfast -logs
package faulttest
