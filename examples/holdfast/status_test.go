package main

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

func TestStatusCountsMessagesAndReceivesNone(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		w.sqs.Create("mail", sqsemu.QueueConfig{})
		w.fill(14)
		w.queue.Send("running")
		w.receive(w.queue)
		w.receive(w.dead)
		w.queue.Send("waiting")
		w.queue.Send("waiting")
		for range 3 {
			w.queue.SendMessage(sqsemu.Message{Body: "parked", Delay: time.Minute})
		}
		w.cloud.Deny("sqs:ReceiveMessage")
		assert.Equal(t, `QUEUE  WAITING  IN FLIGHT  DELAYED  DEAD
jobs   2        1          3        14
mail   0        0          0        -
`, w.ok("status -queue jobs,priority=1 -queue jobs mail"))

		r := w.run("status -json -queue mial -queue mail")
		assert.Equal(t, flags.ExitFailed, r.code)
		assert.Contains(t, r.stderr, `"mial" does not exist`)
		assert.JSONEq(t, `{"time":"2000-01-01T00:00:00Z","queues":[{"name":"mail","waiting":0,"in_flight":0,"delayed":0,"dead":null}]}`, r.stdout)
	})
}

func TestAWatchRidesOutAFailureAndEndsAtCtrlC(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		time.AfterFunc(3*time.Second, func() { time.AfterFunc(5*time.Second, w.cloud.Deny("sqs:GetQueueAttributes")) })
		time.AfterFunc(4*time.Second, func() { w.queue.Send("job") })
		w.interruptAfter(12 * time.Second)
		r := w.run("status -queue jobs -watch -json")
		assert.Equal(t, flags.ExitOK, r.code)
		assert.Contains(t, r.stderr, "allow sqs:GetQueueAttributes")
		reports := decodeLines[statusReport](w, r.stdout)
		require.Len(t, reports, 2)
		assert.Equal(t, []int{0, 1}, []int{reports[0].Queues[0].Waiting, reports[1].Queues[0].Waiting})
	})
}

type platform interface {
	SetDesired(int)
	Deploy(emulator.Program)
}

func TestStatusNamesTheMachineThatALongJobKeeps(t *testing.T) {
	for flag, create := range map[string]func(*emulator.Cloud, emulator.Program) platform{
		"-ecs default/worker": func(cloud *emulator.Cloud, program emulator.Program) platform {
			return ecsemu.New(cloud, ecsemu.Options{}).CreateService(ecsemu.ServiceConfig{}, program)
		},
		"-asg workers": func(cloud *emulator.Cloud, program emulator.Program) platform {
			return asgemu.New(cloud, asgemu.Config{}).Create("workers", asgemu.GroupConfig{
				Program: program, Max: 10, Refresh: asgemu.RefreshConfig{MinHealthy: 100, MaxHealthy: 200},
			})
		},
	} {
		inWorld(t, "jobs", func(w *world) {
			status := "status -queue jobs " + flag
			started := make(chan string, 1)
			program := w.guardedWorker(started)
			fleet := create(w.cloud, program)
			fleet.SetDesired(2)
			time.Sleep(5 * time.Minute)
			w.queue.Send("a long job")
			busy := <-started
			steady := w.ok(status)
			assert.Regexp(t, busy+` +workers?:1 +\w+ +yes\n`, steady)
			assert.Equal(t, 1, strings.Count(steady, " no\n"))
			assert.NotContains(t, steady, "waits for")

			fleet.Deploy(program)
			time.Sleep(15 * time.Minute)
			deploying := w.ok(status)
			assert.Regexp(t, busy+` +workers?:1 \(old\) +\w+ +yes\n`, deploying)
			assert.Contains(t, deploying, "A deployment began at 2000-01-01T00:05:00Z (15m0s ago), and waits for "+busy+".\n")
			assert.Equal(t, []string{busy}, decodeLines[statusReport](w, w.ok(status+" -json"))[0].Fleet.DeploymentWaitsFor)

			allow := w.cloud.Deny("autoscaling:DescribeScalingActivities", "ecs:GetTaskProtection")
			partial := w.run(status)
			allow()
			assert.Equal(t, flags.ExitFailed, partial.code)
			assert.Contains(t, partial.stdout, "IN FLIGHT")
			assert.NotContains(t, partial.stdout, "waits for", "which it cannot know")

			time.Sleep(30 * time.Minute)
			w.queue.Send("another")
			busy = <-started
			fleet.SetDesired(0)
			time.Sleep(5 * time.Minute)
			assert.True(t, strings.HasSuffix(w.ok(status), "yes\n\nA scale-in waits for "+busy+".\n"))
		})
	}
}

// guardedWorker runs jobs of half an hour, and reports the machine on which each starts.
func (w *world) guardedWorker(started chan<- string) emulator.Program {
	log := slog.New(slog.DiscardHandler)
	return func(ctx context.Context, p *emulator.Process) error {
		guard, err := protect.Detect(ctx, p.Config(), protect.Config{Logger: log})
		if err != nil {
			return err
		}
		defer guard.Close()
		running, err := worker.New(w.sqs.Client(p), func(ctx context.Context, _ *worker.Message) error {
			started <- p.ID
			select {
			case <-time.After(30 * time.Minute):
			case <-ctx.Done():
			}
			return nil
		}, worker.Config{Queue: "jobs", Concurrency: 1, Protector: guard, Logger: log})
		if err != nil {
			return err
		}
		return running.Run(ctx)
	}
}
