package scaling_test

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/scalingemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker/scaling"
)

func ExampleNewPolicy() {
	policy, err := scaling.NewPolicy(scaling.Config{Queue: "jobs", ECS: "prod/worker", Wait: 2 * time.Minute, Job: 4 * time.Second})
	if err != nil {
		panic(err)
	}
	fmt.Println(*policy.ECS.PolicyName, "keeps", policy.Waiting, "waiting per worker, with a target of", policy.Target)
	for _, m := range policy.ECS.TargetTrackingScalingPolicyConfiguration.CustomizedMetricSpecification.Metrics {
		if m.Expression != nil {
			fmt.Println(*m.Id, "=", *m.Expression)
		} else {
			fmt.Println(*m.Id, "=", *m.MetricStat.Stat, *m.MetricStat.Metric.MetricName)
		}
	}
	// Output:
	// holdfast-jobs keeps 30 waiting per worker, with a target of 31
	// visible = Average ApproximateNumberOfMessagesVisible
	// inflight = Average ApproximateNumberOfMessagesNotVisible
	// workers = Average RunningTaskCount
	// waiting = FILL(FILL(visible, REPEAT), 0)
	// running = FILL(FILL(inflight, REPEAT), 0)
	// fleet = FILL(FILL(workers, REPEAT), 0)
	// work = waiting + running
	// busy = 24.8 * IF(running > 1 * fleet, fleet, running / 1)
	// load = IF(fleet > 0, IF(work > busy, work, busy) / fleet, IF(work > 31, work, IF(work > 0, 32, 0)))
}

// Step has the shape of a Lambda handler: a function's main ends in lambda.Start(scaler.Step).
func ExampleScaler_Step() {
	awsCfg, done := exampleAccount() // in a program: config.LoadDefaultConfig
	defer done()

	scaler, err := scaling.NewScaler(awsCfg, scaling.Config{Queue: "jobs", ASG: "workers", Wait: 2 * time.Minute, Job: 4 * time.Second})
	if err != nil {
		panic(err)
	}
	d, err := scaler.Step(context.Background())
	if err != nil {
		panic(err)
	}
	fmt.Printf("%d messages: from %d workers to %d\n", d.Visible, d.Previous, d.Desired)
	// Output: 100 messages: from 0 workers to 4
}

func ExampleCheck() {
	awsCfg, done := exampleAccount() // in a program: config.LoadDefaultConfig
	defer done()

	report, err := scaling.Check(context.Background(), awsCfg, scaling.Config{Queue: "jobs", ASG: "workers"},
		scaling.CheckConfig{Direct: true, LongestJob: time.Hour})
	if err != nil {
		panic(err)
	}
	fmt.Println("passed:", report.Passed())
	for _, f := range report.Findings {
		fmt.Println(f.Problem)
		fmt.Println(f.Cure)
	}
	// Output:
	// passed: false
	// Termination hook "holdfast" gives jobs 49m45s, and one may take 1h0m0s.
	// Set its heartbeat timeout to 37s or more: a hook lasts for 100 of them.
	// The desired count is 0, with 100 waiting in the queue. If that lasts for a minute, no scaler is running.
	// Start `holdfast-scale run` or the Lambda function, and read its log.
}

// exampleAccount emulates a queue of 100 messages and a group at zero.
func exampleAccount() (awsCfg aws.Config, done func()) {
	cloud := emulator.New()
	queues := sqsemu.New(cloud)
	queue := queues.Create("jobs", sqsemu.QueueConfig{MaxReceives: 5, DeadLetters: queues.Create("jobs-dead", sqsemu.QueueConfig{})})
	for range 100 {
		queue.Send("job")
	}
	groups := asgemu.New(cloud, asgemu.Config{})
	scalingemu.New(cloud, scalingemu.Options{}).AddGroup(groups, groups.Create("workers", asgemu.GroupConfig{
		HealthCheckGrace: 5 * time.Minute, Hooks: []asgemu.Hook{{Name: "holdfast", Timeout: 30 * time.Second}},
	}))
	return cloud.Config(), cloud.Close
}
