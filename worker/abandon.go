package worker

import (
	"slices"

	"github.com/holdfast/holdfast/worker/internal/fate"
)

// outlive waits for a handler that ignores its cancellation, and reports whether it returned while the run had other work.
// Its messages stay hidden and its slot stays taken, so that the job does not run beside itself.
func (j *job) outlive(c *call) bool {
	j.stop.NoteEnd(c.ctx)
	c.abandoned, j.announced = true, false
	j.slot.SetAbandoned(true)
	j.unprotect() // it may never return, and must not pin the machine
	for _, m := range c.messages {
		j.about(m).event(EventAbandoned, 0, ErrAbandoned)
	}
	j.handBack(because(fate.Unstarted, ErrAbandoned)) // the rest of its batch
	j.letRunEnd()
	select {
	case <-c.returned:
		j.slot.SetAbandoned(false)
		return true
	case <-j.onlyAbandoned:
		j.giveUp(c)
		return false
	}
}

// giveUp ends the job without its handler. The slot stays taken, also in a later run, until that returns.
func (j *job) giveUp(c *call) {
	j.handBack(because(fate.Interrupted, ErrAbandoned))
	c.seal()
	v := because(fate.Abandoned, ErrAbandoned)
	v.Delay, v.Progressed = j.cfg.MinLease, c.saveCheckpoint()
	j.messages = slices.Clone(c.messages)
	j.handBack(v)

	slot := j.slot
	j.slot = nil
	go func() {
		<-c.returned
		slot.SetAbandoned(false)
		slot.Free()
		slot.Settled()
	}()
}
