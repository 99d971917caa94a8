package faulttest_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/track"
)

// trial is one seed's world.
type trial struct {
	plan
	dice     *dice
	cloud    *emulator.Cloud
	sqs      *sqsemu.Service
	queues   []*queue
	store    track.Memory
	platform platform
	referee  *referee
	logs     testenv.Logs

	storming, slow atomic.Bool // faults end before latency does
	outage         atomic.Pointer[outage]
	storeOutage    atomic.Pointer[emulator.Fault]
	breakdown      atomic.Pointer[breakdown]
	logBlock       atomic.Pointer[chan struct{}] // closed when the loggers go on

	mu       sync.Mutex
	machines []*machine
}

// queue is one queue, with its plan.
type queue struct {
	*sqsemu.Queue
	queuePlan
}

func newTrial(t *testing.T, seed uint64, seen tally) *trial {
	tr := &trial{plan: newPlan(seed), dice: newDice(seed, 1), cloud: emulator.New()}
	tr.referee = newReferee(t, tr, seen)
	tr.sqs = sqsemu.New(tr.cloud)
	for i, p := range tr.Queues {
		suffix := ""
		if p.FIFO {
			suffix = ".fifo"
		}
		cfg := sqsemu.QueueConfig{MaxReceives: p.MaxReceives, Retention: p.Retention, HonorStaleHandles: tr.OtherReading, EntryFault: tr.entryFault, Observe: tr.referee.changed}
		if p.MaxReceives > 0 {
			cfg.DeadLetters = tr.sqs.Create(fmt.Sprint("dead-", i, suffix), sqsemu.QueueConfig{Observe: tr.referee.deadLetterChanged})
		}
		tr.queues = append(tr.queues, &queue{tr.sqs.Create(fmt.Sprint("jobs-", i, suffix), cfg), p})
	}
	if tr.SendsDenied {
		tr.cloud.Deny(actionSend)
	}
	if tr.AttributesDenied {
		tr.cloud.Deny(actionAttributes)
	}
	tr.cloud.Inject(tr.callFault)
	tr.cloud.Inject(tr.referee.called)
	tr.platform = newPlatform(tr)
	return tr
}

func (tr *trial) run() {
	tr.storming.Store(true)
	tr.slow.Store(true)
	tr.platform.resize(tr.Machines)
	tr.cloud.Go(tr.referee.watchStatus)
	tr.storm()

	tr.storming.Store(false)
	tr.platform.resize(tr.Machines)
	tr.awaitRest()
	tr.slow.Store(false)
	tr.aftershock()
	time.Sleep(2 * time.Minute) // for a duplicate's run, then a delete's or a guard's last retry
	if tr.platform.flagged() && slices.ContainsFunc(tr.queues, func(q *queue) bool { return q.Depth().Expired > 0 }) {
		time.Sleep(5 * time.Minute) // a worker learns of an expiry at its next renewal
	}
	tr.referee.atRest()
	if tr.Platform == "bare" { // where every machine is in service
		tr.fillSlots()
	}

	for _, m := range tr.living() {
		tr.referee.disturb(m.ID)
	}
	tr.cloud.Close()
	time.Sleep(time.Minute) // for the last events
	tr.referee.finish()
}

// awaitRest waits until the work is done, or for as long as one slot would need to run
// the longest job and then every job twice, after the longest wait and the retries of a bad job.
func (tr *trial) awaitRest() {
	patience := 2*time.Hour + tr.LongestWait
	for _, q := range tr.queues {
		if patience += time.Duration(tr.Bad) * 75 * time.Minute; tr.AttributesDenied { // each worker then gives a kept message its own hour
			patience += time.Duration(tr.Bad*q.MaxReceives) * time.Hour
		}
		patience += max(q.Lengths.Longest, q.Lengths.Outlier) + time.Duration(2*q.Messages)*(longestAfterStorm+q.Batch.Wait+4*tr.Latency)
	}
	// A deployment is not rest: its new tasks test protection before they poll.
	for limit := time.Now().Add(patience); time.Now().Before(limit); time.Sleep(10 * time.Second) {
		if tr.unsettled() == 0 && !tr.platform.deploying() && !slices.ContainsFunc(tr.living(), (*machine).busy) {
			return
		}
	}
}

func (tr *trial) unsettled() (n int) {
	for _, q := range tr.queues {
		n += q.Depth().Unsettled()
	}
	return n
}

// fillSlots checks that the storm cost no machine a slot.
func (tr *trial) fillSlots() {
	unfilled := tr.living()
	for limit := time.Now().Add(5 * time.Minute); len(unfilled) > 0 && time.Now().Before(limit); time.Sleep(time.Second) {
		for _, q := range tr.queues {
			for range max(1, q.Batch.Size)*tr.Machines*tr.capacity()/10 + 1 - q.Depth().Visible {
				tr.send(q, &job{length: longestAfterStorm, alone: true})
			}
		}
		unfilled = slices.DeleteFunc(unfilled, func(m *machine) bool { return int(m.running.Load()) == tr.capacity() })
	}
	for _, m := range unfilled {
		tr.referee.expect(false, "once faults end, every slot takes work", m.ID, m.running.Load())
	}
}

// maxAttributes is how many attributes SQS allows a message.
const maxAttributes = 10

func (tr *trial) newJob(q *queue) *job {
	j := &job{length: q.Lengths.roll(tr.dice), tenant: tr.dice.float(), checkpoints: tr.dice.chance(tr.Checkpoints), attributes: map[string]types.MessageAttributeValue{}}
	attributes := tr.dice.below(2)
	if tr.dice.chance(tr.Crowded) {
		attributes = pick(tr.dice, maxAttributes-1, maxAttributes)
	}
	for i := range attributes {
		j.attributes[fmt.Sprint("a", i)] = types.MessageAttributeValue{DataType: new("Number"), StringValue: new(fmt.Sprint(i))}
	}
	return j
}

func (tr *trial) send(q *queue, j *job) {
	tr.referee.created(q, j)
	group := fmt.Sprint(tr.dice.below(q.Groups))
	if j.alone {
		group = j.name
	}
	q.SendMessage(sqsemu.Message{Body: j.name, GroupID: group, Attributes: j.attributes})
	if tr.tracks(q) && tr.roll(0.2) { // a producer's duplicate
		q.SendMessage(sqsemu.Message{Body: j.name, GroupID: pick(tr.dice, group, j.name), Attributes: j.attributes})
	}
}

func (tr *trial) living() []*machine {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.machines = slices.DeleteFunc(tr.machines, (*machine).dead)
	return slices.Clone(tr.machines)
}
