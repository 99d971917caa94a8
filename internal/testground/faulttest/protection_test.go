package faulttest_test

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/worker"
)

// This file checks protection, hooks and stops.

func (r *referee) disturb(machine string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.disturbed[machine] = true
}

// checkSafety judges a receive once its events are in.
func (r *referee) checkSafety(this *receive) {
	// A batch is one job, so one event covers it.
	if this.run == nil || slices.ContainsFunc(this.run.batch, func(r *receive) bool { return r.said(worker.EventUnprotected) }) {
		return
	}
	for _, run := range this.runs {
		r.check(!run.exposed, "no handler runs unprotected and unreported", this)
		r.check(!run.cut || r.disturbed[this.Caller] || !r.trial.steady(), "while the platform answers, scaling and deployments cut no job short", this)
	}
}

func (r *referee) checkHooks() {
	for _, action := range r.trial.platform.hooks() {
		r.expect(!action.TimedOut || !r.trial.steady(), "while the platform answers, no hook times out", action)
	}
}

// called sees each call, and injects no fault.
func (r *referee) called(c emulator.Call) emulator.Fault {
	if c.Action == "autoscaling:CompleteLifecycleAction" {
		for _, m := range r.trial.living() {
			r.expect(m.ID != c.Caller || !m.inRun(), "no hook completes before its drain ends", c.Caller)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.seen["hooks answered"]++
	}
	return emulator.Fault{}
}

// timeStop checks, from the end of ctx until it is cancelled, that the workers stop in their documented time.
func (r *referee) timeStop(ctx context.Context, m *machine) (cancel func()) {
	returned := make(chan struct{})
	forget := context.AfterFunc(ctx, func() {
		select {
		case <-returned:
		case <-time.After(cmp.Or(r.trial.Grace, 20*time.Second) + 9*time.Second + time.Millisecond):
			r.expect(!m.inRun(), "Run returns within ShutdownGrace and 9 s", m.ID)
		}
	})
	return func() { forget(); close(returned) }
}
