package protect_test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/protect"
)

var blocked = emulator.Fault{Err: emulator.Errorf(http.StatusBadRequest, "ClientException", "DEPLOYMENT_BLOCKED")}

func TestScaleInRacingAJob(t *testing.T) {
	for name, reading := range readings {
		reading.Patience = 0
		scenario(t, name+"/before the receive", func(t *testing.T, w *world) {
			m, service := w.task(reading, ecsemu.ServiceConfig{}, w.work)
			service.SetDesired(0)
			<-m.Dead()
			id := w.send(time.Minute)
			pass(6 * time.Minute) // an abandoned poll may hide it for one lease
			assert.Empty(t, w.ledger.Runs())
			assert.Equal(t, sqsemu.Visible, w.queue.Fate(id).State)
		})
		scenario(t, name+"/between the receive and the grant", func(t *testing.T, w *world) {
			m, service := w.task(reading, ecsemu.ServiceConfig{}, w.work)
			w.Fail(emulator.Fault{Delay: 2 * time.Second}, m.action)
			id := w.send(time.Minute)
			pass(time.Second)
			service.SetDesired(0)
			require.NoError(t, m.Wait())
			w.await(time.Minute, func() bool { return w.queue.Fate(id).State == sqsemu.Visible })
			assert.Empty(t, w.ledger.Runs())
			assert.Len(t, w.queue.Fate(id).Receives, 1)
		})
		scenario(t, name+"/during the job", func(t *testing.T, w *world) {
			_, service := w.task(reading, ecsemu.ServiceConfig{}, w.work)
			id := w.send(20 * time.Minute)
			pass(time.Second)
			service.SetDesired(0)
			w.await(21*time.Minute, func() bool { return service.Running() == 0 })
			assert.Equal(t, sqsemu.Deleted, w.queue.Fate(id).State)
			w.requireNoHarm()
		})
	}
}

func TestAGrantThatLosesToADecidedStopCostsOneAttempt(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		_, service := w.task(ecsemu.Options{StopLag: 5 * time.Second}, ecsemu.ServiceConfig{}, w.work)
		service.SetDesired(0)
		pass(time.Second)
		service.SetDesired(1)
		w.Fail(emulator.Fault{Delay: time.Minute}, "agent:GetTaskMetadata") // keeps the replacement away
		id := w.send(10 * time.Minute)
		pass(time.Second)
		require.Len(t, w.ledger.Runs(), 1)
		w.await(30*time.Second, func() bool { return w.queue.Fate(id).State == sqsemu.Visible })
		assert.Len(t, w.queue.Fate(id).Receives, 1)
	})
}

// refusing returns each way in which a refusal can arrive. The scheduler never takes a task.
func refusing(renewals bool) map[string]ecsemu.Options {
	all := map[string]ecsemu.Options{}
	for name, opts := range readings {
		for _, opts.RefusalStatus = range []int{http.StatusOK, http.StatusBadRequest} {
			if opts.Patience = 400 * 24 * time.Hour; opts.BlockRenewals || !renewals {
				all[fmt.Sprintf("%s, HTTP %d", name, opts.RefusalStatus)] = opts
			}
		}
	}
	return all
}

func TestARefusalStartsNoHandlerAndSpendsOneAttempt(t *testing.T) {
	for name, opts := range refusing(false) {
		scenario(t, name, func(t *testing.T, w *world) {
			if opts.BlockRenewals || opts.CountPerDeployment {
				slow(t)
			}
			m, service := w.task(opts, ecsemu.ServiceConfig{}, w.work)
			w.send(time.Second)
			pass(time.Minute)
			service.SetDesired(0)
			first, second := w.send(time.Minute), w.send(time.Minute)
			pass(time.Hour)

			assert.Len(t, w.ledger.Runs(), 1, "only the job from before")
			assert.Len(t, append(w.queue.Fate(first).Receives, w.queue.Fate(second).Receives...), 1)
			assert.Less(t, w.Calls()[m.action], 200, "retries back off")
			assert.Contains(t, w.logged(), "DEPLOYMENT_BLOCKED")

			service.SetDesired(1)
			w.await(5*time.Minute, func() bool { return w.queue.Depth().Unsettled() == 0 })
			w.requireNoHarm()
		})
	}
}

func TestANewTaskTakesNoWorkThatItCouldNotProtect(t *testing.T) {
	for name, fault := range map[string]emulator.Fault{
		"it sees the deployment": {}, "its survey is throttled": {Err: ecsemu.ErrThrottled},
	} {
		scenario(t, name, func(t *testing.T, w *world) {
			_, service := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, w.work)
			w.send(25 * time.Minute)
			pass(time.Minute)
			time.AfterFunc(10*time.Second, w.Fail(fault, "ecs:DescribeServices"))
			service.Deploy(w.work)
			id := w.send(time.Minute)
			pass(20 * time.Minute)
			assert.Empty(t, w.queue.Fate(id).Receives, "the old task has the service's only protection")

			w.await(7*time.Minute, func() bool { return w.queue.Fate(id).State == sqsemu.Deleted })
			assert.Len(t, w.queue.Fate(id).Receives, 1)
		})
	}
}

func TestATaskThatCannotReachTheAPIStartsPromptlyAndWorks(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.Fail(emulator.Fault{Delay: emulator.Forever}, "ecs:DescribeTasks")
		m, _ := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, w.work)
		id := w.send(time.Second)
		w.await(4*time.Second, func() bool { return w.queue.Fate(id).State == sqsemu.Deleted })
		pass(5 * time.Minute)
		assert.False(t, m.protected())
	})
}

func TestAFailedFirstSurveyProtectsNoIdleTask(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.Fail(outage, "ecs:DescribeTasks")
		m, _ := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, w.work)
		pass(5 * time.Second)
		assert.False(t, m.protected())
		assert.Contains(t, w.logged(), "reading the fleet's state failed")
	})
}

func TestAStopThatOverridesProtectionHandsTheMessageBackBeforeTheKill(t *testing.T) {
	for name, stop := range map[string]func(*ecsemu.Cluster, string){"StopTask": (*ecsemu.Cluster).StopTask, "Fargate Spot": (*ecsemu.Cluster).Reclaim} {
		scenario(t, name, func(t *testing.T, w *world) {
			cluster := ecsemu.New(w.Cloud, ecsemu.Options{})
			service := cluster.CreateService(ecsemu.ServiceConfig{Desired: 1, StartUp: time.Minute}, w.work)
			id := w.send(10 * time.Minute)
			pass(2 * time.Minute)
			task := service.Tasks()[0]
			require.True(t, task.Protected)

			stop(cluster, task.ID)
			pass(29 * time.Second)
			assert.Equal(t, ecsemu.Stopped, cluster.Task(task.ID).State)
			assert.Equal(t, sqsemu.Visible, w.queue.Fate(id).State)
		})
	}
}

func TestAnIdleNewTaskCanBeScaledInDuringADeployment(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		_, service := w.task(ecsemu.Options{CountPerDeployment: true, Interval: time.Second}, ecsemu.ServiceConfig{}, w.work)
		w.send(25 * time.Minute)
		pass(time.Minute)
		service.Deploy(w.work)
		w.await(time.Minute, func() bool { return service.Protected() == 2 })
		service.SetDesired(0)
		w.await(50*time.Second, func() bool { return service.Running() == 1 })
		assert.Equal(t, ecsemu.Running, service.Tasks()[0].State, "the busy one stays")
	})
}

func TestARefusedRenewalLeavesRunningJobsAlone(t *testing.T) {
	for name, opts := range refusing(true) {
		scenario(t, name, func(t *testing.T, w *world) {
			if opts.RefusalStatus != http.StatusOK {
				slow(t)
			}
			w.Deny("ecs:DescribeTasks") // or it would yield before it had to renew
			w.concurrency, w.jobTimeout, w.cfg.MaxHold = 3, 20*time.Minute, 6*time.Hour
			m, service := w.task(opts, ecsemu.ServiceConfig{}, w.work)
			for range 2 {
				w.send(19 * time.Minute)
				pass(15 * time.Minute)
			}
			running := w.send(19 * time.Minute)
			pass(10 * time.Minute) // and the slack is used up
			service.SetDesired(0)
			late := w.send(time.Minute)
			pass(time.Minute)
			assert.Len(t, w.ledger.Runs(), 3)
			assert.Equal(t, !opts.RefusalUnprotects, m.protected())

			pass(30 * time.Minute)
			assert.Equal(t, sqsemu.Deleted, w.queue.Fate(running).State)
			assert.Len(t, w.queue.Fate(late).Receives, 1)
			assert.False(t, m.protected(), "the task no longer blocks its service")
			w.requireNoHarm()
		})
	}
}

func TestProtectionRecoversFromATimeoutAndThrottles(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		var calls atomic.Int32
		w.Inject(func(call emulator.Call) emulator.Fault {
			if call.Action != "agent:PutProtection" {
				return emulator.Fault{}
			}
			switch n := calls.Add(1); {
			case n == 1:
				return emulator.Fault{Delay: emulator.Forever}
			case n <= 3:
				return emulator.Fault{Err: ecsemu.ErrAgentLimit}
			case n <= 6:
				return emulator.Fault{Err: ecsemu.ErrThrottled}
			}
			return emulator.Fault{}
		})
		for range 1000 {
			w.send(10 * time.Millisecond)
		}
		m, _ := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, w.work)
		w.await(time.Minute, func() bool { return len(w.ledger.Runs()) > 0 })
		assert.True(t, m.protected())
		w.await(time.Minute, func() bool { return w.queue.Depth().Deleted == 1000 })
		assert.EqualValues(t, 7, calls.Load())
		assert.Contains(t, w.logged(), "setting protection failed")
	})
}

func TestAGrantCoversTheJobAndIsNeverShortened(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		m, service := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, idle)
		g := w.guard(m)
		expiry := func() time.Time { return service.Tasks()[0].ProtectedUntil }
		defer w.acquire(g, time.Minute)()
		assert.Less(t, time.Until(expiry()), time.Hour, "a short job pins a hung task only briefly")

		end := time.Now().Add(30 * time.Hour)
		defer w.acquire(g, 30*time.Hour)()
		assert.True(t, expiry().After(end))

		heal := w.Fail(outage, m.action)
		require.Error(t, tryAcquire(g, time.Second, 40*time.Hour))
		heal()
		w.acquire(g, time.Minute)()
		assert.True(t, expiry().After(end))
	})
}

func TestProtectionOutlivesECSsLongestGrant(t *testing.T) {
	for name, until := range map[string]time.Duration{"no end": 0, "an end far off": 1000 * time.Hour, "an end long past": -time.Hour} {
		scenario(t, name, func(t *testing.T, w *world) {
			slow(t)
			w.Deny("ecs:DescribeTasks")
			m, _ := w.task(ecsemu.Options{Interval: time.Hour}, ecsemu.ServiceConfig{}, idle)
			var end time.Time
			if until != 0 {
				end = time.Now().Add(until)
			}
			release, err := w.guard(m).Acquire(t.Context(), end)
			require.NoError(t, err)
			defer release()
			for range 50 * 6 {
				pass(10 * time.Minute)
				require.True(t, m.protected())
			}
		})
	}
}

func TestOnlyAConfirmationCountsAsProtection(t *testing.T) {
	for body, status := range map[string]int{
		``:                  http.StatusOK,
		`{}`:                http.StatusOK,
		`null`:              http.StatusOK,
		`<html>hi</html>`:   http.StatusOK,
		`{"protection":{}}`: http.StatusOK,
		`{"protection":{"ProtectionEnabled":false}}`:                                http.StatusOK,
		`{"protection":{"ProtectionEnabled":"true"}}`:                               http.StatusOK,
		`{"protection":{"ProtectionEnabled":true`:                                   http.StatusOK,
		`{"protection":{"ProtectionEnabled":true}}`:                                 http.StatusBadGateway,
		`{"protection":{"ProtectionEnabled":true},"failure":{"Reason":"MISSING"}}`:  http.StatusOK,
		`{"failure":{"Arn":"a","Detail":null,"Reason":"TASK_STOPPING_OR_STOPPED"}}`: http.StatusOK,
		`{"failure":{"Reason":"SOMETHING_NEW"}}`:                                    http.StatusOK,
		`{"error":{"Code":"RequestCanceled","Message":"Timed out calling ECS"}}`:    http.StatusGatewayTimeout,
		`{"error":{"Code":"ServerException","Message":"no credentials"}}`:           http.StatusInternalServerError,
		`{"error":{"Code":"InvalidParameterException","Message":"bad JSON"}}`:       http.StatusBadRequest,
		`You have reached maximum request limit.`:                                   http.StatusTooManyRequests,
		`{"error":{"Code":"ResourceNotFoundException","Message":"no such task"}}`:   http.StatusNotFound,
	} {
		scenario(t, body, func(t *testing.T, w *world) {
			w.MountPath("/odd/", http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
				rw.WriteHeader(status)
				fmt.Fprint(rw, body)
			}))
			g := w.guard(machine{Process: w.Start("task", map[string]string{"ECS_AGENT_URI": w.URL() + "/odd"}, idle)})
			assert.ErrorIs(t, tryAcquire(g, time.Minute, time.Hour), context.DeadlineExceeded)
			assert.False(t, g.Status().Protected)
		})
	}
}

func TestATaskThatTurnsOutToBeStandaloneRunsUnguarded(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		cluster := ecsemu.New(w.Cloud, ecsemu.Options{SparseMetadata: true})
		heal := w.Fail(outage, ecsProtection)
		g := w.guard(machine{Process: cluster.Task(cluster.RunTask(idle)).Process})
		heal()
		w.acquire(g, time.Hour)()
		assert.Equal(t, protect.KindNone, g.Status().Kind)
	})
}
