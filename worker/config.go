package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/unit"
	"github.com/holdfast/holdfast/worker/internal/queue"
)

// Config sets up a [Worker]. Only Queue is required; zero means the default.
type Config struct {
	// Queue is the queue's URL, name or ARN. A URL or an ARN may be in another account or Region.
	Queue string

	// Concurrency is the most handlers that run at once, up to 100,000. The default is 1.
	// With Slots, it caps this queue's part of them, and the default is no cap.
	Concurrency int

	// JobTimeout is when a handler is cancelled, with [context.DeadlineExceeded].
	// SQS hides a message for 12 hours at most. The default is a minute less,
	// and with it a job that calls [Checkpoint] moves in time, and so may run for longer.
	JobTimeout time.Duration

	// ShutdownGrace is how long jobs may go on once the context of [Worker.Run]
	// has ended. Run returns at most 9 s after that. The default is 20 s, which
	// keeps the whole stop inside the 30 s that ECS allows by default. For none, give a nanosecond.
	ShutdownGrace time.Duration

	// MinLease and MaxLease bound how long a message is hidden at a time. A lease
	// is a quarter of the job's age, so a long job rides out a long outage, and a
	// crash delays a short one little. Both are whole seconds, from 2 s to 12 h.
	// The defaults are 1 and 5 minutes; one left at zero gives way to the other.
	// With a MinLease under a minute, a slow reply can let two workers start the same job.
	MinLease, MaxLease time.Duration

	// Backoff is how long a job waits after a failure. It is called concurrently. The default is up to
	// 5 s at first and doubles to 4 minutes, with jitter that takes off up to half. A parked job may wait
	// longer than Backoff says: twice as long as it has been parked, up to 4 minutes.
	Backoff func(m *Message, err error) time.Duration

	// Protector keeps the machine from being scaled in while jobs run. Nil means none.
	Protector Protector

	// Logger gets faults, at a bounded rate and without message bodies. The default is [slog.Default].
	Logger *slog.Logger

	// OnEvent gets each [Event] in order, on one goroutine that delays no job. If it
	// falls 65,536 events behind, further ones are dropped and that is logged.
	OnEvent func(Event)

	// Sender sends the copies by which the worker parks, defers and moves jobs, and the messages of [DeadLetter].
	// The default is the client, if it has SendMessage. It needs sqs:SendMessage on the queue and its dead-letter queue.
	Sender Sender

	// StallTimeout is how long a handler may go without calling [Checkpoint] before it is
	// cancelled with [ErrStalled], and its job fails. The default is no limit.
	StallTimeout time.Duration

	// FailureThreshold is how many new messages must fail in a row, up to 10,000, to open the breaker. Each
	// running job excuses one. While it is open the worker takes one new message every 5 s if the queue has a
	// dead-letter queue, and fails [Worker.Health] unless a running job checkpoints. A success closes it.
	// The default is 10, and a negative number means never.
	FailureThreshold int

	// Slots, if set, is a limit on running jobs that this worker shares with others.
	Slots *Slots

	// Priority says which of the workers that share Slots gets a free slot: the highest that
	// has work. It is strict, so a lower queue can starve. Equals share the slots evenly.
	Priority int

	// RetryFor is how long a failing job is retried before it may be dead-lettered. With one receive left
	// it is parked for that long, which spends none, and then it spends the rest. The default is an hour,
	// or what the queue's retention allows. If it is negative, a job fails as often as maxReceiveCount says.
	// Up to 100 failures that come with a new [Checkpoint] count toward neither.
	RetryFor time.Duration

	// NoCopies makes the worker send no message at all, as where other consumers share the queue.
	// It then keeps parked and deferred messages hidden itself, and each stop spends one of their receives.
	NoCopies bool
}

// Client is the part of [*sqs.Client] that a worker uses. It will never gain a method.
// One of your own may answer a batch call with an empty output, for success.
//
// For its own calls the worker turns the SDK's retries off, gives each call 20 s beyond its wait,
// and enlarges the stock pool of connections. An HTTP client of your own stays as it is.
type Client interface {
	ReceiveMessage(context.Context, *sqs.ReceiveMessageInput, ...func(*sqs.Options)) (*sqs.ReceiveMessageOutput, error)
	DeleteMessageBatch(context.Context, *sqs.DeleteMessageBatchInput, ...func(*sqs.Options)) (*sqs.DeleteMessageBatchOutput, error)
	ChangeMessageVisibilityBatch(context.Context, *sqs.ChangeMessageVisibilityBatchInput, ...func(*sqs.Options)) (*sqs.ChangeMessageVisibilityBatchOutput, error)
	GetQueueAttributes(context.Context, *sqs.GetQueueAttributesInput, ...func(*sqs.Options)) (*sqs.GetQueueAttributesOutput, error)
	GetQueueUrl(context.Context, *sqs.GetQueueUrlInput, ...func(*sqs.Options)) (*sqs.GetQueueUrlOutput, error)
}

// Sender is the part of [*sqs.Client] that sends copies. See [Config.Sender].
type Sender interface {
	SendMessage(context.Context, *sqs.SendMessageInput, ...func(*sqs.Options)) (*sqs.SendMessageOutput, error)
}

const (
	// maxConcurrency keeps one worker under the 120,000 messages that a queue allows in flight.
	maxConcurrency = 100_000
	// maxFailureThreshold is far beyond any that would notice an outage.
	maxFailureThreshold = 10_000
	// defaultFailureThreshold is more bad messages in a row than chance brings.
	defaultFailureThreshold = 10
	// maxRetryFor is SQS's longest retention.
	maxRetryFor = 14 * 24 * time.Hour
	// shortestLease leaves a second for a renewal to get through.
	shortestLease = 2 * time.Second
)

// withDefaults checks c and fills in its zero values.
func (c Config) withDefaults() (Config, error) {
	err := errors.Join(
		checkRange("Config.Concurrency", c.Concurrency, 1, maxConcurrency),
		checkRange("Config.JobTimeout", c.JobTimeout, time.Millisecond, queue.MaxHidden),
		checkRange("Config.ShutdownGrace", c.ShutdownGrace, time.Nanosecond, queue.MaxHidden),
		checkRange("Config.StallTimeout", c.StallTimeout, time.Millisecond, queue.MaxHidden),
		checkRange("Config.FailureThreshold", max(c.FailureThreshold, 0), 1, maxFailureThreshold),
		checkRange("Config.RetryFor", max(c.RetryFor, 0), time.Nanosecond, maxRetryFor),
		c.checkSlots(),
		checkLease("Config.MinLease", c.MinLease),
		checkLease("Config.MaxLease", c.MaxLease),
	)
	if err != nil {
		return c, err
	}
	if err := errors.Join(unit.Check("worker: Config.ShutdownGrace", c.ShutdownGrace), unit.Check("worker: Config.RetryFor", max(c.RetryFor, 0))); err != nil {
		return c, err
	}
	if c.Slots == nil {
		c.Slots = NewSlots(cmp.Or(c.Concurrency, 1))
	}
	c.Concurrency = cmp.Or(c.Concurrency, maxConcurrency)
	c.JobTimeout = cmp.Or(c.JobTimeout, queue.MaxHidden-time.Minute)
	c.ShutdownGrace = cmp.Or(c.ShutdownGrace, 20*time.Second)
	c.MaxLease = cmp.Or(c.MaxLease, max(5*time.Minute, c.MinLease))
	c.MinLease = cmp.Or(c.MinLease, min(time.Minute, c.MaxLease))
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.RetryFor = cmp.Or(c.RetryFor, time.Hour)
	c.FailureThreshold = max(cmp.Or(c.FailureThreshold, defaultFailureThreshold), 0) // from here on, 0 means never
	if c.MinLease > c.MaxLease {
		return c, fmt.Errorf("worker: Config.MinLease is %v, which is above Config.MaxLease, %v", c.MinLease, c.MaxLease)
	}
	return c, nil
}

func (c Config) checkSlots() error {
	if c.Slots == nil {
		if c.Priority != 0 {
			return fmt.Errorf("worker: Config.Priority is %d, but it only ranks workers that share Config.Slots, which is nil", c.Priority)
		}
		return nil
	}
	if limit := c.Slots.initial; limit < 0 || limit > maxConcurrency {
		return fmt.Errorf("worker: Config.Slots has a limit of %d: want 0 to %d", limit, maxConcurrency)
	}
	return nil
}

func checkRange[T int | time.Duration](field string, value, low, high T) error {
	if value != 0 && (value < low || value > high) {
		return fmt.Errorf("worker: %s is %v: want %v to %v, or zero for the default", field, value, low, high)
	}
	return nil
}

func checkLease(field string, lease time.Duration) error {
	if err := checkRange(field, lease, shortestLease, queue.MaxHidden); err != nil {
		return err
	}
	if lease%time.Second != 0 {
		return fmt.Errorf("worker: %s is %v: SQS counts in whole seconds", field, lease)
	}
	return nil
}
