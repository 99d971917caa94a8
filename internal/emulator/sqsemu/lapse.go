package sqsemu

// Lapse ends now the visibility timeout of a message's nth receive, or its delay if n is 0,
// which spares a test on the real clock the wait. It does nothing once the message has moved on.
func (q *Queue) Lapse(id string, n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if m := q.byID[id]; m != nil && (m.fate.State == InFlight || m.fate.State == Delayed) && len(m.fate.Receives) == n {
		q.show(m)
	}
}
