package main

import (
	"log/slog"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
)

type environment map[string]string

func (e environment) get(name string) string { return e[name] }

func TestEverySettingIsAFlagAndAVariable(t *testing.T) {
	typed := map[string]string{
		"queue": "Jobs", "concurrency": "8", "envelope": "SNS", "job-timeout": "2H", "retry-delay": "90s", "shutdown-grace": "100s",
		"min-lease": "10s", "max-lease": "1m30s", "post": "http://127.0.0.1:1/Jobs", "content-type": "text/plain", "periodic-tasks": "Yes",
		"protect": "ECS", "linger": "5s", "max-hold": "3h", "best-effort": "TRUE", "lifecycle": "Auto", "termination-hook": "Drain",
		"launch-hook": "Warm", "warmup": "./warm up", "poll-interval": "1s", "log-format": "JSON", "log-level": "Debug", "health": "8081",
		"stall-timeout": "10 min", "failure-threshold": "Off", "copies": "1", "ready": "/Up",
	}
	want := settings{
		worker: worker.Config{
			StallTimeout: 10 * time.Minute, FailureThreshold: -1,
			Concurrency: 8, JobTimeout: 2 * time.Hour, ShutdownGrace: 100 * time.Second, MinLease: 10 * time.Second, MaxLease: 90 * time.Second,
		},
		queues: []queue{{text: "Jobs", ref: queueref.Ref{Name: "Jobs"}}}, copies: true, readyURL: "/Up",
		envelope: "sns", post: "http://127.0.0.1:1/Jobs", http: adapt.HTTPConfig{ContentType: "text/plain", PeriodicTasks: true},
		guard: "ecs", protect: protect.Config{Linger: 5 * time.Second, MaxHold: 3 * time.Hour, BestEffort: true},
		hooks: "auto", lifecycle: lifecycle.Config{TerminationHook: "Drain", LaunchHook: "Warm", PollInterval: time.Second}, warmup: "./warm up",
		logFormat: "json", logLevel: slog.LevelDebug, health: "127.0.0.1:8081",
	}
	var flags []string
	variables, overridden := environment{}, environment{}
	for name, value := range typed {
		variable := option{name: name}.variable()
		flags, variables[variable], overridden[variable] = append(flags, "--"+name+"="+value), ` "`+value+"\"\r\n", "-1"
	}
	for name, source := range map[string]struct {
		args []string
		env  environment
	}{"flags": {flags, nil}, "variables": {nil, variables}, "flags over variables": {flags, overridden}} {
		got, err := parse(source.args, source.env.get)
		require.NoError(t, err, name)
		assert.Equal(t, 90*time.Second, got.worker.Backoff(nil, nil), name)
		got.worker.Backoff, got.program = nil, nil
		assert.Equal(t, want, got, name)
	}
}

func TestProgramAndItsSettingsAsPeopleTypeThem(t *testing.T) {
	env := environment{"HOLDFAST_QUEUE": "jobs", "HOLDFAST_STOP_SIGNAL": "sigterm", "HOLDFAST_POST": " ", "HOLDFAST_PERIODIC_TASKS": "false"}
	for line, program := range map[string]string{
		"python3 job.py -queue other":      "python3 job.py -queue other",
		"-best-effort -- npm run job -- 1": "npm run job -- 1",
		"-- true":                          "true",
	} {
		s, err := parse(strings.Fields(line), env.get)
		require.NoError(t, err, line)
		assert.Equal(t, strings.Fields(program), s.program)
		assert.Equal(t, "jobs", s.queues[0].text)
		assert.Equal(t, syscall.SIGTERM, s.command.StopSignal)
	}
}

func TestWrongSettingsNameTheirCause(t *testing.T) {
	env := environment{"HOLDFAST_QUEUE": "jobs"}
	for line, cause := range map[string]string{
		"":                                   "nothing to run",
		"-queue= job":                        "a queue is required",
		"-qeue jobs job":                     "not defined: -qeue; the nearest is -queue",
		"-concurrency 0 job":                 `-concurrency is "0": want a whole number`,
		"-job-timeout 30 job":                "with its unit",
		"-job-timeout 0s job":                "above zero",
		"-envelope sqs job":                  "want one of none, sns, s3",
		"-best-effort=maybe job":             "want true or false",
		"-log-level loud job":                "want one of debug",
		"-stop-signal KILL job":              "TERM",
		"-health localhost job":              "want a port",
		"-health 127.0.0.1:70000 job":        "want a port",
		"-post http://127.0.0.1:1 job":       "choose one",
		"-periodic-tasks job":                "-periodic-tasks has no effect without -post",
		"-post x -stop-signal INT":           "-stop-signal has no effect with -post",
		"-hand-back-on-stop job":             "no effect without -stop-signal",
		"-queue a,weight=2 job":              "the options are priority and cap",
		"-queue a,priority=high job":         `the option "priority" of a: want a whole number`,
		"-queue a,cap=0 job":                 "1 or more",
		"-queue a,cap=2 job":                 "share a -concurrency of 1",
		"-queue a -queue a,cap=1 job":        "two queues named a",
		"-queue a;b job":                     "is not a queue name",
		"-queue , job":                       "a queue is required",
		"-failure-threshold -3 job":          "or off",
		"-payload-delete job":                "no effect without -payload-bucket",
		"-payload-max-size 5parsecs job":     "want a size",
		"-protect off -best-effort job":      "no effect with -protect off",
		"-lifecycle off -warmup prepare job": "no effect with -lifecycle off",
		"-queue my jobs -- job":              `unexpected argument "jobs"`,
		"-best-effort true -- job":           `unexpected argument "true"`,
		"-best-effort true job":              `unexpected argument "true"`,
	} {
		_, err := parse(strings.Fields(line), env.get)
		assert.ErrorContains(t, err, cause, line)
	}
	env["HOLDFAST_LINGER"] = "1\n" + strings.Repeat("x", 1<<20)
	_, err := parse([]string{"job"}, env.get)
	require.ErrorContains(t, err, `HOLDFAST_LINGER is "1\nxx`)
	assert.Less(t, len(err.Error()), 200)
}

func TestHelpFitsATerminalAndTheManualHasEverySetting(t *testing.T) {
	for line := range strings.SplitSeq(help(), "\n") {
		assert.LessOrEqual(t, len(line), 80, line)
	}
	manual, err := os.ReadFile("../../docs/holdfast-run.md")
	require.NoError(t, err)
	for _, section := range new(settings).sections() {
		for _, o := range section.options {
			assert.Contains(t, string(manual), "| `-"+o.name+"` | `"+o.variable()+"` |")
		}
	}
}

func TestZeroMeansNoTimeAndNotTheDefault(t *testing.T) {
	s, err := parse(strings.Fields("-queue jobs -shutdown-grace 0s -linger 0 -retry-delay 0 job"), environment{}.get)
	require.NoError(t, err)
	assert.Equal(t, time.Nanosecond, s.worker.ShutdownGrace)
	assert.Equal(t, time.Nanosecond, s.protect.Linger)
	assert.Zero(t, s.worker.Backoff(nil, nil))
}

func TestRepeatedFlagKeepsItsLastValueAndIsReported(t *testing.T) {
	s, err := parse(strings.Fields("-queue jobs -concurrency 2 -concurrency 3 -linger 1s -linger 1s job"), environment{}.get)
	require.NoError(t, err)
	assert.Equal(t, 3, s.worker.Concurrency)
	assert.Equal(t, []string{"-concurrency"}, s.repeated)
}

func TestOnlyVariablesThatNothingReadsAreUnknown(t *testing.T) {
	assert.Equal(t, []unknownVariable{
		{"HOLDFAST_JOBTIMEOUT", "HOLDFAST_JOB_TIMEOUT"}, {"holdfast_queue", "HOLDFAST_QUEUE"}, {"HOLDFAST_GRACE", "HOLDFAST_SHUTDOWN_GRACE"},
	}, unknownVariables([]string{
		"PATH=/bin", "HOLDFAST_QUEUE=jobs", "HOLDFAST_WAIT=2m", "HOLDFAST_ATTR_A=1", "HOLDFAST_JOBTIMEOUT=1h", "holdfast_queue=jobs", "HOLDFAST_GRACE=1s",
	}))
}

func TestBucketsAddUpAndSizesHaveUnits(t *testing.T) {
	for text, want := range map[string]int64{"512": 512, "1.5 MB": 1_500_000, "100mib": 100 << 20, "2G": 2 << 30} {
		s, err := parse([]string{"-queue=jobs", "-payload-bucket=one, two", "-payload-bucket=three", "-payload-max-size", text, "job"}, environment{}.get)
		require.NoError(t, err, text)
		assert.Equal(t, want, s.payload.MaxSize, text)
		assert.Equal(t, []string{"one", "two", "three"}, s.payload.Buckets)
	}
}

func TestQueuesAddUpInFlagsAndInTheVariable(t *testing.T) {
	const url = "https://sqs.eu-west-1.amazonaws.com/123456789012/bulk"
	want := []queue{
		{text: "urgent", ref: queueref.Ref{Name: "urgent"}, priority: 1},
		{text: url, ref: queueref.Ref{Name: "bulk", URL: url, Account: "123456789012", Region: "eu-west-1"}, priority: -1, maxJobs: 2},
	}
	env := environment{"HOLDFAST_CONCURRENCY": "4", "HOLDFAST_QUEUE": `"urgent,Priority=1, ` + url + `,cap=2,priority=-1"`}
	for _, line := range []string{"job", "-queue urgent,priority=1 -queue " + url + ",priority=-1,cap=2 -queue urgent,priority=1 job"} {
		s, err := parse(strings.Fields(line), env.get)
		require.NoError(t, err, line)
		assert.Equal(t, want, s.queues, line)
		assert.Nil(t, s.worker.Backoff, "which would turn the breaker off")
	}
}
