package faulttest_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/testground/emulator"
	"github.com/holdfast/holdfast/internal/testground/emulator/sqsemu"
)

// storm sends the messages and causes the plan's upsets, each at any moment.
func (tr *trial) storm() {
	var events sync.WaitGroup
	at := func(n int, f func()) {
		for range n {
			events.Go(func() {
				time.Sleep(tr.dice.upTo(stormLength))
				f()
			})
		}
	}
	at(tr.Bursts, func() {
		tr.send((tr.Messages + tr.Bursts - 1) / tr.Bursts)
		if tr.Upsets > 0 && tr.dice.chance(1/float64(tr.Bursts)) { // short jobs are over too soon to be hit by chance
			time.Sleep(tr.dice.upTo(500 * time.Millisecond))
			tr.upset()
		}
	})
	at(tr.Upsets, tr.upset)
	at(tr.Turnovers, tr.turnOver)
	at(tr.Outages, tr.outage)
	at(tr.Duplicates, tr.duplicate)
	time.Sleep(stormLength)
	events.Wait()
}

func (tr *trial) send(n int) {
	for range n {
		group := strconv.Itoa(int(tr.dice.float() * float64(tr.Groups)))
		tr.queue.SendMessage(sqsemu.Message{Body: "job", GroupID: group})
	}
}

// upset crashes, stops, drains or reclaims a worker, or turns the fleet over.
func (tr *trial) upset() {
	living := tr.living()
	if len(living) == 0 || tr.dice.chance(0.2) {
		tr.turnOver()
		return
	}
	m := pick(tr.dice, living...)
	tr.referee.disturb(m.process.ID)
	pick(tr.dice,
		m.process.Kill,
		func() { m.process.Stop(30 * time.Second) },
		func() {
			tr.cloud.Go(func(ctx context.Context) {
				ctx, cancel := context.WithTimeout(ctx, tr.dice.upTo(2*time.Minute))
				defer cancel()
				_ = m.Drain(ctx) // whose error only says that jobs were cut short
			})
		},
		func() { tr.platform.reclaim(m.process.ID) },
	)()
}

// turnOver scales the fleet or replaces machines, which every job should survive.
func (tr *trial) turnOver() {
	if living := tr.living(); len(living) > 0 && tr.dice.chance(0.7) {
		busiest := slices.MaxFunc(living, func(a, b *member) int { return int(a.running.Load() - b.running.Load()) })
		tr.platform.replace(busiest.process.ID)
	} else {
		tr.platform.resize(pick(tr.dice, 1, tr.Workers))
	}
}

func (tr *trial) outage() {
	fault := pick(tr.dice, emulator.Fault{Err: errUnavailable}, emulator.Fault{Delay: emulator.Forever}, emulator.Fault{LoseReply: true})
	defer tr.cloud.Inject(func(c emulator.Call) emulator.Fault {
		if tr.spares(c) {
			return emulator.Fault{}
		}
		return fault
	})()
	time.Sleep(tr.dice.upTo(2 * time.Minute))
}

// aftershock fails the calls that clear protection after the last job, since no later job would make up for them.
func (tr *trial) aftershock() {
	if tr.Platform != "bare" && !tr.steady() {
		defer tr.cloud.Fail(emulator.Fault{Err: errUnavailable}, "ecs:UpdateTaskProtection", "autoscaling:SetInstanceProtection")()
		time.Sleep(35 * time.Second) // just over Linger
	}
}

func (tr *trial) duplicate() {
	for _, fate := range tr.queue.Fates() {
		if fate.State == sqsemu.InFlight && tr.dice.chance(0.3) {
			tr.queue.Duplicate(fate.ID)
		}
	}
}

var (
	errUnavailable = emulator.Errorf(503, "ServiceUnavailable", "injected")
	errThrottled   = emulator.Errorf(400, "ThrottlingException", "injected")
)

func (tr *trial) callFault(c emulator.Call) emulator.Fault {
	f := emulator.Fault{Delay: tr.dice.upTo(tr.Latency), ReplyDelay: tr.dice.upTo(tr.Latency)}
	switch d := tr.dice; {
	case !tr.storming.Load(), tr.spares(c):
	case d.chance(tr.Errors):
		f.Err = pick[error](d, errUnavailable, emulator.ErrConnectionLost)
	case d.chance(tr.Throttles):
		f.Err = errThrottled
	case d.chance(tr.Stalls):
		f.Delay = pick(d, emulator.Forever, d.upTo(15*time.Second))
	case d.chance(tr.Late):
		f.ReplyDelay = pick(d, emulator.Forever, d.upTo(2*time.Second), d.upTo(30*time.Second))
	case d.chance(tr.Lost):
		f.LoseReply = true
	}
	return f
}

func (tr *trial) entryFault(_, id string) *emulator.Error {
	if !tr.storming.Load() || !tr.dice.chance(tr.BadEntries) {
		return nil
	}
	status := pick(tr.dice, 500, 500, 500, 400)
	if status == 400 {
		tr.referee.disowned(id)
	}
	return emulator.Errorf(status, "Injected", "injected")
}
