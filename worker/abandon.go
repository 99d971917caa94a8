package worker

import (
	"context"
	"errors"
	"slices"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/stop"
)

// watch abandons the handler if it is still running a while after its context has ended.
func (j *job) watch(c *call) (stopWatching func() bool) {
	return context.AfterFunc(c.timed, func() {
		if backoff.Sleep(j.stop.Settling, stop.HandlerGrace) {
			j.abandon(c)
		}
	})
}

// abandon takes over the job of a handler that ignores its cancellation, until that returns or the run has no other work.
// Its messages stay hidden and its slot stays taken, so that the job does not run beside itself.
func (j *job) abandon(c *call) {
	c.mu.Lock()
	if c.sealed {
		c.mu.Unlock()
		return
	}
	c.abandoned = make(chan bool)
	c.mu.Unlock()

	j.stop.NoteEnd(c.ctx)
	j.announced = false
	j.slot.SetAbandoned(true)
	j.unprotect() // it may never return, and must not pin the machine
	for _, m := range c.messages {
		j.about(m).event(EventAbandoned, 0, ErrAbandoned)
	}
	j.reclaimRest()
	j.handBack(because(fate.Stranded, ErrAbandoned))
	j.watchRest()
	j.letRunEnd()
	select {
	case c.abandoned <- true:
	case <-j.onlyAbandoned:
		j.giveUp(c)
	}
}

// giveUp ends the job without its handler.
func (j *job) giveUp(c *call) {
	j.reclaimRest()
	j.handBack(because(fate.Interrupted, ErrAbandoned))
	c.seal()
	v := because(fate.Hung, ErrAbandoned)
	if errors.Is(context.Cause(c.ctx), ErrShutdown) {
		v.Reason, v.Delay, v.Progressed = fate.Abandoned, j.cfg.MinLease, c.saveCheckpoint()
	}
	j.messages = slices.Clone(c.messages)
	j.handBack(v)
	j.gaveUp = true
	j.endPart()
	close(c.abandoned)
}

// rejoin is called when an abandoned handler returns after all, which may be in a later run. It reports whether its job has waited.
func (j *job) rejoin(c *call) bool {
	waited := <-c.abandoned
	j.slot.SetAbandoned(false)
	if !waited {
		j.slot.Free()
		j.slot.Settled()
	}
	return waited
}
