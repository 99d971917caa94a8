package main

import (
	"log/slog"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	cliflag "github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/adapt/s3payload"
)

// off turns -protect, -lifecycle, -retry-for or -failure-threshold off.
const off = "off"

// The library's limits. They are checked here too, so that an error names the flag and not a field of Go's.
const (
	maxConcurrency      = 100_000
	maxFailureThreshold = 10_000
	maxHidden           = 12 * time.Hour
	maxRetryFor         = 14 * 24 * time.Hour
	minLease            = 2 * time.Second
)

// flags is what the command line and the environment ask for.
type flags struct {
	queues   []queue
	worker   worker.Config // but for what differs between queues. Concurrency is that of them all
	copies   bool
	track    string // may hold a password
	envelope string
	payload  s3payload.Config

	program []string
	command adapt.CommandConfig

	post     string
	readyURL string
	http     adapt.HTTPConfig

	guard   string
	protect protect.Config

	hooks     string
	lifecycle lifecycle.Config
	warmup    string

	logFormat string
	logLevel  slog.Level
	health    string
}

func defaultFlags() *flags {
	return &flags{worker: worker.Config{Concurrency: 1}, copies: true, envelope: "none", guard: "auto", hooks: "auto", logFormat: "text"}
}

// define returns every flag, bound to its field of f. A default that the library supplies is in the usage.
func (f *flags) define() []cli.Flag {
	return slices.Concat(
		cliflag.Group("Jobs",
			cliflag.List("queue", &f.queues, parseQueues, "a `QUEUE`'s URL, name or ARN, then any ,priority=N and ,cap=N; may be repeated"),
			cliflag.Value("concurrency", &f.worker.Concurrency, between(cliflag.AtLeast(1), 1, maxConcurrency), "run `N` jobs at once, over all queues"),
			cliflag.Value("envelope", &f.envelope, cliflag.OneOf("none", "sns", "s3", "eventbridge"), "open this `KIND` of body: sns, s3 or eventbridge"),
			cliflag.Value("job-timeout", &f.worker.JobTimeout, between(cliflag.Duration, time.Millisecond, maxHidden), "cancel a job after this `TIME` (default: 11h59m)"),
			cliflag.Value("stall-timeout", &f.worker.StallTimeout, between(setting.Duration, 0, maxHidden), "cancel a job after this `TIME` with no checkpoint"),
			cliflag.Value("retry-for", &f.worker.RetryFor, parseRetryFor, "retry a failing job for this `TIME` before it may be dead-lettered, or off (default: 1h)"),
			cliflag.Value("retry-delay", &f.worker.Backoff, parseRetryDelay, "wait this `TIME` after a failure (default: 5s, doubling to 4m)"),
			cliflag.Value("failure-threshold", &f.worker.FailureThreshold, parseFailureThreshold, "slow down after `N` failures in a row, or off (default: 10)"),
			cliflag.Switch("copies", &f.copies, "send copies of messages, to move, retry, defer and dead-letter jobs"),
			cliflag.Value("track", &f.track, cliflag.Text, "run each key once, and keep its progress, in this `STORE`: dynamodb:TABLE or postgres://..."),
			cliflag.Value("shutdown-grace", &f.worker.ShutdownGrace, between(cliflag.Delay, 0, maxHidden), "let jobs go on for this `TIME` after SIGTERM (default: 20s)"),
			cliflag.Value("min-lease", &f.worker.MinLease, parseLease, "the least `TIME` for which a message is hidden (default: 1m)"),
			cliflag.Value("max-lease", &f.worker.MaxLease, parseLease, "the most `TIME` for which a message is hidden (default: 5m)"),
		),
		cliflag.Group("Jobs that a program runs",
			cliflag.Value("stop-signal", &f.command.StopSignal, parseSignal, "send it this `SIGNAL`, such as USR1, when a stop begins"),
			cliflag.Switch("hand-back-on-stop", &f.command.HandBackOnStop, "take exit code 0 after that signal as unfinished (default: true, but for USR1 and USR2)"),
		),
		cliflag.Group("Jobs that a web application runs",
			cliflag.Value("post", &f.post, cliflag.Text, "POST each message to this `URL`"),
			cliflag.Value("ready", &f.readyURL, cliflag.Text, "take work only while this `URL` answers 2xx"),
			cliflag.Value("content-type", &f.http.ContentType, cliflag.Text, "declare the body to be of this `TYPE` (default: application/json)"),
			cliflag.Switch("periodic-tasks", &f.http.PeriodicTasks, "let beanstalk.sqsd.path choose a request's path"),
		),
		cliflag.Group("Payloads that an extended client has stored in S3",
			cliflag.List("payload-bucket", &f.payload.Buckets, cliflag.Words, "fetch them from this `BUCKET`; may be repeated"),
			cliflag.Value("payload-max-size", &f.payload.MaxSize, cliflag.Size, "fail a job whose payload is above this `SIZE` (default: 100MiB)"),
			cliflag.Switch("payload-delete", &f.payload.Delete, "delete each payload after its message"),
		),
		cliflag.Group("Protection from scale-in",
			cliflag.Value("protect", &f.guard, cliflag.OneOf("auto", "ecs", "asg", "pod", off), "the `PLATFORM`: auto, ecs, asg, pod or off"),
			cliflag.Value("linger", &f.protect.Linger, cliflag.Delay, "stay protected for this `TIME` after the last job (default: 30s)"),
			cliflag.Value("max-hold", &f.protect.MaxHold, cliflag.Duration, "yield to scale-in after being protected for this `TIME` (default: 6h)"),
			cliflag.Switch("best-effort", &f.protect.BestEffort, "start jobs while the protection service is failing"),
		),
		cliflag.Group("Lifecycle hooks, warm pools and Spot notices, on EC2",
			cliflag.Value("lifecycle", &f.hooks, cliflag.OneOf("auto", off), "the `MODE`: auto or off"),
			cliflag.Value("termination-hook", &f.lifecycle.TerminationHook, cliflag.Text, "drain under this `HOOK` (default: holdfast)"),
			cliflag.Value("launch-hook", &f.lifecycle.LaunchHook, cliflag.Text, "warm up under this `HOOK` (default: holdfast-launch)"),
			cliflag.Value("warmup", &f.warmup, cliflag.Text, "run this `PROGRAM` before any job, given the target state"),
			cliflag.Value("poll-interval", &f.lifecycle.PollInterval, cliflag.Duration, "the `TIME` between reads of instance metadata (default: 5s)"),
		),
		cliflag.Group("Logs and health",
			cliflag.Value("log-format", &f.logFormat, cliflag.OneOf("text", "json"), "the `FORMAT` of the log on standard error: text or json"),
			cliflag.Value("log-level", &f.logLevel, cliflag.Level, "the `LEVEL`: debug (every job), info, warn or error (default: info)"),
			cliflag.Value("health", &f.health, parseAddress, "serve /livez, /healthz, /status and /metrics at this `ADDRESS`"),
		),
	)
}
