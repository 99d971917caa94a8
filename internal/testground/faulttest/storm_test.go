package faulttest_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

// storm sends the messages and causes the plan's upsets, each at any moment.
func (tr *trial) storm() {
	var events sync.WaitGroup
	at := func(n int, f func()) {
		for range n {
			events.Go(func() {
				time.Sleep(tr.dice.upTo(tr.Storm))
				f()
			})
		}
	}
	for _, q := range tr.queues {
		at(tr.Bursts, func() {
			// Short jobs are over too soon to be hit by chance, so some faults come with a burst.
			if tr.dice.chance(float64(tr.Breakdowns) / float64(tr.Bursts)) {
				events.Go(tr.breakDown)
				time.Sleep(time.Millisecond)
			}
			for range (q.Messages + tr.Bursts - 1) / tr.Bursts {
				tr.send(q, tr.newJob(q))
			}
			if tr.Upsets > 0 && tr.dice.chance(1/float64(tr.Bursts)) {
				time.Sleep(tr.dice.upTo(500 * time.Millisecond))
				tr.upset()
			}
		})
	}
	at(tr.Poison, func() { tr.sendHopeless(true) })
	at(tr.Bad, func() { tr.sendHopeless(false) })
	at(tr.StoreOutages, func() { lasting(&tr.storeOutage, new(tr.anyFault()), tr.spell()) })
	at(tr.Pauses, tr.pause)
	at(tr.LimitChanges, tr.changeLimit)
	at(tr.Breakdowns/2, tr.breakDown)
	at(tr.Upsets, tr.upset)
	at(tr.Turnovers, tr.turnOver)
	at(tr.Outages, tr.cutOff)
	at(tr.Duplicates, tr.duplicate)
	at(tr.LogBlocks, tr.blockLogs)
	time.Sleep(tr.Storm)
	events.Wait()
}

// lasting keeps value in place for a while, unless another is there.
func lasting[T any](place *atomic.Pointer[T], value *T, while time.Duration) {
	if place.CompareAndSwap(nil, value) {
		time.Sleep(while)
		place.Store(nil)
	}
}

// spell is how long something lasts: long enough, in a long storm, for every timeout to pass.
func (tr *trial) spell() time.Duration { return tr.dice.upTo(tr.Storm * 2 / 3) }

// breakdown is a period in which a share of the jobs fail, as when a database or some of its shards are down.
type breakdown struct {
	share  float64
	atOnce bool // and not after their work
	err    error
}

// breakDown causes one, or several in turn.
func (tr *trial) breakDown() {
	b := &breakdown{share: pick(tr.dice, 1, tr.dice.float()), atOnce: tr.dice.chance(0.7), err: tr.failure()}
	flaps := pick(tr.dice, 1, 1, 4)
	for range flaps {
		lasting(&tr.breakdown, b, pick(tr.dice, tr.dice.upTo(30*time.Second), tr.spell()/time.Duration(flaps)))
		time.Sleep(tr.dice.upTo(10 * time.Second))
	}
}

// anyFault is a call that fails, hangs or loses its reply.
func (tr *trial) anyFault() emulator.Fault {
	return pick(tr.dice, emulator.Fault{Err: errUnavailable}, emulator.Fault{Delay: emulator.Forever}, emulator.Fault{LoseReply: true})
}

// cutOff causes an outage of AWS or of the network, or of one kind of call.
func (tr *trial) cutOff() {
	o := &outage{fault: tr.anyFault()}
	if tr.dice.chance(0.4) {
		o.action = pick(tr.dice, actionDelete, actionDelete, actionSend, actionChange, actionAttributes)
		o.fault = pick(tr.dice, o.fault, o.fault, emulator.Fault{Err: errDenied})
	}
	lasting(&tr.outage, o, pick(tr.dice, tr.spell()/2, tr.spell()))
}

func (tr *trial) blockLogs() {
	over := make(chan struct{})
	defer close(over)
	lasting(&tr.logBlock, &over, tr.spell())
}

// sendHopeless sends a job that always fails, or kills the process, to a queue that will dead-letter it.
func (tr *trial) sendHopeless(poison bool) {
	if q := pick(tr.dice, tr.queues...); q.MaxReceives > 0 {
		j := tr.newJob(q)
		j.bad, j.poison = true, poison
		tr.send(q, j)
	}
}

func (tr *trial) crash(m *machine) {
	tr.referee.disturb(m.ID)
	m.Kill()
}

func (tr *trial) pause() {
	if living := tr.living(); len(living) > 0 {
		c := pick(tr.dice, pick(tr.dice, living...).consumers...)
		tr.referee.setPaused(c, true)
		time.Sleep(tr.spell())
		tr.referee.setPaused(c, false)
	}
}

func (tr *trial) changeLimit() {
	if living := tr.living(); len(living) > 0 {
		m := pick(tr.dice, living...)
		tr.referee.setLimit(m, pick(tr.dice, -1, 0, 1, tr.Slots/2, 2*tr.Slots))
		time.Sleep(tr.spell())
		tr.referee.setLimit(m, tr.Slots)
	}
}

// upset crashes, stops, drains or reclaims a machine, or turns the fleet over.
func (tr *trial) upset() {
	living := tr.living()
	if len(living) == 0 || tr.dice.chance(0.2) {
		tr.turnOver()
		return
	}
	m := pick(tr.dice, living...)
	tr.referee.disturb(m.ID)
	pick(tr.dice,
		m.Kill,
		func() { m.Stop(30 * time.Second) },
		func() { tr.drain(m, tr.dice.upTo(2*time.Minute)) },
		func() { tr.platform.reclaim(m.ID) },
	)()
}

func (tr *trial) drain(m *machine, within time.Duration) {
	for _, c := range m.consumers {
		tr.cloud.Go(func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, within)
			defer cancel()
			_ = c.Drain(ctx) // whose error only says that jobs were cut short
		})
	}
}

// turnOver scales the fleet or replaces machines, which every job should survive.
func (tr *trial) turnOver() {
	if living := tr.living(); len(living) > 0 && tr.dice.chance(0.7) {
		busiest := slices.MaxFunc(living, func(a, b *machine) int { return int(a.running.Load() - b.running.Load()) })
		tr.platform.replace(busiest.ID)
	} else {
		tr.platform.resize(pick(tr.dice, 1, tr.Machines))
	}
}

// aftershock fails the calls that clear protection after the last job, since no later job would make up for them.
func (tr *trial) aftershock() {
	if tr.Platform != "bare" && !tr.steady() {
		defer tr.cloud.Fail(emulator.Fault{Err: errUnavailable}, "ecs:UpdateTaskProtection", "autoscaling:SetInstanceProtection")()
		time.Sleep(35 * time.Second) // just over Linger
	}
}

func (tr *trial) duplicate() {
	q := pick(tr.dice, tr.queues...)
	for _, fate := range q.Fates() {
		if fate.State == sqsemu.InFlight && tr.dice.chance(0.3) {
			q.Duplicate(fate.ID)
		}
	}
}
