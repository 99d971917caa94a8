package worker

import (
	"context"
	"slices"
	"time"
)

const (
	// maxHiddenKept bounds the receipt handles that are kept, to about 10 MiB.
	// Any further message comes back only when its own delay ends.
	maxHiddenKept = 20_000
	// lastReceiveHold is how long after the breaker closes the messages with one receive
	// left stay hidden. If the outage is not really over, the others show it first.
	lastReceiveHold = 15 * time.Second
)

// hiddenMessage is a failed message that the breaker hid for longer than its backoff.
type hiddenMessage struct {
	receipt
	recallTerms
	backoffEnds time.Time // it is not recalled to before this
	handleEnds  time.Time // after this it may be another worker's
}

// recallTerms say when a hidden message may come back early.
type recallTerms struct {
	proof        uint64 // once a job with at least this number has succeeded
	orEmptyQueue bool   // or once no other message is left to try
	lastReceive  bool   // its next receive is its last
}

// hiddenMessages are the ones that can still be recalled. The breaker's mutex guards them.
type hiddenMessages struct {
	all       []hiddenMessage
	holdUntil time.Time
}

func (h *hiddenMessages) add(m hiddenMessage) {
	if len(h.all) == cap(h.all) { // before the slice grows
		now := time.Now()
		h.all = slices.DeleteFunc(h.all, func(m hiddenMessage) bool { return now.After(m.handleEnds) })
	}
	if len(h.all) < maxHiddenKept {
		h.all = append(h.all, m)
	}
}

func (h *hiddenMessages) holdLastReceives()    { h.holdUntil = time.Now().Add(lastReceiveHold) }
func (h *hiddenMessages) releaseLastReceives() { h.holdUntil = time.Time{} }

func (h *hiddenMessages) holdsLastReceives() bool { return time.Now().Before(h.holdUntil) }

// isSpare reports whether the message can be recalled, fail, and still have a receive left.
func (m hiddenMessage) isSpare() bool { return !m.lastReceive && time.Now().Before(m.handleEnds) }

// spares counts such messages, and says when the first comes back by itself.
func (h *hiddenMessages) spares() (n int, firstReturn time.Time) {
	for _, m := range h.all {
		if m.isSpare() {
			if n++; n == 1 || m.handleEnds.Before(firstReturn) {
				firstReturn = m.handleEnds
			}
		}
	}
	return n, firstReturn
}

func (h *hiddenMessages) takeLatestSpare() []hiddenMessage {
	for i, m := range slices.Backward(h.all) {
		if m.isSpare() {
			h.all = slices.Delete(h.all, i, i+1)
			return []hiddenMessage{m}
		}
	}
	return nil
}

// take removes and returns the messages whose terms are met.
func (h *hiddenMessages) take(lastSuccess uint64, queueEmpty bool) (due []hiddenMessage) {
	held := h.holdsLastReceives()
	h.all = slices.DeleteFunc(h.all, func(m hiddenMessage) bool {
		met := (lastSuccess >= m.proof || queueEmpty && m.orEmptyQueue) && (!m.lastReceive || !held)
		if met {
			due = append(due, m)
		}
		return met
	})
	return due
}

// recall makes hidden messages visible again. One that cannot be recalled comes back when its delay ends.
func (s *settler) recall(messages []hiddenMessage) {
	if len(messages) == 0 {
		return
	}
	requests := make([]*request, len(messages))
	for i, m := range messages {
		delay := time.Until(m.backoffEnds)
		if s.stop.stopping() {
			delay = max(delay, othersDroppedPolls)
		}
		ctx, cancel := context.WithDeadline(s.stop.flushCtx, m.handleEnds)
		s.recalls.Add(1)
		requests[i] = &request{
			batchEntry: batchEntry{receipt: m.receipt, hideFor: delay},
			ctx:        ctx,
			failed:     func(error) (again bool) { return !s.stop.stopping() },
			done: func(error) {
				cancel()
				s.recalls.Done()
			},
		}
	}
	s.releases.add(requests...)
}
