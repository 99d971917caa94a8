package worker_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

func TestStatusListsTheRunningJobsOldestFirstAndCallsNothing(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.bypassSDK()
		first := w.send(1, "1m")
		r := w.start(worker.Config{Concurrency: 3}, func(ctx context.Context, m *worker.Message) error {
			time.Sleep(7 * time.Second)
			return errors.Join(worker.Checkpoint(ctx, nil), w.job(ctx, m))
		})
		w.pass(5 * time.Second)
		second := w.send(1, "1m")
		w.pass(5 * time.Second)

		calls := w.cloud.Calls()
		assert.Equal(w, worker.Status{Polls: 1, Jobs: []worker.JobStatus{
			{MessageID: first, ReceiveCount: 1, Started: w.began, Progressed: w.began.Add(7 * time.Second)},
			{MessageID: second, ReceiveCount: 1, Started: w.began.Add(5 * time.Second), Progressed: w.began.Add(5 * time.Second)},
		}}, r.Status())
		assert.Equal(w, calls, w.cloud.Calls())

		w.drain(2 * time.Minute)
		assert.Empty(w, r.Status().Jobs)
	})
}

func TestReasonSaysWhyNoWorkIsTaken(t *testing.T) {
	withJobs := func(w *world, cfg worker.Config, h worker.Handler) *running {
		w.send(50, "1h")
		return w.start(cfg, h)
	}
	for want, start := range map[string]func(*world) *running{
		"the worker is not running": func(w *world) *running {
			r := w.start(worker.Config{}, nil)
			r.cancel()
			return r
		},
		"the worker is stopping": func(w *world) *running {
			r := withJobs(w, worker.Config{ShutdownGrace: 5 * time.Minute}, nil)
			r.cancel()
			return r
		},
		"the worker is paused": func(w *world) *running {
			r := withJobs(w, worker.Config{}, nil)
			r.Pause()
			assert.True(w, r.Status().Paused)
			return r
		},
		"the limit of its slots is 0": func(w *world) *running {
			return withJobs(w, worker.Config{Slots: worker.NewSlots(0)}, nil)
		},
		"other queues hold 2 of the 2 shared slots": func(w *world) *running {
			slots := worker.NewSlots(2)
			withJobs(w, worker.Config{Slots: slots, Priority: 1}, nil)
			return w.start(worker.Config{Slots: slots}, nil)
		},
		"every slot is held by an abandoned handler": func(w *world) *running {
			handle, _ := deafHandler(w)
			return withJobs(w, worker.Config{JobTimeout: time.Second}, handle)
		},
		"polls have failed": func(w *world) *running {
			w.cloud.Fail(outage, receiveCall)
			return withJobs(w, worker.Config{}, nil)
		},
		"deletes have failed": func(w *world) *running {
			w.cloud.Deny(deleteCall)
			return withJobs(w, worker.Config{}, nop)
		},
		"SQS has not confirmed the deletes or releases": func(w *world) *running {
			w.cloud.Fail(emulator.Fault{Delay: emulator.Forever}, changeCall)
			return withJobs(w, worker.Config{MinLease: 5 * time.Minute}, downDatabase().handle)
		},
		"the protector is not ready: a deployment is replacing this machine": func(w *world) *running {
			return withJobs(w, worker.Config{Protector: yieldingGuard()}, nil)
		},
		"the protector is not ready: its Ready has not returned": func(w *world) *running {
			return withJobs(w, worker.Config{Protector: yieldingGuard().guard}, nil)
		},
		"a message is waiting for protection": func(w *world) *running {
			return withJobs(w, worker.Config{Protector: refusingGuard()}, nil)
		},
		"protection is failing: no agent": func(w *world) *running {
			return withJobs(w, worker.Config{Protector: reportingGuard{guard: refusingGuard(), failing: errors.New("no agent")}}, nil)
		},
		"the breaker is open": func(w *world) *running {
			return withJobs(w, worker.Config{}, func(context.Context, *worker.Message) error { panic("a stack follows") })
		},
		"a message that may have killed a process is running alone": func(w *world) *running {
			w.send(1, "1h")
			for range 3 {
				w.receiveAndDie(1)
				w.pass(time.Second)
			}
			return w.start(worker.Config{Concurrency: 2}, nil)
		},
	} {
		t.Run(want, func(t *testing.T) {
			scenario(t, fiveReceives, func(w *world) {
				w.bypassSDK()
				r := start(w)
				w.pass(time.Minute)
				assert.Contains(w, r.Status().Reason, want)
				assert.NotContains(w, r.Status().Reason, "\n")
			})
		})
	}
}

func TestReasonIsEmptyWhileTheWorkerTakesWork(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.latency(50 * time.Millisecond)
		r := w.start(worker.Config{Concurrency: 3, Protector: newGuard()}, nil)
		for _, body := range []string{"0s", "300ms", "20s"} {
			w.send(10, body)
			for range 200 {
				w.pass(7*time.Millisecond + w.now()/100)
				require.Empty(w, r.Status().Reason, "at %v", w.now())
			}
			w.began = time.Now()
		}
	})
}

func TestAnOpenBreakerIsNoReasonOnceLongJobsAreRunning(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(10, "bad")
		w.send(10, "1h")
		r := w.start(worker.Config{}, nil)
		w.pass(time.Minute)
		assert.Error(w, r.Health(), "no job has succeeded yet")
		assert.Empty(w, r.Status().Reason)
	})
}

func TestReasonStaysWhileAQueueWhosePollsHangRestsBetweenTries(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		slots := worker.NewSlots(1)
		w.bypassSDK()
		w.send(1000, "1s")
		w.start(worker.Config{Slots: slots}, nil)
		w.client = hangingPolls{w.client}
		r := w.start(worker.Config{Slots: slots, Priority: 1}, nil)
		w.pass(time.Minute)

		for range 10 * 60 {
			w.pass(time.Second)
			require.Contains(w, r.Status().Reason, "poll", "after %v", w.now())
		}
	})
}

type hangingPolls struct{ worker.Client }

func (hangingPolls) ReceiveMessage(ctx context.Context, _ *sqs.ReceiveMessageInput, _ ...func(*sqs.Options)) (*sqs.ReceiveMessageOutput, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}
