package scaling

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/queueref"
)

// QueueConfig is one of a fleet's queues. A field that is zero takes its value from [Config].
type QueueConfig struct {
	// Queue is the queue's URL, name or ARN.
	Queue string
	// Wait is how long a message of this queue may acceptably wait.
	Wait time.Duration
	// Job is the mean time that one of its jobs takes.
	Job time.Duration
	// Groups is how many of a FIFO queue's message groups have work at once.
	Groups int
}

// queueSettings is a valid QueueConfig, with the values that it takes from Config.
type queueSettings struct {
	queueref.Ref
	wait, job time.Duration
	groups    int // 0 unless the queue is FIFO
	slots     int // of one worker
}

// settleQueues lists each queue once. One that is given by name is in region, if that is not empty.
func (c Config) settleQueues(region string) ([]queueSettings, error) {
	configs := c.Queues
	if c.Queue != "" || len(configs) == 0 {
		configs = append([]QueueConfig{{Queue: c.Queue}}, configs...)
	}
	var queues []queueSettings
	for _, config := range configs {
		q, err := c.settleQueue(config)
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(queues, func(earlier queueSettings) bool { return sameQueue(earlier.Ref, q.Ref, region) })
		switch {
		case at < 0:
			queues = append(queues, q)
		case q.wait != queues[at].wait || q.job != queues[at].job || q.groups != queues[at].groups:
			return nil, badField("Queue", "%q is given twice, with different settings: keep one", q.Name)
		case queues[at].Account == "" && queues[at].URL == "":
			queues[at] = q // it says more than a bare name
		}
	}
	if c.Groups > 0 && !slices.ContainsFunc(queues, queueSettings.FIFO) {
		return nil, groupsWithoutFIFO(queues[0].Name)
	}
	return queues, nil
}

func (c Config) settleQueue(config QueueConfig) (queueSettings, error) {
	ref, err := queueref.Parse(config.Queue)
	if err != nil {
		return queueSettings{}, badField("Queue", "%v", err)
	}
	q := queueSettings{Ref: ref, wait: cmp.Or(config.Wait, c.Wait), job: cmp.Or(config.Job, c.Job), slots: c.Concurrency}
	switch {
	case ref.FIFO():
		q.groups = cmp.Or(config.Groups, c.Groups)
	case config.Groups != 0:
		return queueSettings{}, groupsWithoutFIFO(ref.Name)
	}
	return q, cmp.Or(timeWithin("Wait", q.wait, maxWait), timeWithin("Job", q.job, maxJob), countWithin("Groups", q.groups))
}

func groupsWithoutFIFO(queue string) error {
	return badField("Groups", "is set, but %q is not a FIFO queue, and only there do groups limit how many jobs run", queue)
}

// sameQueue reports whether nothing tells a and b apart. A bare name is in region.
func sameQueue(a, b queueref.Ref, region string) bool {
	return a.Name == b.Name && agree(a.Account, b.Account) && agree(cmp.Or(a.Region, region), cmp.Or(b.Region, region))
}

// agree reports whether a and b are equal, or one of them is not known.
func agree(a, b string) bool { return a == b || a == "" || b == "" }
