package worker_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

func TestSharedSlotsKeepTheLimitAndNoMessageWaitsBehindALongJob(t *testing.T) {
	eachPool(t, []int{3, 1, 8}, func(p *pool) {
		queues := []*pooledQueue{p.add("a", worker.Config{Priority: 1}), p.add("b", worker.Config{}), p.add("c", worker.Config{})}
		for range 10 {
			for _, q := range queues {
				for range int(p.draw() * 4 * float64(p.slots)) {
					q.Send([]string{"1ms", "1ms", "20ms", "20ms", "1s", "20s"}[int(p.draw()*6)])
				}
			}
			p.pass(20 * time.Second)
		}
		p.pass(4 * time.Minute)

		var longest time.Duration
		for _, q := range queues {
			assert.Zero(p, q.Depth().Unsettled())
			for _, j := range p.jobsOf(q) {
				longest = max(longest, p.began.Add(j.start).Sub(q.Fate(j.id).Receives[0].At))
			}
		}
		p.Logf("the longest wait in the process: %v", longest)
		assert.Less(p, longest, 150*time.Millisecond, "a reply's way back, and the first grant of protection")
		assert.Equal(p, p.slots, p.takePeak())
	})
}

func TestIdleQueuesCostLittleAndStartAMessageSoon(t *testing.T) {
	eachPool(t, []int{8, 1, 2, 3, 64}, func(p *pool) {
		mostRequests, longestWait := 30, 500*time.Millisecond
		if p.slots < 3 {
			mostRequests, longestWait = 200, 6*time.Second
		}
		p.ranked()
		p.pass(time.Minute)
		before := p.sqsRequests()
		p.pass(3 * time.Minute)
		requests := (p.sqsRequests() - before) / 3

		var longest time.Duration
		for i := range 30 {
			longest = max(longest, p.timeToStart(p.queues[i%3], "10ms"))
			p.pass(time.Duration(p.draw() * p.draw() * float64(30*time.Second)))
		}
		p.Logf("%d requests a minute, and a start within %v", requests, longest)
		assert.LessOrEqual(p, requests, mostRequests)
		assert.LessOrEqual(p, longest, longestWait)
	})
}

func TestBacklogKeepsTheSlotsBesideEmptyHigherQueues(t *testing.T) {
	for job, least := range map[time.Duration]float64{100 * time.Millisecond: 0.55, time.Second: 0.7, 10 * time.Second: 0.7} {
		t.Run(job.String(), func(t *testing.T) {
			if job > 100*time.Millisecond {
				testenv.Slow(t)
			}
			eachPool(t, []int{1, 2, 3, 4, 8, 16}, func(p *pool) {
				span := max(30*time.Second, 60*job)
				_, _, low := p.ranked()
				p.pass(5 * time.Second)
				p.backlog(low, job, span+25*time.Second)
				p.pass(25*time.Second + span) // by when the long polls of the idle time have ended
				p.Logf("%.0f%% of the slots' time", 100*p.shareUsed(low, span))
				assert.GreaterOrEqual(p, p.shareUsed(low, span), least)
			})
		})
	}
}

func TestHigherBacklogGetsEveryFreedSlotOnceNoticed(t *testing.T) {
	for _, job := range []time.Duration{200 * time.Millisecond, 5 * time.Second} {
		t.Run(job.String(), func(t *testing.T) {
			eachPool(t, []int{2, 1, 8}, func(p *pool) {
				high, _, low := p.ranked()
				p.backlog(low, job, time.Minute)
				p.pass(23 * time.Second)
				sent := p.now()
				p.backlog(high, job, 40*time.Second)
				p.pass(40 * time.Second)

				require.NotEmpty(p, p.jobsOf(high))
				noticed, lowJobs := p.jobsOf(high)[0].start, p.jobsOf(low)
				if noticed-sent < 30*time.Millisecond { // one message that a waiting poll brings shows no backlog
					noticed = p.jobsOf(high)[1].start
				}
				p.Logf("noticed after %v", noticed-sent)
				assert.Less(p, lowJobs[len(lowJobs)-1].start, noticed+30*time.Millisecond, "only a poll that was open may start a lower job")
				assert.Less(p, noticed-sent, 10*time.Second+4*job)
			})
		})
	}
}

func TestHigherBacklogOfQuickJobsGetsSlotsThatAreFreedTogether(t *testing.T) {
	for _, name := range []string{"high", "high.fifo"} {
		t.Run(name, func(t *testing.T) {
			eachPool(t, []int{4, 1, 8, 32}, func(p *pool) {
				p.shared.SetLimit(1)
				high, low := p.add(name, worker.Config{Priority: 1}), p.add("low", worker.Config{})
				p.backlog(low, time.Minute, time.Minute)
				for i := range 100 * p.slots {
					high.SendMessage(sqsemu.Message{Body: "1ms", GroupID: fmt.Sprint(i)})
				}
				p.pass(200 * time.Millisecond)
				p.shared.SetLimit(p.slots)
				for high.Depth().Visible > 0 {
					require.Empty(p, p.jobsOf(low), "at %v", p.now())
					p.pass(50 * time.Millisecond)
				}
			})
		})
	}
}

func TestPriorityDecidesAfterALongWaitForTheProtector(t *testing.T) {
	poolScenario(t, poolSetup{slots: 1, protected: true}, func(p *pool) {
		high, _, low := p.ranked()
		high.protector.lags.Store(true)
		for _, q := range p.queues {
			q.protector.closed.Store(true)
			q.Send("10m")
		}
		p.pass(time.Minute + 500*time.Millisecond)
		for _, q := range p.queues {
			q.protector.closed.Store(false)
		}
		p.pass(5 * time.Second)
		assert.Len(p, p.jobsOf(high), 1)
		assert.Empty(p, p.jobsOf(low))
	})
}

func TestHigherQueueThatCannotUseTheSlotsLeavesThem(t *testing.T) {
	type arrivals struct {
		queue string
		every time.Duration
	}
	for _, a := range []arrivals{{"high", 10 * time.Millisecond}, {"high", 30 * time.Millisecond}, {"high", 300 * time.Millisecond}, {"high.fifo", 10 * time.Millisecond}, {"high.fifo", 30 * time.Millisecond}} {
		t.Run(fmt.Sprint(a.queue, " every ", a.every), func(t *testing.T) {
			testenv.Slow(t)
			eachPool(t, []int{16}, func(p *pool) {
				high, low := p.add(a.queue, worker.Config{Priority: 1}), p.add("low", worker.Config{})
				p.backlog(low, time.Second, 20*time.Second)
				for range 20 * time.Second / a.every {
					high.SendMessage(sqsemu.Message{Body: "5ms", GroupID: "one"})
					time.Sleep(a.every)
				}
				p.Logf("the lower queue kept %.0f%%", 100*p.shareUsed(low, 15*time.Second))
				assert.Greater(p, p.shareUsed(low, 15*time.Second), 0.55)
			})
		})
	}
}

func TestEqualsShareSlotsAndNotTurns(t *testing.T) {
	eachPool(t, []int{8}, func(p *pool) {
		short, long := p.add("short", worker.Config{}), p.add("long", worker.Config{})
		p.add("empty", worker.Config{})
		p.backlog(short, 10*time.Second, 15*time.Minute)
		p.backlog(long, 10*time.Minute, time.Hour)
		p.pass(20 * time.Minute)
		ofShort, ofLong := p.slotsUsed(short, 20*time.Minute), p.slotsUsed(long, 20*time.Minute)
		p.Logf("10 s jobs kept %.1f slots, and 10-minute jobs %.1f", ofShort, ofLong)
		assert.GreaterOrEqual(p, min(ofShort, ofLong), 3.0)
	})
}

func TestConcurrencyCapsOneQueueAndLeavesTheRest(t *testing.T) {
	eachPool(t, []int{8}, func(p *pool) {
		heavy, light := p.add("heavy", worker.Config{Priority: 1, Concurrency: 2}), p.add("light", worker.Config{})
		p.backlog(heavy, 5*time.Second, time.Minute)
		p.backlog(light, 5*time.Second, time.Minute)
		p.pass(time.Minute)
		assert.InDelta(p, 1.9, p.slotsUsed(heavy, time.Minute), 0.1)
		assert.InDelta(p, 5.8, p.slotsUsed(light, time.Minute), 0.3)
	})
}

func TestQueueThatCannotWorkLeavesItsSlots(t *testing.T) {
	for name, disable := range map[string]func(*pooledQueue){
		"stopped":   func(q *pooledQueue) { q.worker.cancel() },
		"paused":    func(q *pooledQueue) { q.worker.Pause() },
		"not ready": func(q *pooledQueue) { q.protector.closed.Store(true) },
		"polls fail": func(q *pooledQueue) {
			q.pollFault.Store(&emulator.Fault{Delay: 10 * time.Millisecond, Err: outage.Err})
		},
		"polls linger": func(q *pooledQueue) { q.pollFault.Store(&emulator.Fault{Delay: 3 * time.Second, Err: outage.Err}) },
		"polls hang":   func(q *pooledQueue) { q.pollFault.Store(&emulator.Fault{Delay: emulator.Forever}) },
	} {
		t.Run(name, func(t *testing.T) {
			if name != "polls hang" && name != "not ready" {
				testenv.Slow(t)
			}
			eachPool(t, []int{2, 1, 8}, func(p *pool) {
				if name == "not ready" && !p.protected {
					p.Skip("only a protector makes a worker not ready")
				}
				const job, span = 5 * time.Second, 5 * time.Minute
				high, middle, low := p.ranked()
				p.backlog(high, job, time.Minute)
				p.backlog(middle, job, span+time.Minute)
				p.backlog(low, job, time.Minute)
				p.pass(20 * time.Second)
				disable(high)
				p.pass(30*time.Second + span)
				share := p.shareUsed(middle, span) + p.shareUsed(low, span)
				p.Logf("the others kept %.0f%%", 100*share)
				assert.GreaterOrEqual(p, share, 0.8)
			})
		})
	}
}

func TestSetLimitInterruptsNoJobAndFillsNewSlots(t *testing.T) {
	for _, queues := range []int{1, 3} {
		t.Run(fmt.Sprint(queues, " queues"), func(t *testing.T) {
			eachPool(t, []int{4}, func(p *pool) {
				var busy *pooledQueue
				for i := range queues {
					busy = p.add(fmt.Sprint("queue", i), worker.Config{})
					p.backlog(busy, 10*time.Second, 10*time.Minute)
				}
				previous := 0
				for _, limit := range []int{4, 16, 2, 0, 8, -1, 1} {
					p.shared.SetLimit(limit)
					limit = max(limit, 0)
					if limit < previous {
						p.pass(45 * time.Second) // longer than any job
					}
					p.takePeak()
					polls, changed, peak := busy.polls.Load(), p.now(), 0
					for ; peak < limit && p.now() < changed+25*time.Second; peak = p.takePeak() {
						p.pass(100 * time.Millisecond)
					}
					if limit > previous {
						p.Logf("from %d to %d slots in %v", previous, limit, p.now()-changed)
					}
					p.pass(20 * time.Second)
					assert.Equal(p, limit, max(peak, p.takePeak()))
					assert.NoError(p, busy.worker.Health())
					if previous = limit; limit == 0 {
						assert.Equal(p, polls, busy.polls.Load())
					}
				}
				assert.Empty(p, busy.worker.seen(worker.EventInterrupted))
			})
		})
	}
}

func TestOpenPollIsRunAfterTheLimitFalls(t *testing.T) {
	eachPool(t, []int{8}, func(p *pool) {
		p.ranked()
		p.pass(5 * time.Second)
		p.shared.SetLimit(0)
		for _, q := range p.queues {
			q.Send("1s")
			q.Send("1s")
		}
		p.pass(time.Minute)
		for _, q := range p.queues {
			assert.Equal(p, sqsemu.Depth{Visible: 1, Deleted: 1}, q.Depth())
		}
	})
}

func TestOpenPollStartsNoMoreJobsThanTheLimitItBeganUnder(t *testing.T) {
	eachPool(t, []int{8}, func(p *pool) {
		p.backlog(p.add("jobs", worker.Config{}), 5*time.Millisecond, 2*time.Second)
		p.shared.SetLimit(1)
		p.pass(time.Second) // by now it prefetches
		p.takePeak()

		for range 10 {
			p.shared.SetLimit(0)
			p.pass(20 * time.Millisecond)
			p.shared.SetLimit(1)
			p.pass(53 * time.Millisecond)
		}

		assert.Equal(p, 1, p.takePeak())
	})
}

func TestPausedWorkerMakesNoPollAndHoldsNothing(t *testing.T) {
	eachPool(t, []int{8, 1, 2}, func(p *pool) {
		_, _, q := p.ranked()
		p.timeToStart(q, "5s")
		q.worker.Pause()
		p.pass(30 * time.Second)
		assert.Equal(p, 1, q.Depth().Deleted, "the running job goes on")

		polls := q.polls.Load()
		q.Send("1s")
		p.pass(time.Minute)
		assert.Equal(p, polls, q.polls.Load())
		assert.NoError(p, q.worker.Health())
		assert.Equal(p, worker.Status{Paused: true, Reason: "the worker is paused"}, q.worker.Status())
		assert.Zero(p, q.protector.holds.Load()+q.protector.inReady.Load())

		took, err := q.worker.stop()
		require.NoError(p, err)
		assert.Zero(p, took)
		q.worker.run(p.world)
		p.pass(time.Minute)
		assert.Equal(p, polls, q.polls.Load(), "a pause outlasts Run")

		q.worker.Resume()
		wait := p.timeToStart(q, "1s")
		p.Logf("resumed in %v", wait)
		assert.LessOrEqual(p, wait, 2*time.Second)
	})
}

func TestPauseEndsAWaitForTheProtector(t *testing.T) {
	poolScenario(t, poolSetup{slots: 1, protected: true}, func(p *pool) {
		q := p.add("only", worker.Config{})
		q.protector.closed.Store(true)
		p.pass(time.Minute)
		require.EqualValues(p, 1, q.protector.inReady.Load())
		q.worker.Pause()
		p.pass(0)
		assert.Zero(p, q.protector.inReady.Load())
	})
}

func TestFIFODeletesShareCallsOnlyUnderLoad(t *testing.T) {
	scenarioOn(t, "jobs.fifo", sqsemu.QueueConfig{}, func(w *world) {
		w.bypassSDK()
		w.latency(10 * time.Millisecond)
		w.start(worker.Config{Concurrency: 32}, nil)
		w.queue.SendMessage(sqsemu.Message{Body: "1h", GroupID: "slow"})
		id := w.queue.SendMessage(sqsemu.Message{Body: "1s", GroupID: "lone"})
		w.pass(2 * time.Second)
		fate := w.queue.Fate(id)
		assert.Equal(w, time.Second+10*time.Millisecond, fate.SettledAt.Sub(fate.Receives[0].At), "a lone delete waits for nothing")

		const messages = 600
		before := w.sqsRequests()
		for i := range messages {
			w.queue.SendMessage(sqsemu.Message{Body: fmt.Sprint(1+i*7%20, "ms"), GroupID: fmt.Sprint(i % 100)})
		}
		for w.queue.Depth().Deleted <= messages {
			w.pass(10 * time.Millisecond)
		}
		cost := float64(w.sqsRequests()-before) / messages
		w.Logf("%.2f requests a message", cost)
		assert.LessOrEqual(w, cost, 1.3)
	})
}
