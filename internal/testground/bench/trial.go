package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/dynamoemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/bench/job"
)

// result is what one trial measured. The queue's figures are the emulator's, and the process's are the kernel's.
type result struct {
	rate, ofLimit float64 // messages a second, and that as a share of the most there could be
	requests      float64 // to SQS, for each message
	storeCalls    float64 // to the tracker's store, for each message
	cpu           float64 // µs for each message
	memory        float64 // the peak resident set, in MiB
	held          float64 // the most messages in flight at once
	repeats       float64 // deliveries beyond each message's first
	renewalBatch  float64 // visibility changes in each call
}

// trial has one consumer, built in dir, empty a fresh queue.
func trial(ctx context.Context, dir string, s scenario, c consumer) (result, error) {
	cloud := emulator.New()
	defer cloud.Close()
	service, cluster := sqsemu.New(cloud), ecsemu.New(cloud, ecsemu.Options{})
	dynamoemu.New(cloud)
	if err := cloud.Listen(); err != nil {
		return result{}, err
	}
	cloud.Fail(emulator.Fault{Delay: cmp.Or(s.latency, 10*ms)})
	watch := newStopwatch(s)
	queues := fill(service, s, watch.observe)
	var urls []string
	for _, queue := range queues {
		urls = append(urls, queue.URL)
	}

	cmd := exec.Command(filepath.Join(dir, c.program), "-queue", strings.Join(urls, ","), "-concurrency", strconv.Itoa(s.concurrency))
	if c.program == holdfast.program {
		cmd.Args = append(cmd.Args, "-batch", strconv.Itoa(s.batch), "-track="+strconv.FormatBool(c.tracked))
	}
	cmd.Env, cmd.Stderr = append(os.Environ(), "AWS_ENDPOINT_URL="+cloud.URL()), os.Stderr
	var task string
	if c.guarded {
		task = startTask(cluster)
		cmd.Env = append(cmd.Env, cluster.Environ(task)...)
	}
	memory, err := runUntil(ctx, cmd, watch.empty)
	if err != nil {
		return result{}, fmt.Errorf("%s in %s: %w", c.name, s.name, err)
	}
	if c.guarded && !cluster.Task(task).Protected {
		return result{}, errors.New("the guard protected nothing")
	}

	n, took := float64(s.messages), watch.marked.Sub(watch.started)
	r := result{
		rate: float64(s.mark()) / took.Seconds(), ofLimit: float64(s.limit()) / float64(took), memory: memory, held: float64(watch.peak),
		cpu: float64((cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Microseconds()) / n,
	}
	calls := cloud.Calls()
	r.storeCalls = float64(calls["dynamodb:GetItem"]+calls["dynamodb:PutItem"]) / n
	for action, count := range calls {
		if strings.HasPrefix(action, "sqs:") {
			r.requests += float64(count) / n
		}
	}
	for _, queue := range queues {
		for _, fate := range queue.Fates() {
			r.repeats += float64(len(fate.Receives) - 1)
			r.renewalBatch += float64(len(fate.Changes)) / float64(max(1, calls["sqs:ChangeMessageVisibilityBatch"]))
		}
	}
	return r, nil
}

func fill(service *sqsemu.Service, s scenario, observe func(sqsemu.Fate)) []*sqsemu.Queue {
	queues := make([]*sqsemu.Queue, max(1, s.queues))
	for i := range queues {
		name := "bench" + strconv.Itoa(i)
		if s.groups > 0 {
			name += ".fifo"
		}
		queues[i] = service.Create(name, sqsemu.QueueConfig{Observe: observe})
	}
	bodies := map[time.Duration]string{} // shared, so that large ones cost this process little
	for i, length := range s.lengths() {
		if bodies[length] == "" {
			bodies[length] = job.Body(length, cmp.Or(s.bodySize, 256))
		}
		m := sqsemu.Message{Body: bodies[length]}
		if s.groups > 0 {
			m.GroupID = strconv.Itoa(i % s.groups)
		}
		queues[i%len(queues)].SendMessage(m)
	}
	return queues
}

// startTask starts a service of one task for a consumer to pose as, and returns the task's id.
func startTask(cluster *ecsemu.Cluster) string {
	started := make(chan string, 1)
	cluster.CreateService(ecsemu.ServiceConfig{Desired: 1}, func(ctx context.Context, p *emulator.Process) error {
		started <- p.ID
		<-ctx.Done()
		return nil
	})
	return <-started
}
