package faulttest_test

import (
	"cmp"
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/testground/emulator"
)

func (r *referee) disturb(machine string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.disturbed[machine] = true
}

func (r *referee) checkProtection(this *run) {
	exposed := r.trial.platform.exposed(this.member.process.ID)
	r.mu.Lock()
	defer r.mu.Unlock()
	if exposed && this.live() {
		r.exposed[this.delivery] = true
	}
}

// checkSafety judges a run that is over. It needs r.mu held.
func (r *referee) checkSafety(run *run) {
	if machine := run.member.process.ID; !r.excused[run.delivery] {
		r.check(!r.exposed[run.delivery], "no handler runs unprotected and unreported", run.id, "on", machine)
		r.check(!run.cut || r.disturbed[machine] || !r.trial.steady(),
			"while the platform answers, scaling and deployments cut no job short", run.id, "on", machine)
	}
}

func (r *referee) checkHooks() {
	for _, action := range r.trial.platform.hooks() {
		r.check(!action.TimedOut || !r.trial.steady(), "while the platform answers, no hook times out", action)
	}
}

// called sees each call, and injects no fault.
func (r *referee) called(c emulator.Call) emulator.Fault {
	if c.Action == "autoscaling:CompleteLifecycleAction" {
		for _, m := range r.trial.living() {
			r.check(m.process.ID != c.Caller || !m.inRun.Load(), "no hook completes before its drain ends", c.Caller)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.seen["hooks answered"]++
	}
	return emulator.Fault{}
}

// timeStop checks, from the end of ctx until it is cancelled, that the worker stops in its documented time.
func (r *referee) timeStop(ctx context.Context, m *member) (cancel func()) {
	returned := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-returned:
		case <-time.After(cmp.Or(r.trial.Grace, 20*time.Second) + 9*time.Second):
			r.check(!m.inRun.Load(), "Run returns within ShutdownGrace and 9 s", m.process.ID)
		}
	})
	return func() { stop(); close(returned) }
}
