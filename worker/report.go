package worker

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/asynclog"
)

const (
	// maxBacklog is about a second of events at full speed, and 8 MiB.
	maxBacklog = 1 << 16
	// eventGrace is how long a Run that is ending waits for its last events to be delivered.
	eventGrace = time.Second
	// jobLines is how many lines of one kind about single jobs may be logged in 30 s.
	jobLines = 20
)

// logLines has the events that are worth a line in the log. All is well in the rest.
var logLines = map[EventKind]struct {
	level  slog.Level
	text   string
	perJob bool // each line is worth reading, so more of them pass the rate limit
}{
	EventFailed:        {slog.LevelWarn, "job failed", true},
	EventDiscarded:     {slog.LevelWarn, "job discarded", true},
	EventInterrupted:   {slog.LevelInfo, "job interrupted", true},
	EventAbandoned:     {slog.LevelError, "handler ignores its cancellation, and keeps its slot", true},
	EventDeadLettered:  {slog.LevelError, "message goes to the dead-letter queue", true},
	EventLeaseLost:     {slog.LevelError, "lease lost, so the job may run again", true},
	EventMoved:         {slog.LevelInfo, "job moves, with its checkpoint", true},
	EventCopied:        {slog.LevelInfo, "message goes back as a copy", true},
	EventCopyFailed:    {slog.LevelWarn, "no copy could be sent", true},
	EventBreakerOpened: {slog.LevelError, "breaker opened: every job fails, so few new messages are taken", true},
	EventBreakerClosed: {slog.LevelInfo, "breaker closed: a job succeeded", true},
	EventUnprotected:   {slog.LevelWarn, "job starts unprotected", false},
	EventProtectFailed: {slog.LevelWarn, "no protection for a received message", false},
	EventPollFailed:    {slog.LevelWarn, "poll failed", false},
	EventRenewFailed:   {slog.LevelWarn, "lease renewal failed", false},
	EventSettleFailed:  {slog.LevelWarn, "delete or release failed", false},
}

// reporter takes events to the log and to OnEvent. Both are the user's code and may be
// slow, so each runs on a goroutine of its own, which lives only while there is a backlog.
type reporter struct {
	output      *asynclog.Log
	log, jobLog *slog.Logger // each with its rate limit
	queue       string
	onEvent     func(Event)

	mu      sync.Mutex
	backlog []Event
	dropped int
	idle    chan struct{} // closed when the goroutine ends; nil if there is none
}

func newReporter(log *slog.Logger, queue string, onEvent func(Event)) *reporter {
	output := asynclog.New(log)
	return &reporter{output: output, log: output.Limit(1), jobLog: output.Limit(jobLines), queue: queue, onEvent: onEvent}
}

// event never blocks.
func (r *reporter) event(e Event) {
	if e.Err != nil || e.Kind == EventMoved || e.Kind == EventCopied {
		r.write(e)
	}
	if r.onEvent == nil {
		return
	}
	e.Time, e.Queue = time.Now(), r.queue
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.backlog) >= maxBacklog {
		r.dropped++
		return
	}
	r.backlog = append(r.backlog, e)
	if r.idle == nil {
		r.idle = make(chan struct{})
		go r.deliver(nil)
	}
}

// flush waits for the backlogs to be delivered, but not for a callback or a logger that is stuck.
func (r *reporter) flush() {
	var flushes sync.WaitGroup
	defer flushes.Wait()
	flushes.Go(r.output.Flush)

	r.mu.Lock()
	idle := r.idle
	r.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(eventGrace):
		}
	}
}

// deliver calls OnEvent for each of events, and then for the backlog.
func (r *reporter) deliver(events []Event) {
	finished := false
	defer func() {
		if p := recover(); p != nil {
			r.log.Error("Config.OnEvent panicked", slog.Any("error", newPanicError(p)))
		}
		if !finished { // after a panic or a runtime.Goexit
			go r.deliver(events[1:])
		}
	}()
	for more := true; more; events, more = r.takeBacklog() {
		for ; len(events) > 0; events = events[1:] {
			r.onEvent(events[0])
		}
	}
	finished = true
}

// takeBacklog returns the waiting events. If there are none, the goroutine that calls it must end.
func (r *reporter) takeBacklog() (events []Event, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.dropped > 0 {
		r.output.Warn("events dropped, since Config.OnEvent is too slow", slog.Int("dropped", r.dropped))
	}
	events, r.backlog, r.dropped = r.backlog, nil, 0
	if len(events) == 0 {
		close(r.idle)
		r.idle = nil
	}
	return events, len(events) > 0
}

func (r *reporter) write(e Event) {
	line, ok := logLines[e.Kind]
	if !ok {
		return
	}
	log, attrs := r.log, []slog.Attr(nil)
	if e.Err != nil {
		attrs = append(attrs, slog.Any("error", e.Err))
	}
	if line.perJob {
		log = r.jobLog
	}
	if e.MessageID != "" {
		attrs = append(attrs, slog.String("message_id", e.MessageID), slog.Int("receive_count", e.ReceiveCount))
	}
	log.LogAttrs(context.Background(), line.level, line.text, attrs...)
}
