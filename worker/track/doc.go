// Package track runs each job once, says how far it is, cancels it, and keeps
// its checkpoints through a crash. It is middleware over a small [Store].
//
// A job is named by a key, which package producer puts on every message. Before
// [Tracker.Handler] runs a job it claims the key in the store. While the job runs it
// saves the claim, the newest [worker.Checkpoint] and the [worker.Note] every 10 s.
// Any process with the same store and [Config.Name] can call [Tracker.Job] and
// [Tracker.Cancel].
//
// Packages dynamostore and pgstore have stores for DynamoDB and PostgreSQL.
// [Memory] serves tests.
//
// Delivery is still at least once. A crash repeats the work since the last save,
// and one at the very end can repeat a finished job.
package track
