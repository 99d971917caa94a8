package fleettest_test

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/fleettest"
)

// variant is the example's service with something changed.
type variant struct {
	queue                                       string
	grace                                       time.Duration
	noGuard, noLifecycle, noStop, swallowErrors bool
	retryFor                                    time.Duration
}

func (v variant) run(ctx context.Context, awsCfg aws.Config) error {
	if v.noStop {
		ctx = context.Background()
	}
	cfg := worker.Config{Queue: cmp.Or(v.queue, "jobs"), ShutdownGrace: v.grace, RetryFor: v.retryFor}
	if !v.noGuard {
		guard, err := protect.Detect(ctx, awsCfg, protect.Config{})
		if err != nil {
			return err
		}
		defer guard.Close()
		cfg.Protector = guard
	}
	w, err := worker.New(sqs.NewFromConfig(awsCfg), func(ctx context.Context, m *worker.Message) error {
		if err := handle(ctx, m); !v.swallowErrors {
			return err
		}
		return nil
	}, cfg)
	if err != nil {
		return err
	}
	if v.noLifecycle {
		return w.Run(ctx)
	}
	return lifecycle.Run(ctx, awsCfg, lifecycle.Config{}, w)
}

func blocksForEver(context.Context, aws.Config) error { select {} }

func returnsAtOnce(context.Context, aws.Config) error { return nil }

func takesNoWork(ctx context.Context, _ aws.Config) error {
	<-ctx.Done()
	return ctx.Err()
}

// outside was not made in the bubble, so waiting on it stops virtual time, as a socket does.
var outside = make(chan struct{})

func waitsOnSomethingReal(context.Context, aws.Config) error {
	<-outside
	return nil
}

func TestEachMistakeFailsTheTestByName(t *testing.T) {
	for _, c := range []struct {
		name    string
		slow    bool
		cfg     fleettest.Config
		service func(context.Context, aws.Config) error
		want    []string // a part of each message, in order
	}{
		{"no guard", false, onECS, variant{noGuard: true}.run, []string{"the guard is left out"}},
		{"no stop", false, onECS, variant{noStop: true}.run, []string{"the stop is ignored", "variant.run never returned"}},
		{"long grace", false, onECS, variant{grace: time.Minute}.run, []string{`the grace is longer than the platform allows: fleettest_test.variant.run gave the job "e" 1m0s to finish, and was killed 30s after`}},
		{"never returns", false, onECS, blocksForEver, []string{"the stop is ignored", "fleettest_test.blocksForEver never returned", "the queues did not empty"}},
		{"returns at once", false, onECS, returnsAtOnce, []string{"returnsAtOnce returned before it was told to stop"}},
		{"wrong queue", false, onECS, variant{queue: "Jobs"}.run, []string{`returned an error: worker: queue "Jobs" does not exist`}},
		{"no queue", false, fleettest.Config{}, run, []string{"Config.Queues is empty"}},
		{"swallowed error", true, onECS, variant{swallowErrors: true}.run, []string{`a job is lost: "e"`}},
		{"no work", true, onASG, takesNoWork, []string{"5 messages are waiting"}},
		{"no guard in a group", true, onASG, variant{noGuard: true}.run, []string{"the guard is left out"}},
		{"no stop in a group", true, onASG, variant{noStop: true, noLifecycle: true}.run, []string{"the stop is ignored", "the Spot notice is ignored", "never returned"}},
		{"no lifecycle", true, withHook, variant{noLifecycle: true}.run, []string{"the Spot notice is ignored", "the termination hook timed out"}},
		{"frozen clock", true, onECS, waitsOnSomethingReal, []string{"waitsOnSomethingReal cannot return"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.slow {
				testenv.Slow(t)
			}
			got := failures(t, func() { survives(t, c.cfg, c.service) })
			if assert.Len(t, got, len(c.want), strings.Join(got, "\n")) {
				for i, want := range c.want {
					assert.Contains(t, got[i], want)
				}
			}
		})
	}
}

func TestARefreshThatGivesUpOnALongJobFailsTheTest(t *testing.T) {
	testenv.Slow(t)
	got := failures(t, func() {
		fleettest.Test(t, onASG, func(_ *testing.T, f *fleettest.Fleet) {
			handle = byBody(f)
			f.Deploy(run)
			f.Send("jobs", "90m")
			time.Sleep(time.Minute)
			f.Deploy(run)
		})
	})
	assert.Regexp(t, `^\[the instance refresh failed[^\n]*\n\]$`, got)
}

// failures runs the current test again in a child process, where it calls test, and returns fleettest's messages.
func failures(t *testing.T, test func()) (messages []string) {
	const inChild = "FLEETTEST_CHILD"
	if os.Getenv(inChild) != "" {
		test()
		t.SkipNow()
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.timeout=5m", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), inChild+"=1")
	out, err := cmd.CombinedOutput()
	assert.Error(t, err, "the test should fail")
	assert.NotContains(t, string(out), "panic:")
	assert.NotContains(t, string(out), "DATA RACE")
	for line := range strings.Lines(string(out)) {
		if _, message, ok := strings.Cut(line, "fleettest: "); ok {
			messages = append(messages, message)
		}
	}
	t.Logf("%s", out)
	return messages
}
