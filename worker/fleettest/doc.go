// Package fleettest runs a whole service on an emulated ECS service or Auto Scaling
// group, and puts it through deployments, scale-ins, Spot reclaims, crashes and outages.
// It tests the wiring that a handler's test cannot: the guard, the stop and its timeouts.
//
// [Test] gives a scenario a [Fleet]. Each machine runs the service's own
// func(ctx, aws.Config) error, whose AWS clients then reach an account in memory.
// Time is virtual, so [time.Sleep] returns at once and an hour takes a fraction of a second.
//
// # What fails a test
//
// Test reports each of these mistakes, with its cure:
//
//   - A deployment or a scale-in kills a job.
//   - The service ignores SIGTERM or a Spot notice, or takes longer to stop than the platform allows.
//   - A job is cut short and its message is deleted all the same.
//   - The service returns an error, returns before it is stopped, or never returns.
//   - The termination hook times out, an instance refresh fails, or the fleet gets stuck.
//
// Spot and crashes kill jobs through no fault of the service. The [Report] lists those.
//
// # Tracked services
//
// The account has as much of DynamoDB as a tracker's store uses, and any table exists.
// In place of another store, give every machine the same track.Memory.
//
// # Limits
//
// The service runs in a [testing/synctest] bubble, where real signals, sockets and
// child processes do not work. Leave those to main, or replace them in the test.
// The end of ctx stands for SIGTERM. All machines share the test's process, and so
// its global variables and its environment. The emulator follows AWS's documentation,
// and has not been compared with real AWS.
package fleettest
