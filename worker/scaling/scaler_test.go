package scaling_test

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/scaling"
)

var unavailable = emulator.Fault{Err: emulator.Errorf(http.StatusServiceUnavailable, "ServiceUnavailable", "try again")}

func TestScalerAnswersTheFirstMessageWithinFifteenSeconds(t *testing.T) {
	for _, idle := range []time.Duration{time.Minute, 7 * time.Hour} {
		t.Run(idle.String(), func(t *testing.T) {
			if idle > time.Hour {
				testenv.Slow(t)
			}
			// Hours of readings are dear, so they go to the fleet that takes fewer calls.
			setup{asg: idle > time.Hour, idle: true}.run(t, func(t *testing.T, r *rig) {
				r.runScaler()
				time.Sleep(idle + time.Millisecond) // just after a reading
				r.send(1, time.Minute)
				t.Logf("idle for %v: awake after %v", idle, r.await(15*time.Second, r.awake))
				assert.Equal(t, 1, r.Desired())
			})
		})
	}
}

func TestScalerKeepsAWorkerUntilItsJobIsDeleted(t *testing.T) {
	onBothFleets(t, setup{unprotected: true}, func(t *testing.T, r *rig) {
		r.runScaler()
		r.send(1, 30*time.Minute)
		r.await(2*time.Minute, r.busy(1))
		least, most := r.extent(30*time.Minute - time.Second)
		assert.Equal(t, [2]int{1, 1}, [2]int{least, most})
		r.await(time.Minute, r.drained)
		took := r.await(90*time.Second, r.atZero)
		t.Logf("at zero %v after the job", took)
		assert.GreaterOrEqual(t, took, time.Minute, "SQS's counts need time to settle")
		assert.Equal(t, ledger.Tally{Finished: 1}, r.ledger.Tally(r.queue))
	})
}

func TestScalerRemovesIdleWorkersAndNotBusyOnes(t *testing.T) {
	onBothFleets(t, setup{}, func(t *testing.T, r *rig) {
		r.SetDesired(10)
		r.send(4, time.Hour)
		r.await(2*time.Minute, r.busy(4))
		r.runScaler()
		assert.Equal(t, 30*time.Second, r.await(time.Minute, func() bool { return r.Desired() < 10 }))
		least, most := r.extent(2 * time.Minute)
		assert.Equal(t, [2]int{4, 4}, [2]int{least, most}, "the target alone would leave one")
	})
}

// Otherwise one message can fall into the dropped polls of three stopped workers in turn, and be dead-lettered unrun.
func TestScaleInsAreFurtherApartThanAPollAndALease(t *testing.T) {
	onBothFleets(t, setup{}, func(t *testing.T, r *rig) {
		r.windDown(15 * time.Second)
		r.runScaler()
		r.nextScaleIn()
		for range 2 {
			assert.Equal(t, 90*time.Second, r.nextScaleIn())
		}

		r.send(1000, time.Hour)
		r.await(15*time.Second, func() bool { return r.Desired() > burstWorkers }) // scaling out never waits
	})
}

const burstWorkers = 16

// windDown starts a burst that frees one worker at a time, so far apart.
func (r *rig) windDown(apart time.Duration) {
	r.SetDesired(burstWorkers)
	for i := range time.Duration(burstWorkers) {
		r.send(1, 5*time.Minute+i*apart)
	}
	r.send(1, time.Hour)
	r.await(2*time.Minute, r.busy(burstWorkers))
}

func (r *rig) nextScaleIn() time.Duration {
	before := r.Desired()
	return r.await(10*time.Minute, func() bool { return r.Desired() < before })
}

func TestScalerChangesNothingWhileAReadFails(t *testing.T) {
	for _, actions := range [][]string{
		{"sqs:GetQueueAttributes"},
		{"ecs:DescribeServices", "autoscaling:DescribeAutoScalingGroups"},
		{"application-autoscaling:DescribeScalableTargets", "autoscaling:DescribeAutoScalingGroups"},
		{"application-autoscaling:DescribeScalingPolicies", "autoscaling:DescribePolicies"},
	} {
		for _, fault := range []emulator.Fault{unavailable, {Delay: emulator.Forever}} {
			onBothFleets(t, setup{idle: true}, func(t *testing.T, r *rig) {
				r.SetDesired(3)
				r.runScaler()
				mend := r.Fail(fault, actions...)
				least, most := r.extent(3 * time.Minute)
				assert.Equal(t, [2]int{3, 3}, [2]int{least, most}, actions)
				assert.Contains(t, r.logs.String(), "the fleet stays as it is")
				assert.LessOrEqual(t, strings.Count(r.logs.String(), "\n"), 7)
				mend()
				r.await(90*time.Second, func() bool { return r.Desired() == 0 })
			})
		}
	}
}

func TestScalerDoesNotCountAnOutageTowardTheDelay(t *testing.T) {
	setup{idle: true}.run(t, func(t *testing.T, r *rig) {
		r.SetDesired(3)
		r.runScaler()
		mend := r.Fail(unavailable, "sqs:GetQueueAttributes")
		time.Sleep(time.Minute)
		mend()
		assert.GreaterOrEqual(t, r.await(time.Minute, func() bool { return r.Desired() < 3 }), 30*time.Second)
	})
}

func TestScalerNeverReadsAReplyWithoutCountsAsAnEmptyQueue(t *testing.T) {
	for _, count := range []string{"", "-1", "many"} {
		setup{idle: true}.run(t, func(t *testing.T, r *rig) {
			r.SetDesired(3)
			r.cfg.Queue = r.queue.URL
			emulator.Handle(r.MountJSON("sqs", "AmazonSQS", "1.0"), "GetQueueAttributes",
				func(context.Context, *sqs.GetQueueAttributesInput) (*sqs.GetQueueAttributesOutput, error) {
					return &sqs.GetQueueAttributesOutput{Attributes: map[string]string{
						"ApproximateNumberOfMessages": "0", "ApproximateNumberOfMessagesNotVisible": count,
					}}, nil
				})
			_, err := r.scaler().Step(t.Context())
			assert.ErrorContains(t, err, "is not a count")
			assert.Equal(t, 3, r.Desired())
		})
	}
}

func TestScalerKeepsWithinBoundsThatMove(t *testing.T) {
	onBothFleets(t, setup{idle: true}, func(t *testing.T, r *rig) {
		r.cfg.Max = 4
		r.runScaler()
		r.setBounds(6, 50)
		least, most := r.extent(3 * time.Minute)
		assert.Equal(t, [2]int{6, 6}, [2]int{least, most}, "a raised minimum beats Max")

		r.send(1000, time.Second)
		r.setBounds(0, 50)
		time.Sleep(11 * time.Second)
		assert.Equal(t, 4, r.Desired())
		r.setBounds(0, 2)
		_, most = r.extent(time.Minute)
		assert.Equal(t, 2, most)
	})
}

func TestScalerRespectsAScheduledFloor(t *testing.T) {
	setup{asg: true, idle: true}.run(t, func(t *testing.T, r *rig) {
		for name, minutes := range map[int32]time.Duration{5: 2, 0: 10} {
			_, err := autoscaling.NewFromConfig(r.Config()).PutScheduledUpdateGroupAction(t.Context(), &autoscaling.PutScheduledUpdateGroupActionInput{
				AutoScalingGroupName: &r.group.Name, ScheduledActionName: new(strconv.Itoa(int(name))),
				StartTime: new(time.Now().Add(minutes * time.Minute)), MinSize: &name,
			})
			require.NoError(t, err)
		}
		r.runScaler()
		r.await(3*time.Minute, r.awake)
		least, _ := r.extent(7 * time.Minute)
		assert.Equal(t, 5, least)
		r.await(2*time.Minute, r.atZero)
	})
}

func TestScalerRefusesToRunBesideAPolicy(t *testing.T) {
	onBothFleets(t, setup{idle: true}, func(t *testing.T, r *rig) {
		earlier := r.scaler()
		_, err := earlier.Step(t.Context())
		require.NoError(t, err)

		r.applyPolicy()
		err = r.scaler().Run(t.Context())
		assert.ErrorIs(t, err, scaling.ErrPolicyAttached)
		assert.ErrorContains(t, err, `delete "holdfast-jobs"`)

		r.send(1, time.Second)
		assert.ErrorIs(t, earlier.Run(t.Context()), scaling.ErrPolicyAttached, "a policy that came later")
		assert.Zero(t, r.Desired())
	})
}

func TestScalerFindsAPolicyOnALaterPage(t *testing.T) {
	setup{idle: true}.run(t, func(t *testing.T, r *rig) {
		for i := range 10 {
			r.applyPolicy(predictive, func(p *scaling.Policy) { p.ECS.PolicyName = new("forecast-" + strconv.Itoa(i)) })
		}
		_, err := r.scaler().Step(t.Context())
		require.NoError(t, err)
		r.applyPolicy()
		_, err = r.scaler().Step(t.Context())
		assert.ErrorIs(t, err, scaling.ErrPolicyAttached)
	})
}

func TestScalerRunsBesideADisabledPolicy(t *testing.T) {
	setup{asg: true, idle: true}.run(t, func(t *testing.T, r *rig) {
		r.applyPolicy(func(p *scaling.Policy) { p.ASG.Enabled = new(false) })
		_, err := r.scaler().Step(t.Context())
		assert.NoError(t, err)
	})
}

func predictive(p *scaling.Policy) {
	if p.ECS != nil {
		p.ECS.PolicyType, p.ECS.TargetTrackingScalingPolicyConfiguration = "PredictiveScaling", nil
	} else {
		p.ASG.PolicyType, p.ASG.TargetTrackingConfiguration = new("PredictiveScaling"), nil
	}
}

func TestRunReturnsWhatKeepsItFromStarting(t *testing.T) {
	for want, c := range map[string]struct {
		setup
		spoil func(*rig)
	}{
		`queue "job" does not exist`:           {spoil: func(r *rig) { r.cfg.Queue = "job" }},
		"service default/other does not exist": {spoil: func(r *rig) { r.cfg.ECS = "default/other" }},
		"service other/worker does not exist":  {spoil: func(r *rig) { r.cfg.ECS = "other/worker" }},
		"group other does not exist":           {setup{asg: true}, func(r *rig) { r.cfg.ASG = "other" }},
		"allow autoscaling:DescribePolicies":   {setup{asg: true}, func(r *rig) { r.Deny("autoscaling:DescribePolicies") }},
		"allow ecs:UpdateService":              {spoil: func(r *rig) { r.Deny("ecs:UpdateService"); r.send(1, time.Second) }},
		"scaling: Max is required":             {setup{unbounded: true}, func(*rig) {}},
	} {
		c.run(t, func(t *testing.T, r *rig) {
			c.spoil(r)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			assert.ErrorContains(t, r.scaler().Run(ctx), want)
		})
	}
}

func TestAnARNSuppliesTheRegion(t *testing.T) {
	setup{idle: true}.run(t, func(t *testing.T, r *rig) {
		awsCfg := r.Config()
		awsCfg.Region = ""
		_, err := scaling.NewScaler(awsCfg, r.cfg)
		assert.ErrorContains(t, err, "AWS_REGION")

		r.cfg.ECS = r.service.ARN
		scaler, err := scaling.NewScaler(awsCfg, r.cfg)
		require.NoError(t, err)
		_, err = scaler.Step(t.Context())
		assert.NoError(t, err)
	})
}

func TestRunOutlastsAnOutageAtTheStartAndALaterDenial(t *testing.T) {
	setup{idle: true, unbounded: true}.run(t, func(_ *testing.T, r *rig) {
		r.cfg.Min, r.cfg.Max = 1, 5
		mend := r.Fail(unavailable)
		r.runScaler()
		time.Sleep(time.Minute)
		mend()
		r.await(15*time.Second, r.awake)

		allow := r.Deny()
		r.send(1000, time.Second)
		time.Sleep(time.Minute)
		allow()
		r.await(15*time.Second, func() bool { return r.Desired() == 5 })
	})
}

func TestStepScalesOutAtOnceAsALambdaHandler(t *testing.T) {
	onBothFleets(t, setup{idle: true}, func(t *testing.T, r *rig) {
		r.send(100, time.Second)
		start := time.Now()
		reply, err := lambda.NewHandler(r.scaler().Step).Invoke(t.Context(), []byte(`{"source": "aws.scheduler"}`))
		require.NoError(t, err)
		assert.JSONEq(t, `{"visible": 100, "in_flight": 0, "wanted": 4, "previous": 0, "desired": 4}`, string(reply))
		assert.Zero(t, time.Since(start))
	})
}

func TestStepWithoutMemoryWatchesBeforeItScalesIn(t *testing.T) {
	onBothFleets(t, setup{idle: true}, func(t *testing.T, r *rig) {
		r.SetDesired(5)
		start := time.Now()
		d, err := r.scaler().Step(t.Context())
		require.NoError(t, err)
		assert.Equal(t, scaling.Decision{Previous: 5}, d)
		assert.Equal(t, time.Minute, time.Since(start))

		r.SetDesired(5)
		time.AfterFunc(25*time.Second, func() { r.send(5*31, time.Second) })
		d, err = r.scaler().Step(t.Context())
		require.NoError(t, err)
		assert.Equal(t, scaling.Decision{Visible: 155, Wanted: 5, Previous: 5, Desired: 5}, d, "the lull did not last")
	})
}

func TestStepWithAShortDeadlineLeavesScaleInToTheNext(t *testing.T) {
	setup{idle: true}.run(t, func(t *testing.T, r *rig) {
		scaler := r.scaler()
		stepAfter := func(pause time.Duration) int {
			time.Sleep(pause)
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			d, err := scaler.Step(ctx)
			require.NoError(t, err)
			return d.Desired
		}
		r.SetDesired(5)
		assert.Equal(t, 5, stepAfter(0))
		assert.Contains(t, r.logs.String(), "raise the step's timeout")
		assert.Equal(t, 5, stepAfter(time.Hour), "a reading that old says nothing")
		assert.Equal(t, 0, stepAfter(time.Minute))
	})
}

func TestStepsKeepTheQueuesMetricsAwake(t *testing.T) {
	setup{asg: true, idle: true}.run(t, func(t *testing.T, r *rig) {
		time.Sleep(5 * time.Hour)
		_, err := r.scaler().Step(t.Context())
		require.NoError(t, err)
		assert.Equal(t, time.Now(), r.queue.LastActive())
	})
}

func TestConcurrentStepsTakeTurns(t *testing.T) {
	setup{idle: true}.run(t, func(t *testing.T, r *rig) {
		r.Fail(emulator.Fault{Delay: time.Second})
		r.send(1, time.Second)
		scaler := r.scaler()
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				_, err := scaler.Step(t.Context())
				assert.NoError(t, err)
			})
		}
		wg.Wait()
		assert.Equal(t, 1, r.Calls()["ecs:UpdateService"])
	})
}
