package main

import (
	"log/slog"
	"strings"
	"time"

	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/adapt/s3payload"
)

// off turns -protect or -lifecycle off.
const off = "off"

// settings is what the command line and the environment ask for.
type settings struct {
	queues   []queue
	worker   worker.Config // but for what differs between queues. Concurrency is that of them all
	copies   bool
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

	repeated []string // the flags that were given twice, with different values
}

// option is one setting: a flag, and the variable of the same name.
type option struct {
	name  string
	value string // what -h calls the value; empty for a switch
	help  string
	set   func(text string) error
}

func (o option) variable() string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(o.name, "-", "_"))
}

// isList reports whether the flag may be repeated, and its variable hold several values.
func (o option) isList() bool { return strings.HasSuffix(o.value, "...") }

// section is a group of options in -h.
type section struct {
	title   string
	options []option
}

func (s *settings) options() (all []option) {
	for _, section := range s.sections() {
		all = append(all, section.options...)
	}
	return all
}

// sections returns every option, bound to its field of s.
func (s *settings) sections() []section {
	retryDelay := func(text string) error {
		var wait time.Duration
		s.worker.Backoff = func(*worker.Message, error) time.Duration { return wait }
		return durationOrNone(&wait)(text)
	}
	return []section{
		{"Jobs", []option{
			{"queue", "QUEUE...", "a URL, name or ARN, then any ,priority=N and ,cap=N", queueList(&s.queues)},
			{"concurrency", "N", "how many jobs run at once, over all queues (1)", count(&s.worker.Concurrency)},
			{"envelope", "KIND", "open each body: none, sns, s3 or eventbridge (none)", choice(&s.envelope, "none", "sns", "s3", "eventbridge")},
			{"job-timeout", "TIME", "cancel a job after this long (11h59m)", duration(&s.worker.JobTimeout)},
			{"stall-timeout", "TIME", "cancel a job after this long with no checkpoint", durationOrNone(&s.worker.StallTimeout)},
			{"retry-delay", "TIME", "wait this long after a failure (5s, doubling to 15m)", retryDelay},
			{"failure-threshold", "N", "failures in a row that open the breaker, or off (10)", countOrOff(&s.worker.FailureThreshold)},
			{"copies", "", "send copies, to move jobs and to dead-letter them", boolean(&s.copies)},
			{"shutdown-grace", "TIME", "how long jobs may go on after SIGTERM (20s)", delay(&s.worker.ShutdownGrace)},
			{"min-lease", "TIME", "the least that a message is hidden at a time (1m)", duration(&s.worker.MinLease)},
			{"max-lease", "TIME", "the most that a message is hidden at a time (5m)", duration(&s.worker.MaxLease)},
		}},
		{"A program", []option{
			{"stop-signal", "SIGNAL", "send it this, such as USR1, when a stop begins", signalName(&s.command.StopSignal)},
			{"hand-back-on-stop", "", "take exit code 0 after that signal as unfinished", boolean(&s.command.HandBackOnStop)},
		}},
		{"A web application", []option{
			{"post", "URL", "POST each message here", plain(&s.post)},
			{"ready", "URL", "take work only while this answers 2xx", plain(&s.readyURL)},
			{"content-type", "TYPE", "what the body is declared to be (application/json)", plain(&s.http.ContentType)},
			{"periodic-tasks", "", "let beanstalk.sqsd.path choose a request's path", boolean(&s.http.PeriodicTasks)},
		}},
		{"Payloads that an extended client has stored in S3", []option{
			{"payload-bucket", "NAME...", "fetch them, from these buckets only", list(&s.payload.Buckets)},
			{"payload-max-size", "SIZE", "fail a job whose payload is larger (100MiB)", size(&s.payload.MaxSize)},
			{"payload-delete", "", "delete each payload after its message", boolean(&s.payload.Delete)},
		}},
		{"Protection from scale-in", []option{
			{"protect", "MODE", "auto, ecs, asg or off (auto)", choice(&s.guard, "auto", "ecs", "asg", off)},
			{"linger", "TIME", "how long protection outlasts the last job (30s)", delay(&s.protect.Linger)},
			{"max-hold", "TIME", "yield to scale-in after this long protected (6h)", duration(&s.protect.MaxHold)},
			{"best-effort", "", "start jobs while the protection service is failing", boolean(&s.protect.BestEffort)},
		}},
		{"Lifecycle hooks, warm pools and Spot notices, on EC2", []option{
			{"lifecycle", "MODE", "auto or off (auto)", choice(&s.hooks, "auto", off)},
			{"termination-hook", "NAME", "the hook under which to drain (holdfast)", plain(&s.lifecycle.TerminationHook)},
			{"launch-hook", "NAME", "the hook under which to warm up (holdfast-launch)", plain(&s.lifecycle.LaunchHook)},
			{"warmup", "PROGRAM", "run this before any job, given the target state", plain(&s.warmup)},
			{"poll-interval", "TIME", "the time between reads of instance metadata (5s)", duration(&s.lifecycle.PollInterval)},
		}},
		{"Logs and health", []option{
			{"log-format", "FORMAT", "text or json, on standard error (text)", choice(&s.logFormat, "text", "json")},
			{"log-level", "LEVEL", "debug (every job), info, warn or error (info)", level(&s.logLevel)},
			{"health", "ADDRESS", "serve /livez, /healthz, /status and /metrics here", address(&s.health)},
		}},
	}
}
