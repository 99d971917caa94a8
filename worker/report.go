package worker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/asynclog"
	"github.com/holdfast/holdfast/worker/internal/settle"
)

const (
	// maxBacklog is about a second of events at full speed, and 8 MiB.
	maxBacklog = 1 << 16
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
	EventDeferred:      {slog.LevelInfo, "job deferred", true},
	EventParked:        {slog.LevelInfo, "job is parked until its next try", true},
	EventInterrupted:   {slog.LevelInfo, "job interrupted", true},
	EventAbandoned:     {slog.LevelError, "handler ignores its cancellation, and keeps its slot", true},
	EventDeadLettered:  {slog.LevelError, "message goes to the dead-letter queue", true},
	EventLeaseLost:     {slog.LevelError, "lease lost, so the job may run again", true},
	EventMoved:         {slog.LevelInfo, "job moves, with its checkpoint", true},
	EventCopyFailed:    {slog.LevelWarn, "no copy could be sent", true},
	EventBreakerOpened: {slog.LevelError, "breaker opened: every job fails, so few new messages are taken", true},
	EventBreakerClosed: {slog.LevelInfo, "breaker closed: a job succeeded", true},
	EventUnprotected:   {slog.LevelWarn, "job starts unprotected", false},
	EventProtectFailed: {slog.LevelWarn, "no protection for a received message", false},
	EventPollFailed:    {slog.LevelWarn, "poll failed", false},
	EventRenewFailed:   {slog.LevelWarn, "lease renewal failed", false},
	EventSettleFailed:  {slog.LevelWarn, "delete or release failed", false},
}

// reporter takes events to the log and to OnEvent. Both are the user's code and may be slow, so each has a backlog.
type reporter struct {
	output      *asynclog.Log // with no rate limit
	log, jobLog *slog.Logger  // each with its own
	queue       string
	events      *asynclog.Backlog[Event] // nil if there is no OnEvent
}

func newReporter(log *slog.Logger, queue string, onEvent func(Event)) *reporter {
	output := asynclog.New(log)
	r := &reporter{output: output, log: output.Limit(1), jobLog: output.Limit(jobLines), queue: queue}
	if onEvent == nil {
		return r
	}
	r.events = &asynclog.Backlog[Event]{
		Limit: maxBacklog,
		Handle: func(e Event) {
			defer func() {
				if p := recover(); p != nil {
					r.log.Error("Config.OnEvent panicked", slog.Any("error", newPanicError(p)))
				}
			}()
			onEvent(e)
		},
		Lost: func(n int) { output.Warn("events dropped, since Config.OnEvent is too slow", slog.Int("dropped", n)) },
	}
	return r
}

// event reports one that is about no message. It never blocks.
func (r *reporter) event(kind EventKind, duration time.Duration, err error) {
	subject{reporter: r}.event(kind, duration, err)
}

// flush waits for the backlogs to be delivered, but not for a callback or a logger that is stuck.
func (r *reporter) flush() {
	var flushes sync.WaitGroup
	if r.events != nil {
		flushes.Go(r.events.Wait)
	}
	r.output.Flush()
	flushes.Wait()
}

// subject is a message as events name it.
type subject struct {
	*reporter
	id        string
	count     int
	mayBeLast bool // receive, so that a line may be the last trace of it
}

func (r *run) about(m *settle.Message) subject {
	return subject{r.report, m.ID, m.EventCount(), r.rules().MayBeLastReceive(m.Receives)}
}

func (s subject) event(kind EventKind, duration time.Duration, err error) {
	s.report(Event{Kind: kind, Duration: duration, Err: err})
}

// report never blocks.
func (s subject) report(e Event) {
	if e.Err != nil || e.Kind == EventMoved {
		s.write(e)
	}
	if s.events != nil {
		e.Time, e.Queue, e.MessageID, e.ReceiveCount = time.Now(), s.queue, s.id, s.count
		s.events.Add(e)
	}
}

func (s subject) write(e Event) {
	line, ok := logLines[e.Kind]
	log := s.log
	switch {
	case !ok, e.Kind == EventCopyFailed && errors.Is(e.Err, settle.ErrDeniedBefore):
		return
	case line.perJob && s.mayBeLast, e.Kind == EventDeadLettered:
		log = s.output.Logger
	case line.perJob:
		log = s.jobLog
	}
	var attrs []any // as slog takes them
	if e.Err != nil && e.Kind != EventDeferred {
		attrs = append(attrs, slog.Any("error", e.Err))
	}
	attrs = append(attrs, s.attrs()...)
	if !e.NextRun.IsZero() {
		attrs = append(attrs, slog.Time("next_run", e.NextRun), slog.Duration("retry_in", time.Until(e.NextRun).Round(time.Second)))
	}
	log.Log(context.Background(), line.level, line.text, attrs...)
}

func (s subject) attrs() []any {
	if s.id == "" {
		return nil
	}
	return []any{slog.String("message_id", s.id), slog.Int("receive_count", s.count)}
}
