// Package workertest runs a handler under a real worker, on a queue in memory:
//
//	var q workertest.Queue
//	id := q.Send(`{"order": 7}`)
//	err := q.Run(t.Context(), handle, worker.Config{})
//	fate := q.Fate(id)
//
// Retry delays are recorded and not waited for, so a test is quick on the real
// clock. For a handler that itself takes long, use the queue inside a
// [testing/synctest] bubble.
package workertest

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

// defaultMaxReceives is the least that a worker accepts without a warning.
const defaultMaxReceives = 3

// Queue is an SQS queue with a dead-letter queue behind it. The zero value is
// ready to use; set any field before the first call. Its methods are safe for
// concurrent use, from a handler too.
type Queue struct {
	// MaxReceives is the redrive policy's maxReceiveCount. The default is 3.
	MaxReceives int
	// FIFO makes it a FIFO queue, on which each message needs a GroupID.
	FIFO bool

	once    sync.Once
	service *sqsemu.Service
	queue   *sqsemu.Queue

	mu      sync.Mutex
	changed chan struct{}   // closed, and replaced, when any message changes state
	jobs    map[string]*job // by the first message's id
	current *run
}

// Message is a message to send. Only Body is required.
type Message struct {
	Body, GroupID string
	Attributes    map[string]types.MessageAttributeValue
	// TraceHeader is the system attribute AWSTraceHeader.
	TraceHeader string
}

// Send is [Queue.SendMessage] for a message that is only a body.
func (q *Queue) Send(body string) (id string) { return q.SendMessage(Message{Body: body}) }

// SendMessage queues m and returns its id. It panics where SQS would refuse m
// for its body's length, or for having no group on a FIFO queue.
func (q *Queue) SendMessage(m Message) (id string) {
	q.once.Do(q.create)
	if m.Body == "" || len(m.Body) > sqsemu.MaxBody {
		panic(fmt.Sprintf("workertest: the body is %d bytes long, and SQS takes 1 to %d", len(m.Body), sqsemu.MaxBody))
	}
	if q.FIFO && m.GroupID == "" {
		panic("workertest: a message on a FIFO queue needs a GroupID")
	}
	return q.queue.SendMessage(sqsemu.Message{Body: m.Body, GroupID: m.GroupID, Attributes: m.Attributes, TraceHeader: m.TraceHeader})
}

func (q *Queue) create() {
	if q.MaxReceives < 0 {
		panic(fmt.Sprintf("workertest: MaxReceives is %d: want 1 or more, or zero for the default", q.MaxReceives))
	}
	name := "test"
	if q.FIFO {
		name += ".fifo"
	}
	q.changed, q.jobs = make(chan struct{}), map[string]*job{}
	q.service = sqsemu.New(emulator.New()) // which starts nothing, and so needs no Close
	q.queue = q.service.Create(name, sqsemu.QueueConfig{
		MaxReceives: cmp.Or(q.MaxReceives, defaultMaxReceives), DeadLetters: q.service.Create("dead-"+name, sqsemu.QueueConfig{}), Observe: q.observe,
	})
}

func (q *Queue) observe(sqsemu.Fate) {
	q.mu.Lock()
	defer q.mu.Unlock()
	close(q.changed)
	q.changed = make(chan struct{})
}

// nextChange is taken before a look at the queue, so that no change falls between that and the wait.
func (q *Queue) nextChange() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.changed
}
