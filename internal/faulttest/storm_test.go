package faulttest_test

import (
	"context"
	"strconv"
	"sync"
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

// upset crashes, stops or drains a worker, or has the platform do its worst.
func (tr *trial) upset() {
	living := tr.living()
	if len(living) == 0 {
		return
	}
	m := pick(tr.dice, living...)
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
		func() { tr.platform.resize(pick(tr.dice, 1, tr.Workers)) },
		func() { tr.platform.upset(m.process.ID) },
	)()
}

func (tr *trial) outage() {
	fault := pick(tr.dice, emulator.Fault{Err: errUnavailable}, emulator.Fault{Delay: emulator.Forever}, emulator.Fault{LoseReply: true})
	defer tr.cloud.Fail(fault)()
	time.Sleep(tr.dice.upTo(2 * time.Minute))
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

func (tr *trial) callFault(emulator.Call) emulator.Fault {
	f := emulator.Fault{Delay: tr.dice.upTo(tr.Latency), ReplyDelay: tr.dice.upTo(tr.Latency)}
	switch d := tr.dice; {
	case !tr.storming.Load():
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

func (tr *trial) entryFault(_, _ string) *emulator.Error {
	if !tr.storming.Load() || !tr.dice.chance(tr.BadEntries) {
		return nil
	}
	return emulator.Errorf(pick(tr.dice, 500, 500, 500, 400), "Injected", "injected")
}
