package sqsemu

import (
	"crypto/md5"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/testground/emulator"
)

// MaxBody is the size of the largest message, in bytes.
const MaxBody = 1 << 20

// maxAttributes is how many attributes of its own a message can have.
const maxAttributes = 10

// maxHidden is how long one receive can hide a message, renewals included.
const maxHidden = 12 * time.Hour

// QueueConfig sets up a queue.
type QueueConfig struct {
	Visibility  time.Duration // 30 s if zero
	MaxReceives int           // maxReceiveCount; zero means no redrive
	DeadLetters *Queue        // where redrive sends messages; optional

	// HonorStaleHandles picks between two outcomes that AWS leaves open, for a
	// handle that a later receive has replaced. If false, a delete does nothing
	// and a visibility change is refused. If true, a delete removes the message
	// from under its new holder and a visibility change pretends to succeed.
	HonorStaleHandles bool

	// EntryFault, if set, may fail one message's part of a delete or visibility call.
	EntryFault func(action, messageID string) *emulator.Error

	// Observe, if set, sees each change of a fate. It must not call the queue.
	Observe func(Fate)
}

// Message is a message to send.
type Message struct {
	Body, GroupID, TraceHeader string
	Attributes                 map[string]types.MessageAttributeValue
	Delay                      time.Duration
}

// Queue is one queue. Its methods act from outside: they are not counted as calls and meet no faults.
type Queue struct {
	Name, URL, ARN string

	cfg  QueueConfig
	fifo bool

	mu      sync.Mutex
	all     []*message // in the order sent, settled ones too
	byID    map[string]*message
	backlog backlog
	polls   []*poll // long polls, oldest first
	count   [states]int
	active  time.Time
}

type message struct {
	Message
	fate     Fate
	checksum string
	number   int
	listed   bool // in a looseBacklog

	timer     *time.Timer // ends a delay or a visibility timeout
	requested time.Time   // when the latest receive was asked for
}

// Send sends a plain message and returns its id.
func (q *Queue) Send(body string) string { return q.SendMessage(Message{Body: body}) }

// SendMessage sends a message and returns its id.
func (q *Queue) SendMessage(msg Message) string {
	q.mu.Lock()
	defer q.mu.Unlock()
	id := fmt.Sprintf("%08x-0000-4000-8000-%012d", crc32.ChecksumIEEE([]byte(q.Name)), len(q.all)+1)
	q.add(msg, Fate{ID: id, SentAt: time.Now()})
	return id
}

func (q *Queue) add(msg Message, fate Fate) {
	fate.Body, fate.GroupID, fate.State = msg.Body, msg.GroupID, Delayed
	m := &message{Message: msg, fate: fate, checksum: checksum(msg.Body), number: len(q.all) + 1}
	q.all, q.byID[fate.ID], q.active = append(q.all, m), m, time.Now()
	q.count[Delayed]++
	q.hide(m, Delayed, msg.Delay)
}

// Duplicate lets a message that is in flight be delivered again at once, as SQS
// may. It reports whether the message was in flight.
func (q *Queue) Duplicate(id string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	m := q.byID[id]
	if m == nil || m.fate.State != InFlight {
		return false
	}
	m.fate.Duplicates++
	q.show(m)
	return true
}

// hide keeps m from receivers for d.
func (q *Queue) hide(m *message, state State, d time.Duration) {
	if d == 0 {
		q.show(m)
		return
	}
	m.fate.VisibleAt = time.Now().Add(d)
	q.move(m, state)
	var timer *time.Timer
	timer = time.AfterFunc(d, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if m.timer == timer {
			q.show(m)
		}
	})
	m.timer = timer
}

// show offers m to receivers.
func (q *Queue) show(m *message) {
	m.fate.VisibleAt = time.Now()
	q.move(m, Visible)
	q.backlog.offer(m)
	q.answerPolls()
}

// move is the only place where a message changes state.
func (q *Queue) move(m *message, to State) {
	if m.timer != nil {
		m.timer.Stop()
		m.timer = nil
	}
	q.count[m.fate.State]--
	q.count[to]++
	m.fate.State = to
	if to == Deleted || to == DeadLettered {
		m.fate.SettledAt, q.active = time.Now(), time.Now()
		q.backlog.remove(m)
	}
	if q.cfg.Observe != nil {
		q.cfg.Observe(m.fate)
	}
}

func checksum(body string) string {
	sum := md5.Sum([]byte(body))
	return hex.EncodeToString(sum[:])
}
