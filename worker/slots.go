package worker

import "github.com/holdfast/holdfast/worker/internal/slots"

// Slots limits how many jobs run at once across the workers that are given it in
// [Config.Slots]. A free slot goes to the highest [Config.Priority] that may have
// work, and among equals to the queue that holds the fewest. It is safe for concurrent use.
//
// A poll reserves a slot for each message that it asks for, so a message never
// waits in the process behind another queue's job.
type Slots struct {
	pool    slots.Pool
	initial int // as NewSlots got it, for New to check
}

// NewSlots returns limit slots, up to 100,000. With none, no poll starts until [Slots.SetLimit].
func NewSlots(limit int) *Slots {
	s := &Slots{initial: limit}
	s.SetLimit(limit)
	return s
}

// SetLimit changes the number of slots at any time, and interrupts no job. What an
// open poll brings is still run, since handing it back would cost it a receive. So is
// a job that has its slot and has not started, such as a batch that is filling.
// A limit of 0 or less starts no new poll, and one above 100,000 counts as that.
func (s *Slots) SetLimit(limit int) { s.pool.SetLimit(min(max(limit, 0), maxConcurrency)) }

// Pause makes the worker take no new work until [Worker.Resume], in this Run and
// any later one. Running jobs go on, and what an open poll brings is still run.
// A pause is no fault, and an idle machine can be scaled in during one.
func (w *Worker) Pause() {
	w.pause.Set(true)
	w.slots.Wake()
}

// Resume ends a [Worker.Pause]. Of workers that share [Slots], resume the highest
// [Config.Priority] first, or a lower one may take the free slots.
func (w *Worker) Resume() {
	if w.pause.IsOn() {
		w.slots.Resumed()
	}
	w.pause.Set(false)
	w.slots.Wake()
}
