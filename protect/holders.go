package protect

import (
	"maps"
	"slices"
	"time"
)

// minLongJob is how long a job must run to count as long on a machine of short
// jobs. With the minute that follows a drain, it keeps their waits under 10 minutes.
const minLongJob = 5 * time.Minute

// holderID names one call of Acquire.
type holderID uint64

// holders records when each current holder began, and how long recent ones took.
type holders struct {
	began  map[holderID]time.Time
	lastID holderID
	recent [32]time.Duration // a ring
	ended  uint
}

func (h *holders) count() int { return len(h.began) }

func (h *holders) add(now time.Time) holderID {
	if h.began == nil {
		h.began = map[holderID]time.Time{}
	}
	h.lastID++
	h.began[h.lastID] = now
	return h.lastID
}

// remove reports whether id was still a holder.
func (h *holders) remove(id holderID, took time.Duration) bool {
	before := h.count()
	if delete(h.began, id); h.count() == before {
		return false
	}
	h.recent[h.ended%uint(len(h.recent))] = took
	h.ended++
	return true
}

// oldestIsLong is when the oldest holder will count as a long job, or the zero time.
// A long job has run for twice the median, so that a drain for it would hold up many others.
func (h *holders) oldestIsLong() time.Time {
	if h.count() == 0 {
		return time.Time{}
	}
	var median time.Duration
	if n := min(h.ended, uint(len(h.recent))); n > 0 {
		median = slices.Sorted(slices.Values(h.recent[:n]))[(n-1)/2]
	}
	oldest := slices.MinFunc(slices.Collect(maps.Values(h.began)), time.Time.Compare)
	return oldest.Add(max(minLongJob, 2*median))
}
