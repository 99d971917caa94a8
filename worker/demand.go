package worker

import "time"

const (
	// longWait is the longest poll that SQS allows: three requests a minute on an idle queue.
	longWait = 20 * time.Second
	// busyWait is for polls beside long jobs. A poll that a stop drops stays open at
	// SQS, and the jobs that are handed back have to stay hidden until it has ended.
	busyWait = 5 * time.Second
	// shortWait is for polls that are only worth making now: extra ones, ones that
	// fetch ahead, and the one that tests whether an outage is over.
	shortWait = time.Second
	// emptyPause keeps an endpoint that answers empty polls at once from spinning the worker.
	emptyPause = 200 * time.Millisecond

	// A beat is a round trip to SQS, within these bounds. The floor keeps batches
	// full on a fast network, and the ceiling keeps a slow one from causing hoarding.
	minBeat, maxBeat = 10 * time.Millisecond, 250 * time.Millisecond
	// aheadBeats covers a message's time outside its handler: a beat to receive
	// it, one to delete it, and one spent filling those two batches.
	aheadBeats = 3
	// However quick the jobs, at most this many messages for each slot, and bytes of
	// bodies in all, are fetched ahead. More would gain nothing before the CPU runs out.
	maxAheadPerSlot, maxAheadBytes = 4, 16 << 20
	// longJob is the mean job time from which fetching ahead would gain a few
	// percent at best, and keep work from idle workers.
	longJob = time.Second
	// smoothing is how many samples a running mean remembers: enough to ride out a heavy tail.
	smoothing = 64
)

// request is what one poll asks for.
type request struct {
	messages int
	wait     time.Duration
}

// demand is all that decides when to poll and for how much. It does no I/O and reads no clock.
type demand struct {
	slots     int
	batch     int  // the most messages to ask for at once
	protected bool // jobs wait for a Protector

	polls, asked int // polls in flight, and the messages that they may bring
	held         int // messages received and not yet settled, of which:
	unstarted    int // waiting for a slot or for protection
	running      int

	pace
}

// pace is what one run has learnt about the queue and the jobs.
type pace struct {
	width       int // polls allowed in flight; above 1 only while there is a backlog
	noLookAhead bool
	roundTrip   time.Duration
	jobTime     time.Duration // the mean; zero until a job has finished
	bodySize    int           // the mean in the last reply
	credit      int           // jobs finished since the backlog began

	failures  int       // of polls, in a row
	failedAt  time.Time // polls that began before this tell nothing new by failing
	notBefore time.Time
}

// next returns the poll to start, if any, once notBefore has passed.
func (d *demand) next() (request, bool) {
	ahead := d.ahead()
	if d.polls >= d.width || d.awaitingProtection(ahead) {
		return request{}, false
	}
	free := d.slots - d.held - d.asked
	// Where a beat's wait makes for a fuller batch, the messages in hand cover that wait.
	if worthAsking := max(1, min(ahead/aheadBeats, d.batch)); free+ahead < worthAsking {
		return request{}, false
	}
	ask := request{min(free+ahead, d.batch), longWait}
	switch {
	case d.polls > 0 || ask.messages > free || d.failures > 0:
		ask.wait = shortWait
	case d.held > 0 && (d.jobTime == 0 || d.jobTime >= longJob):
		ask.wait = busyWait
	}
	return ask, true
}

// awaitingProtection reports whether a message has a slot and has not started, in which case no
// more should join it. Among short jobs that always holds for an instant, so there it
// counts only once the others have all left, which takes a few beats.
func (d *demand) awaitingProtection(ahead int) bool {
	return d.protected && d.unstarted > 0 && d.running < d.slots && (ahead == 0 || d.unstarted == d.held)
}

// ahead is how many messages to hold beyond the slots: as many as finish in aheadBeats.
func (d *demand) ahead() int {
	if d.noLookAhead || d.width == 1 || d.jobTime >= longJob {
		return 0
	}
	finishing := float64(d.slots) * float64(aheadBeats*d.beat()) / float64(max(d.jobTime, time.Microsecond))
	most := max(maxAheadPerSlot*d.slots, 2*maxBatch) // a lone slot may fill a batch while it deletes another
	return int(min(finishing, float64(min(d.credit, most, maxAheadBytes/max(1, d.bodySize)))))
}

func (d *demand) beat() time.Duration { return max(d.roundTrip, minBeat) }

// polled notes a poll that brought n messages, with bodies of so many bytes in all, after took.
func (d *demand) polled(ask request, n, bytes int, took time.Duration, now time.Time) {
	d.held += n
	d.unstarted += n
	d.failures, d.notBefore = 0, time.Time{}
	switch {
	case n == 0:
		d.width, d.notBefore = 1, now.Add(emptyPause-took)
	case 2*n < ask.messages:
		d.width = max(1, d.width/2)
	case n >= ask.messages && took < 4*d.beat():
		d.width = min(d.width+1, maxCalls) // which doubles it each beat
	}
	if d.width == 1 {
		d.credit = 0 // the next backlog may be of another kind of job
	}
	if n > 0 {
		d.bodySize = bytes / n
		d.timed(took)
	}
}

// pollFailed narrows to one poll, after a wait that grows with each round of failures.
func (d *demand) pollFailed(began, now time.Time, delay func(failures int) time.Duration) {
	d.width = 1
	if d.failures == 0 || began.After(d.failedAt) {
		d.failures++
		d.failedAt, d.notBefore = now, now.Add(delay(d.failures))
	}
}

// timed notes how long a call took. Most of a slow call is waiting, for a message
// or for the CPU, so the estimate falls at once and rises slowly.
func (d *demand) timed(took time.Duration) {
	d.roundTrip = min(took, d.roundTrip+(min(took, maxBeat)-d.roundTrip)/smoothing)
}

// finished notes a handler that returned after took.
func (d *demand) finished(took time.Duration) {
	d.running--
	d.credit++
	took = min(max(took, time.Microsecond), 2*longJob) // so that one long job is forgotten in time
	if d.jobTime == 0 {
		d.jobTime = took
	}
	d.jobTime += (took - d.jobTime) / smoothing
}

// stalled notes that a message fetched ahead found no slot: the jobs have turned slow.
func (d *demand) stalled() { d.jobTime, d.credit = 2*longJob, 0 }
