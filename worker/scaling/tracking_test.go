package scaling_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/emulator/scalingemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// underEachMetricFault runs test on both fleets, with each way in which metrics can mislead.
func underEachMetricFault(t *testing.T, s setup, test func(*testing.T, *rig)) {
	for _, fault := range []struct {
		name string
		opts scalingemu.Options
	}{
		{"on time", scalingemu.Options{}},
		{"late workers", scalingemu.Options{LateWorkers: time.Minute}},
		{"late queue", scalingemu.Options{LateQueue: time.Minute}},
		{"doubled, sparse, skipped", scalingemu.Options{DoubleSamples: true, SparseInFlight: true, SkipEmpty: true}},
	} {
		s.metrics = fault.opts
		t.Run(fault.name, func(t *testing.T) { onBothFleets(t, s, test) })
	}
}

func TestPolicyWakesAFleetForOneMessage(t *testing.T) {
	waits := map[float64]time.Duration{1: time.Millisecond, 100: 99 * 4 * time.Second}
	for target, wait := range waits {
		for idle, limit := range map[time.Duration]time.Duration{time.Hour: 4 * time.Minute, 7 * time.Hour: 19 * time.Minute} {
			for _, opts := range []scalingemu.Options{{}, {SkipEmpty: true}, {StepFromZero: true}} {
				name := fmt.Sprintf("target=%v,idle=%v,SkipEmpty=%v,StepFromZero=%v", target, idle, opts.SkipEmpty, opts.StepFromZero)
				t.Run(name, func(t *testing.T) {
					onBothFleets(t, setup{metrics: opts, idle: true}, func(t *testing.T, r *rig) {
						r.cfg.Wait = wait
						require.InDelta(t, target, r.applyPolicy().Target, 0)
						time.Sleep(idle)
						r.send(1, time.Minute)
						took := r.await(limit, r.awake)
						t.Logf("desired %d after %v", r.Desired(), took)
						// Any value above the target rounds up to two, unless AWS takes the smallest step.
						_, most := r.extent(10 * time.Minute)
						assert.Equal(t, map[bool]int{false: 2, true: 1}[opts.StepFromZero], most)
					})
				})
			}
		}
	}
}

func TestEmptyMetricsThatAreNotEvaluatedOnlySilenceTheAlarms(t *testing.T) {
	for skip, want := range map[bool]scalingemu.State{false: scalingemu.InAlarm, true: scalingemu.InsufficientData} {
		setup{metrics: scalingemu.Options{SkipEmpty: skip}}.run(t, func(t *testing.T, r *rig) {
			r.applyPolicy()
			time.Sleep(7 * time.Hour)
			_, low := r.metrics.Alarms("holdfast-jobs")
			assert.Equal(t, want, low.State)
			assert.Empty(t, r.service.Tasks())
		})
	}
}

func TestPolicyKeepsAWorkerForARunningJobAndThenReturnsToZero(t *testing.T) {
	underEachMetricFault(t, setup{}, func(t *testing.T, r *rig) {
		r.applyPolicy()
		r.send(1, 30*time.Minute)
		r.await(10*time.Minute, r.busy(1))
		least, _ := r.extent(30*time.Minute - time.Second)
		assert.Equal(t, 1, least, "the spare worker goes, and the busy one stays")
		r.await(time.Minute, r.drained)
		t.Logf("at zero %v after the job", r.await(20*time.Minute, r.atZero))
		assert.Equal(t, ledger.Tally{Finished: 1}, r.ledger.Tally(r.queue))

		r.send(1, time.Second) // while the last worker count is still being repeated
		t.Logf("awake again after %v", r.await(8*time.Minute, r.awake))
	})
}

func TestPolicySizesTheFleetOnceWhateverTheMetricsDo(t *testing.T) {
	underEachMetricFault(t, setup{idle: true}, func(t *testing.T, r *rig) {
		r.applyPolicy()
		r.send(310, time.Second)
		r.await(6*time.Minute, r.awake)
		least, most := r.extent(time.Hour)
		assert.Equal(t, [2]int{10, 10}, [2]int{least, most})
	})
}

func TestPolicyScalesInUnderABacklogWhateverTheMetricsDo(t *testing.T) {
	underEachMetricFault(t, setup{idle: true}, func(t *testing.T, r *rig) {
		r.SetDesired(20)
		r.send(310, time.Second)
		time.Sleep(5 * time.Minute)
		r.applyPolicy()
		least, _ := r.extent(time.Hour)
		t.Logf("least %d, then %d", least, r.Desired())
		assert.Equal(t, 10, r.Desired())
		if r.service != nil { // a group has no cooldown to wait out the stale count, and dips
			assert.Equal(t, 10, least)
		}
	})
}

func TestPolicyGivesUpOnlyAFifthOfAFleetThatIsBusyWithoutABacklog(t *testing.T) {
	onBothFleets(t, setup{unprotected: true, metrics: scalingemu.Options{GroupLowShare: 0.9}}, func(t *testing.T, r *rig) {
		r.SetDesired(10)
		r.send(10, time.Hour)
		r.await(2*time.Minute, r.busy(10))
		time.Sleep(5 * time.Minute)
		r.applyPolicy()
		r.await(20*time.Minute, func() bool { return r.Desired() < 10 })
		assert.Equal(t, 8, r.Desired())
	})
}

func TestPolicyRunsToTheMaximumWithoutAWorkerCount(t *testing.T) {
	setup{idle: true, cluster: ecsemu.Options{ContainerInsights: "disabled"}}.run(t, func(t *testing.T, r *rig) {
		r.applyPolicy()
		r.send(100, time.Second)
		time.Sleep(time.Hour)
		assert.Equal(t, 50, r.Desired(), "as the documentation warns")
	})
}

func TestFIFOFleetsGrowOnlyAsFarAsTheirGroupsAllow(t *testing.T) {
	testenv.Slow(t)
	for _, c := range []struct {
		by                 string
		groups, told, want int
		within             time.Duration
	}{
		{"policy", 1, 0, 3, 30 * time.Minute},
		{"policy", 1, 1, 2, 30 * time.Minute}, // the step from zero
		{"policy", 100, 0, 20, 30 * time.Minute},
		{"policy", 100, 100, 20, 5 * time.Minute},
		{"scaler", 1, 0, 3, 10 * time.Minute},
		{"scaler", 1, 1, 1, 10 * time.Minute},
		{"scaler", 100, 0, 20, 6 * time.Minute},
		{"scaler", 100, 100, 20, 15 * time.Second},
	} {
		t.Run(fmt.Sprintf("%s,groups=%d,Groups=%d", c.by, c.groups, c.told), func(t *testing.T) {
			onBothFleets(t, setup{queue: "jobs.fifo", unprotected: true}, func(t *testing.T, r *rig) {
				r.cfg.Wait, r.cfg.Job, r.cfg.Groups = 10*time.Minute, 10*time.Minute, c.told
				r.setBounds(0, 20)
				for i := range 1000 {
					r.queue.SendMessage(sqsemu.Message{Body: "10m", GroupID: strconv.Itoa(i % c.groups)})
				}
				scaleBy[c.by](r)
				took := r.await(c.within, func() bool { return r.Desired() >= c.want })
				_, most := r.extent(c.within - took)
				t.Logf("%d workers after %v", most, took)
				assert.Equal(t, c.want, most)
			})
		})
	}
}

func TestABurstIsWorkedOffAndTheFleetReturnsToZero(t *testing.T) {
	testenv.Slow(t)
	for name, limit := range map[string]time.Duration{"policy": 20 * time.Minute, "scaler": 2 * time.Minute, "steps": 3 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			onBothFleets(t, setup{metrics: scalingemu.Options{LateWorkers: time.Minute}}, func(t *testing.T, r *rig) {
				r.cfg.Wait, r.cfg.Job = 10*time.Minute, 10*time.Minute
				scaleBy[name](r)
				for i := range 8 {
					r.send(1, time.Duration(5*60+i*30)*time.Second)
				}
				r.await(2*time.Hour, r.drained)
				t.Logf("at zero %v after the last job", r.await(limit, r.atZero))
				assert.Equal(t, ledger.Tally{Finished: 8}, r.ledger.Tally(r.queue))
			})
		})
	}
}

// scaleBy has each way to put a fleet under scaling.
var scaleBy = map[string]func(*rig){"policy": func(r *rig) { r.applyPolicy() }, "scaler": (*rig).runScaler, "steps": (*rig).stepEveryMinute}

// stepEveryMinute is a schedule that starts a new process every time.
func (r *rig) stepEveryMinute() {
	r.Go(func(ctx context.Context) {
		for backoff.Sleep(ctx, time.Minute) {
			scaler := r.scaler()
			r.Go(func(ctx context.Context) {
				if _, err := scaler.Step(ctx); ctx.Err() == nil {
					assert.NoError(r.t, err)
				}
			})
		}
	})
}
