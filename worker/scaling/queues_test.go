package scaling_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/scalingemu/metricmath"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/scaling"
)

// addMail gives the fleet a second queue, which its workers prefer.
func (r *rig) addMail(wait, job time.Duration) {
	r.mail = r.sqs.Create("mail", sqsemu.QueueConfig{MaxReceives: 3, DeadLetters: r.sqs.Queue("dead")})
	r.metrics.AddQueue(r.mail)
	// With calls that take no time, one worker could take the slot before the other's Run has begun.
	r.Fail(emulator.Fault{Delay: 10 * time.Millisecond}, "sqs:GetQueueUrl")
	r.cfg.Queues = []scaling.QueueConfig{{Queue: "mail", Wait: wait, Job: job}}
}

func TestTheWorkOfTwoQueuesIsAddedUpAndRoundedOnce(t *testing.T) {
	for _, by := range []string{"policy", "scaler"} {
		onBothFleets(t, setup{idle: true}, func(t *testing.T, r *rig) {
			r.cfg.Wait, r.cfg.Job = time.Minute, time.Minute
			r.addMail(3*time.Minute, 20*time.Second)
			r.send(5, time.Minute) // 2.5 workers
			for range 55 {         // and 5.5
				r.mail.Send("20s")
			}
			scaleBy[by](r)
			r.await(6*time.Minute, r.awake)
			least, most := r.extent(10 * time.Minute)
			assert.Equal(t, [2]int{8, 8}, [2]int{least, most}, by)
		})
	}
}

func TestOneMessageOnEitherQueueWakesTheFleetAndItReturnsToZero(t *testing.T) {
	for by, within := range map[string]time.Duration{"policy": 6 * time.Minute, "scaler": 15 * time.Second} {
		onBothFleets(t, setup{}, func(_ *testing.T, r *rig) {
			r.cfg.Wait, r.cfg.Job = 10*time.Minute, 10*time.Minute
			r.addMail(time.Hour, 100*time.Millisecond)
			scaleBy[by](r)
			for _, q := range []*sqsemu.Queue{r.queue, r.mail} {
				q.Send("1s")
				r.await(within, r.awake)
				r.await(2*time.Minute, func() bool { return q.Depth().Deleted == 1 })
				r.await(20*time.Minute, r.atZero)
			}
		})
	}
}

// Ten-minute jobs fill every slot, while a few short ones come that may wait two minutes.
func TestEachOfTwoUnlikeQueuesMeetsItsWait(t *testing.T) {
	testenv.Slow(t)
	onBothFleets(t, setup{}, func(t *testing.T, r *rig) {
		r.cfg.Wait, r.cfg.Job = 15*time.Minute, 10*time.Minute
		r.addMail(2*time.Minute, 4*time.Second)
		r.runScaler()
		random := rand.New(rand.NewPCG(1, 2))
		for range 6 {
			r.send(1, 8*time.Minute+time.Duration(random.IntN(240))*time.Second)
		}
		for range 8 {
			time.Sleep(2*time.Minute + time.Duration(random.IntN(60))*time.Second)
			for range 1 + random.IntN(10) {
				r.mail.Send(fmt.Sprintf("%ds", 1+random.IntN(7)))
			}
		}
		r.await(time.Hour, func() bool { return r.drained() && r.mail.Depth().Unsettled() == 0 && r.atZero() })

		for q, limit := range map[*sqsemu.Queue]time.Duration{r.queue: r.cfg.Wait, r.mail: 2 * time.Minute} {
			var waits []time.Duration
			for _, f := range q.Fates() {
				require.Equal(t, sqsemu.Deleted, f.State)
				waits = append(waits, f.Receives[len(f.Receives)-1].At.Sub(f.SentAt))
			}
			t.Logf("%s: the longest of %d waits was %v, of %v allowed", q.Name, len(waits), slices.Max(waits), limit)
			assert.LessOrEqual(t, slices.Max(waits), limit, q.Name)
		}
	})
}

func TestTheScalerChangesNothingWhileOneQueueCannotBeRead(t *testing.T) {
	setup{idle: true}.run(t, func(t *testing.T, r *rig) {
		r.SetDesired(3)
		r.cfg.Queues = []scaling.QueueConfig{{Queue: "missing"}}
		_, err := r.scaler().Step(t.Context())
		assert.ErrorContains(t, err, `queue "missing" does not exist`)
		assert.Equal(t, 3, r.Desired())
	})
}

func TestAPolicyForFourQueuesFitsAnAlarm(t *testing.T) {
	cfg := validConfig()
	cfg.Queue, cfg.Concurrency = "jobs.fifo", 1000
	cfg.Queues = []scaling.QueueConfig{{Queue: "a.fifo"}, {Queue: "b.fifo", Groups: 3}, {Queue: "c", Wait: 14 * 24 * time.Hour, Job: time.Millisecond}}
	policy, err := scaling.NewPolicy(cfg)
	require.NoError(t, err)
	queries := queriesOf(t, policy)
	expressions := slices.DeleteFunc(slices.Clone(queries), func(q metricmath.Query) bool { return q.Expression == "" })
	assert.Equal(t, [2]int{9, 10}, [2]int{len(queries) - len(expressions), len(expressions)})

	program, err := metricmath.Compile(queries)
	require.NoError(t, err)
	for queue := 1; queue <= 4; queue++ {
		metrics := map[string]metricmath.Series{}
		for _, q := range queries[:9] {
			metrics[q.ID] = metricmath.Missing(1)
		}
		metrics[fmt.Sprint("visible", queue)] = metricmath.Series{1}
		assert.Greater(t, program.Eval(metrics)[0], policy.Target, "one message on queue %d wakes the fleet", queue)
	}

	cfg.Queues = append(cfg.Queues, scaling.QueueConfig{Queue: "d"})
	_, err = scaling.NewPolicy(cfg)
	assert.ErrorContains(t, err, "use the direct scaler")
}
