package sqsemu

import (
	"cmp"
	"crypto/md5"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/emulator"
)

// maxHidden is how long one receive can hide a message, renewals included.
const maxHidden = 12 * time.Hour

const defaultRetention = 4 * 24 * time.Hour

// QueueConfig sets up a queue.
type QueueConfig struct {
	Visibility  time.Duration // 30 s if zero
	MaxReceives int           // maxReceiveCount; zero means no redrive
	DeadLetters *Queue        // where redrive sends messages; optional
	Wait        time.Duration // ReceiveMessageWaitTimeSeconds, for a receive that names no wait
	Delay       time.Duration // DelaySeconds, for a message that names no delay
	MaxSize     int           // MaximumMessageSize; MaxBody if zero

	// Retention is MessageRetentionPeriod. If it is zero the queue reports SQS's
	// default of four days, but keeps messages for ever, so that a test can run longer.
	Retention time.Duration

	// ContentBasedDeduplication lets a call send to a FIFO queue without a deduplication id.
	ContentBasedDeduplication bool

	// HonorStaleHandles picks between two outcomes that AWS leaves open, for a
	// handle that a later receive has replaced. If false, a delete does nothing
	// and a visibility change is refused. If true, a delete removes the message
	// from under its new holder and a visibility change pretends to succeed.
	HonorStaleHandles bool

	// EntryFault, if set, may fail one message's part of a delete or visibility call. A
	// batch marks the entry SenderFault if the status is below 500. It must not call the queue.
	EntryFault func(action, messageID string) *emulator.Error

	// SendFault, if set, may fail one entry of a SendMessageBatch in the same way. It is called concurrently.
	SendFault func(body string) *emulator.Error

	// Observe, if set, sees each change of a fate. It must not call the queue.
	Observe func(Fate)
}

// Message is a message to send.
type Message struct {
	Body, GroupID, TraceHeader string
	DeduplicationID            string // a repeat within five minutes is accepted and dropped
	Attributes                 map[string]types.MessageAttributeValue
	Delay                      time.Duration

	sourceARN string // of the queue whose redrive policy moved it here
}

// Queue is one queue. Its methods act from outside: they are not counted as calls and meet no faults.
type Queue struct {
	Name, URL, ARN string

	cfg  QueueConfig
	fifo bool

	mu                sync.Mutex
	all               []*message // in the order sent, settled ones too
	byID              map[string]*message
	byDeduplicationID map[string]*message
	backlog           backlog
	polls             []*poll // long polls, oldest first
	count             [states]int
	active            time.Time
}

type message struct {
	Message
	fate     Fate
	checksum string
	number   int
	listed   bool // in a looseBacklog

	timer     *time.Timer // ends a delay or a visibility timeout
	expiry    *time.Timer // nil if the queue keeps messages for ever
	requested time.Time   // when the latest receive was asked for
}

// Send sends a plain message and returns its id.
func (q *Queue) Send(body string) string { return q.SendMessage(Message{Body: body}) }

// SendMessage sends a message and returns its id. Unlike a call, it checks no limit.
func (q *Queue) SendMessage(msg Message) string { return q.send(msg, "") }

func (q *Queue) send(msg Message, caller string) string {
	q.mu.Lock()
	defer q.mu.Unlock()
	if first := q.byDeduplicationID[msg.DeduplicationID]; first != nil && time.Since(first.fate.SentAt) < deduplicationWindow {
		return first.fate.ID
	}
	msg.Delay = cmp.Or(msg.Delay, q.cfg.Delay)
	id := fmt.Sprintf("%08x-0000-4000-8000-%012d", crc32.ChecksumIEEE([]byte(q.Name)), len(q.all)+1)
	q.add(msg, Fate{ID: id, SentAt: time.Now(), SentBy: caller})
	if msg.DeduplicationID != "" {
		q.byDeduplicationID[msg.DeduplicationID] = q.byID[id]
	}
	return id
}

func (q *Queue) add(msg Message, fate Fate) {
	fate.Body, fate.GroupID, fate.State = msg.Body, msg.GroupID, Delayed
	fate.Attributes, fate.TraceHeader, fate.Delay = msg.Attributes, msg.TraceHeader, msg.Delay
	m := &message{Message: msg, fate: fate, checksum: checksum(msg.Body), number: len(q.all) + 1}
	q.all, q.byID[fate.ID], q.active = append(q.all, m), m, time.Now()
	q.count[Delayed]++
	if q.cfg.Retention > 0 {
		// In a dead-letter queue, only a FIFO message's age starts again (the guide's "Dead-letter queue retention").
		start := fate.SentAt
		if q.fifo {
			start = time.Now()
		}
		m.expiry = time.AfterFunc(q.cfg.Retention-time.Since(start), func() { q.expire(m) })
	}
	q.hide(m, Delayed, msg.Delay)
}

// expire ends a message's retention, even if it is in flight.
func (q *Queue) expire(m *message) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if m.fate.State < Deleted {
		q.move(m, Expired)
		q.answerPolls()
	}
}

// SetRedrive changes the redrive policy, as an operator may while workers run.
func (q *Queue) SetRedrive(maxReceives int, deadLetters *Queue) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.cfg.MaxReceives, q.cfg.DeadLetters = maxReceives, deadLetters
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
	if to >= Deleted {
		if m.expiry != nil {
			m.expiry.Stop()
		}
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
