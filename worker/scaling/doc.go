// Package scaling makes a fleet of workers follow its queues, from zero and back.
// A fleet is an ECS service or an Auto Scaling group.
//
// There are two ways to do it, and a fleet uses one or the other:
//
//   - A [Policy] is a target-tracking policy that AWS evaluates. Nothing else
//     has to run, but it scales out in minutes and in after a quarter of an hour.
//   - A [Scaler] reads the queues and sets the desired count within seconds. It
//     runs outside the fleet, as a loop or from a scheduled Lambda function.
//
// Both count running jobs as well as waiting messages, and both start a worker
// for a single message. Neither chooses which worker stops: that is left to
// scale-in protection, which package protect provides.
//
// [Check] reads a fleet's set-up, and explains why it will not scale or will lose jobs.
package scaling
