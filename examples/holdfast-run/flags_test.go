package main

import (
	"context"
	"io"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	cliflag "github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
)

func parseLine(line string, environ ...string) (*flags, error) {
	f, _, err := parse(strings.Fields(line), environ, io.Discard)
	return f, err
}

func TestEverySettingIsAFlagAndAVariable(t *testing.T) {
	typed := map[string]string{
		"queue": "Jobs", "concurrency": "8", "envelope": "SNS", "job-timeout": "2H", "retry-delay": "90s", "shutdown-grace": "100s",
		"min-lease": "10s", "max-lease": "1m30s", "post": "http://127.0.0.1:1/Jobs", "content-type": "text/plain", "periodic-tasks": "Yes",
		"protect": "ECS", "linger": "5s", "max-hold": "3h", "best-effort": "TRUE", "lifecycle": "Auto", "termination-hook": "Drain",
		"launch-hook": "Warm", "warmup": "./warm up", "poll-interval": "1s", "log-format": "JSON", "log-level": "Debug", "health": "8081",
		"stall-timeout": "10 min", "failure-threshold": "Off", "copies": "1", "ready": "/Up", "retry-for": "1d",
	}
	want := &flags{
		worker: worker.Config{
			StallTimeout: 10 * time.Minute, FailureThreshold: -1, RetryFor: 24 * time.Hour,
			Concurrency: 8, JobTimeout: 2 * time.Hour, ShutdownGrace: 100 * time.Second, MinLease: 10 * time.Second, MaxLease: 90 * time.Second,
		},
		queues: []queue{{text: "Jobs", ref: queueref.Ref{Name: "Jobs"}}}, copies: true, readyURL: "/Up",
		envelope: "sns", post: "http://127.0.0.1:1/Jobs", http: adapt.HTTPConfig{ContentType: "text/plain", PeriodicTasks: true},
		guard: "ecs", protect: protect.Config{Linger: 5 * time.Second, MaxHold: 3 * time.Hour, BestEffort: true},
		hooks: "auto", lifecycle: lifecycle.Config{TerminationHook: "Drain", LaunchHook: "Warm", PollInterval: time.Second}, warmup: "./warm up",
		logFormat: "json", logLevel: slog.LevelDebug, health: "127.0.0.1:8081",
	}
	var args, variables, overridden []string
	for name, value := range typed {
		args = append(args, "--"+name+"="+value)
		variables = append(variables, cliflag.Variable(name)+`= "`+value+"\"\r\n")
		overridden = append(overridden, cliflag.Variable(name)+"=-1")
	}
	for name, source := range map[string]struct{ args, environ []string }{
		"flags": {args, nil}, "variables": {nil, variables}, "flags over variables": {args, overridden},
	} {
		got, _, err := parse(source.args, source.environ, io.Discard)
		require.NoError(t, err, name)
		assert.Equal(t, 90*time.Second, got.worker.Backoff(nil, nil), name)
		got.worker.Backoff, got.program = nil, nil
		assert.Equal(t, want, got, name)
	}
}

func TestProgramAndItsSettingsAsPeopleTypeThem(t *testing.T) {
	env := []string{"HOLDFAST_QUEUE=jobs", "HOLDFAST_STOP_SIGNAL=sigterm", "HOLDFAST_POST= ", "HOLDFAST_PERIODIC_TASKS=false"}
	for line, program := range map[string]string{
		"python3 job.py -queue other":      "python3 job.py -queue other",
		"-best-effort -- npm run job -- 1": "npm run job -- 1",
		"-- true":                          "true",
	} {
		s, err := parseLine(line, env...)
		require.NoError(t, err, line)
		assert.Equal(t, strings.Fields(program), s.program)
		assert.Equal(t, "jobs", s.queues[0].text)
		assert.Equal(t, syscall.SIGTERM, s.command.StopSignal)
	}
}

func TestWrongSettingsNameTheirCause(t *testing.T) {
	env := []string{"HOLDFAST_QUEUE=jobs"}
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
		"-queue my jobs -- job":              "out of place",
		"-best-effort true -- job":           "out of place",
		"-best-effort true job":              "out of place",
	} {
		_, err := parseLine(line, env...)
		assert.ErrorContains(t, err, cause, line)
	}
	_, err := parseLine("job", "HOLDFAST_LINGER=1\n"+strings.Repeat("x", 1<<20))
	require.ErrorContains(t, err, `HOLDFAST_LINGER is "1\nxx`)
	assert.Less(t, len(err.Error()), 200)
}

func TestTheManualHasEveryFlag(t *testing.T) {
	manual, err := os.ReadFile("../../docs/holdfast-run.md")
	require.NoError(t, err)
	for _, flag := range defaultFlags().define() {
		assert.Contains(t, string(manual), "| `-"+flag.Names()[0]+"` |")
	}
}

func TestProgramGetsItsArgumentsUntouched(t *testing.T) {
	program := []string{"job", " padded ", "", "-", "-h", "--version", "a,b", "-queue=other"}
	for _, before := range [][]string{{"-queue", "jobs"}, {"-queue", "jobs", "--"}} {
		f, _, err := parse(append(before, program...), nil, io.Discard)
		require.NoError(t, err)
		assert.Equal(t, program, f.program)
	}
	_, _, err := parse([]string{"-queue", "jobs", "job", "", "-copies"}, nil, io.Discard)
	assert.ErrorContains(t, err, "out of place", "cli reads flags again after an empty argument")
}

// The library's errors name its fields, so a flag must refuse first.
func TestFlagsHaveTheLibrarysLimits(t *testing.T) {
	for name, c := range map[string]struct{ last, beyond string }{
		"concurrency": {"100000", "100001"}, "failure-threshold": {"10000", "10001"}, "job-timeout": {"12h", "13h"},
		"retry-for": {"14d", "15d"}, "stall-timeout": {"12h", "13h"}, "shutdown-grace": {"12h", "13h"}, "min-lease": {"2s", "1s"}, "max-lease": {"12h", "2500ms"},
	} {
		f, err := parseLine("-queue jobs -" + name + " " + c.last + " job")
		require.NoError(t, err, name)
		f.worker.Queue = "jobs"
		_, err = worker.New(sqs.New(sqs.Options{Region: "us-east-1"}), func(context.Context, *worker.Message) error { return nil }, f.worker)
		assert.NoError(t, err, name)
		_, err = parseLine("-queue jobs -" + name + " " + c.beyond + " job")
		assert.ErrorContains(t, err, "-"+name+" is ")
	}
}

func TestRetryForIsATimeOrOff(t *testing.T) {
	for _, text := range []string{"off", "OFF", "0", "0s", "-1", "-1s"} {
		f, err := parseLine("-queue jobs -retry-for " + text + " job")
		require.NoError(t, err, text)
		assert.Negative(t, f.worker.RetryFor, text)
	}
	_, err := parseLine("-queue jobs -retry-for 1 job")
	assert.ErrorContains(t, err, "with its unit")
}

func TestSwitchesWithADefaultKeepItWhenEmpty(t *testing.T) {
	for value, want := range map[string]struct{ copies, handBack, finish bool }{
		"": {true, false, false}, `""`: {true, false, false}, "true": {true, true, false}, "false": {false, false, true},
	} {
		f, err := parseLine("-queue jobs -stop-signal TERM job", "HOLDFAST_COPIES="+value, "HOLDFAST_HAND_BACK_ON_STOP="+value)
		require.NoError(t, err, value)
		assert.Equal(t, []bool{want.copies, want.handBack, want.finish}, []bool{f.copies, f.command.HandBackOnStop, f.command.FinishOnStop}, value)
	}
}

func TestZeroMeansNoTimeAndNotTheDefault(t *testing.T) {
	s, err := parseLine("-queue jobs -shutdown-grace 0s -linger 0 -retry-delay 0 job")
	require.NoError(t, err)
	assert.Equal(t, time.Millisecond, s.worker.ShutdownGrace)
	assert.Equal(t, time.Millisecond, s.protect.Linger)
	assert.Zero(t, s.worker.Backoff(nil, nil))
}

func TestRepeatedFlagKeepsItsLastValue(t *testing.T) {
	s, err := parseLine("-queue jobs -concurrency 2 -concurrency 3 -linger 1s -linger 1s job")
	require.NoError(t, err)
	assert.Equal(t, 3, s.worker.Concurrency)
}

func TestOnlyVariablesThatNothingReadsAreUnknown(t *testing.T) {
	_, unknown, err := parse([]string{"job"}, []string{
		"PATH=/bin", "HOLDFAST_QUEUE=jobs", "HOLDFAST_WAIT=2m", "HOLDFAST_ATTR_A=1", "HOLDFAST_SERVICE_ACCOUNT_DIR=/run", "HOLDFAST_JOBTIMEOUT=1h", "holdfast_queue=jobs",
	}, io.Discard)
	require.NoError(t, err)
	assert.Equal(t, []cliflag.Unknown{{Name: "HOLDFAST_JOBTIMEOUT", Nearest: "HOLDFAST_JOB_TIMEOUT"}, {Name: "holdfast_queue", Nearest: "HOLDFAST_QUEUE"}}, unknown)
}

func TestBucketsAddUpAndSizesHaveUnits(t *testing.T) {
	for text, want := range map[string]int64{"512": 512, "1.5 MB": 1_500_000, "100mib": 100 << 20, "2GiB": 2 << 30} {
		s, _, err := parse([]string{"-queue=jobs", "-payload-bucket=one, two", "-payload-bucket=three", "-payload-max-size", text, "job"}, nil, io.Discard)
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
	env := []string{"HOLDFAST_CONCURRENCY=4", `HOLDFAST_QUEUE="urgent,Priority=1, ` + url + `,cap=2,priority=-1"`}
	for _, line := range []string{"job", "-queue urgent,priority=1 -queue " + url + ",priority=-1,cap=2 -queue urgent,priority=1 job"} {
		s, err := parseLine(line, env...)
		require.NoError(t, err, line)
		assert.Equal(t, want, s.queues, line)
		assert.Nil(t, s.worker.Backoff)
	}
}
