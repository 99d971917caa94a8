package fleettest_test

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/fleettest"
)

// handle is the service's handler. It is a variable so that a test can replace it.
var handle worker.Handler

// run is the service. Its main function passes it a ctx that SIGTERM ends, and config.LoadDefaultConfig's result.
func run(ctx context.Context, awsCfg aws.Config) error {
	guard, err := protect.Detect(ctx, awsCfg, protect.Config{})
	if err != nil {
		return err
	}
	defer guard.Close()
	w, err := worker.New(sqs.NewFromConfig(awsCfg), handle, worker.Config{Queue: "jobs", Protector: guard})
	if err != nil {
		return err
	}
	return lifecycle.Run(ctx, awsCfg, lifecycle.Config{}, w)
}

// survives puts a service through a deployment, a scale-in and a Spot reclaim, each in the middle of a job.
func survives(t *testing.T, cfg fleettest.Config, service func(context.Context, aws.Config) error) {
	fleettest.Test(t, cfg, func(t *testing.T, f *fleettest.Fleet) {
		handle = func(ctx context.Context, m *worker.Message) error { return f.Work(ctx, m, 10*time.Minute) }
		f.Deploy(service)

		f.Send("jobs", "a", "b")
		time.Sleep(time.Minute)
		t.Log("the deployment took", f.Deploy(service))

		f.Send("jobs", "c", "d")
		time.Sleep(time.Minute)
		f.Scale(1)

		f.Send("jobs", "e")
		time.Sleep(time.Minute)
		f.ReclaimSpot()

		if r := f.Wait(); len(r.Finished) != 5 || len(r.Killed) != 1 {
			t.Errorf("want 5 jobs finished, and only Spot's killed: %+v", r)
		}
	})
}

// An Example cannot use virtual time, so this one is only compiled. The package's tests run the same code.
func Example() {
	var t *testing.T // your test's
	survives(t, fleettest.Config{Queues: []string{"jobs"}}, run)
}
