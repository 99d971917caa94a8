package slots_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker/internal/slots"
)

var upToTen = slots.Demand{Least: 1, Most: 10}

func join(limit int, priorities ...int) (queues []*slots.Queue) {
	pool := &slots.Pool{}
	pool.SetLimit(limit)
	for _, priority := range priorities {
		q := pool.NewQueue(priority, 100)
		q.Join()
		queues = append(queues, q)
	}
	return queues
}

// poll brings as many jobs as d is given room for, of which the first few are urgent.
func poll(q *slots.Queue, d slots.Demand, urgent int) []slots.Slot {
	room, ok := q.Reserve(d, time.Millisecond)
	if !ok {
		return nil
	}
	return q.Polled(room, slots.PollResult{Jobs: room.Jobs, Urgent: urgent, Backlog: true})
}

func granted(s *slots.Slot) bool {
	select {
	case <-s.Granted():
		return true
	default:
		return s.Granted() == nil
	}
}

func TestAPrefetchedJobWaitsItsTurnAndAnUrgentOneGoesFirst(t *testing.T) {
	q := join(1, 0)[0]
	first := poll(q, slots.Demand{Least: 1, Most: 2, Prefetch: 2}, 0)
	urgent := poll(q, slots.Demand{Least: 1, Most: 2, Prefetch: 2}, 1)
	require.Len(t, urgent, 1)
	first[0].Free()
	assert.Equal(t, []bool{true, false}, []bool{granted(&urgent[0]), granted(&first[1])})
}

func TestADemandMayWaitForJobsToStart(t *testing.T) {
	q, one := join(5, 0)[0], slots.Demand{Least: 1, Most: 1, AfterStarts: true}
	jobs := poll(q, one, 0)
	assert.Empty(t, poll(q, one, 0))
	jobs[0].Start()
	assert.Len(t, poll(q, one, 0), 1)
}

func TestTheHigherQueueGetsTheSlotAndAJobThatRunsAloneStopsEveryQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queues := join(4, 1, 0)
		high, low := queues[0], queues[1]
		high.Ask(upToTen)
		assert.Empty(t, poll(low, upToTen, 0))
		jobs := poll(high, upToTen, 0)
		require.Len(t, jobs, 1, "a queue's first poll asks for one")
		high.Leave()

		jobs[0].RunAlone()
		assert.Empty(t, poll(low, upToTen, 0))
		time.Sleep(16 * time.Minute)
		assert.Len(t, poll(low, upToTen, 0), 3)
	})
}

func ExampleQueue() {
	q := join(2, 0)[0]
	jobs := poll(q, upToTen, 0)
	fmt.Println(len(jobs), "jobs")
	jobs[0].Free()
	fmt.Println(len(poll(q, upToTen, 0)), "more while one is settling")
	jobs[0].Settled()
	fmt.Println(len(poll(q, upToTen, 0)), "more once it has settled")
	// Output:
	// 2 jobs
	// 0 more while one is settling
	// 1 more once it has settled
}
