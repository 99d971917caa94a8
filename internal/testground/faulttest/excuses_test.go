package faulttest_test

import (
	"strings"
	"testing"
)

// excuse is a case in which no worker can keep a promise.
type excuse string

const (
	lastCrashed       excuse = "a crash spends a last receive"
	lastUnheard       excuse = "a reply that the network lost spends a last receive"
	lastLeaseLost     excuse = "a lost lease spends a last receive"
	lastDropped       excuse = "a poll that a stop dropped spends a last receive"
	lastInterrupted   excuse = "a stop or SQS's 12 hours spend a last receive, and no copy can be sent"
	lastHung          excuse = "a handler that hung before a stop, and outlives it, spends a last receive"
	lastNotDeleted    excuse = "a message that was finished or copied on its last receive cannot be deleted"
	expiredAfterFault excuse = "a message expires while a crash, or a failed or slow call, has left it hidden"
	expiredUnknown    excuse = "a message expires whose worker cannot read the retention"
	expiredIgnored    excuse = "a message expires in the lease that a stop leaves to an abandoned handler"
	lateReply         excuse = "a message has two handlers after a late reply, with a lease below the default"
	deafHandler       excuse = "a tracked job runs beside a handler that ignores its cancellation"
	waitsForSlot      excuse = "a message waits minutes for a slot, since it may have no receive to spare and cannot be copied"
	aboveLimit        excuse = "a job starts above a limit that was lowered after it got its slot"
	noReasonYet       excuse = "a worker has no Reason between the end of an obstacle and its first job"
)

// caps has the most cases of each excuse in 1,000 seeds: about twice what is usual, or a clump of a rare one.
var caps = map[excuse]int{
	lastCrashed: 420, lastUnheard: 1000, lastLeaseLost: 1600, lastDropped: 20, lastInterrupted: 230, lastHung: 20, lastNotDeleted: 220,
	expiredAfterFault: 240, expiredUnknown: 30, expiredIgnored: 20,
	lateReply: 130, deafHandler: 20, waitsForSlot: 20, aboveLimit: 80, noReasonYet: 20,
}

func (e excuse) key() string { return "excused: " + string(e) }

// excuse counts a case, and fails the seed if -show names it. It needs r.mu held.
func (r *referee) excuse(why excuse, details ...any) {
	r.seen[why.key()]++
	r.check(*show == "" || !strings.Contains(string(why), *show), string(why), details...)
}

// checkCaps judges a whole run. Cases come in clumps, so a short run is allowed as many as 1,000 seeds are.
func checkCaps(t *testing.T, seen tally, seeds int) {
	for why, perThousand := range caps {
		if most := perThousand * max(seeds, 1000) / 1000; seen[why.key()] > most {
			t.Errorf("%d cases, where the cap is %d: %s", seen[why.key()], most, why)
		}
	}
}
