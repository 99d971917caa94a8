package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/worker/internal/intake"
	"github.com/holdfast/holdfast/worker/internal/slots"
)

// Worker consumes one queue. Its methods are safe for concurrent use.
type Worker struct {
	client Client
	handle func(context.Context, []*Message) []error // one for each message
	cfg    Config
	batch  BatchConfig
	ref    queueref.Ref
	report *reporter

	// These outlast a Run.
	slots      *slots.Queue
	pause      intake.Pause
	protection protection
	running    runningCalls

	mu        sync.Mutex
	current   *run
	drainNext bool // Drain came while no Run was active
}

var errNilHandler = errors.New("worker: the handler is nil")

// New checks cfg and returns a worker. It calls nothing.
func New(client Client, h Handler, cfg Config) (*Worker, error) {
	if h == nil {
		return nil, errNilHandler
	}
	return newWorker(client, cfg, BatchConfig{}, func(ctx context.Context, messages []*Message) []error {
		return []error{h(ctx, messages[0])}
	})
}

func newWorker(client Client, cfg Config, batch BatchConfig, handle func(context.Context, []*Message) []error) (*Worker, error) {
	switch {
	case client == nil || isNilPointer(client):
		return nil, errors.New("worker: the client is nil")
	case isNilPointer(cfg.Protector):
		return nil, fmt.Errorf("worker: Config.Protector is a nil %T: for no protection, leave it unset", cfg.Protector)
	case isNilPointer(cfg.Sender):
		return nil, fmt.Errorf("worker: Config.Sender is a nil %T: leave it unset", cfg.Sender)
	}
	ref, err := queueref.Parse(cfg.Queue)
	if err != nil {
		return nil, fmt.Errorf("worker: Config.Queue %w", err)
	}
	if cfg, err = cfg.withDefaults(); err != nil {
		return nil, err
	}
	if sender, ok := client.(Sender); ok && cfg.Sender == nil {
		cfg.Sender = sender
	}
	if cfg.NoCopies {
		cfg.Sender = nil
	}
	if sdk, ok := client.(*sqs.Client); ok && sdk.Options().Region+ref.Region == "" {
		return nil, errors.New("worker: neither the client nor Config.Queue names a Region: set AWS_REGION")
	}
	return &Worker{
		client: client, handle: handle, cfg: cfg, batch: batch, ref: ref,
		report:     newReporter(cfg.Logger.With(slog.String("queue", ref.Name)), ref.Name, cfg.OnEvent),
		slots:      cfg.Slots.pool.NewQueue(cfg.Priority, cfg.Concurrency),
		protection: protection{protector: cfg.Protector},
		running:    runningCalls{calls: map[*call]struct{}{}},
	}, nil
}

// isNilPointer finds a nil pointer in an interface of any type, which is itself not nil.
func isNilPointer(v any) bool {
	value := reflect.ValueOf(v)
	return value.Kind() == reflect.Pointer && value.IsNil()
}

// Run receives and handles messages until ctx ends or [Worker.Drain] is called,
// and returns once every message is settled. After ctx ends, jobs have
// [Config.ShutdownGrace] to finish; then they are cancelled and handed back.
//
// Run returns nil after such a stop, or [ErrAbandoned]. A missing queue or denied
// access is an error only before the first poll succeeds. From then on Run
// outlasts every fault, and [Worker.Health] tells of lasting ones. It may be
// called again after it has returned.
func (w *Worker) Run(ctx context.Context) error {
	r, err := w.begin(ctx)
	if r == nil {
		return err
	}
	defer w.end(r)

	if err := r.serve(); err != nil {
		return fmt.Errorf("worker: %w", err)
	}
	if w.slots.Counts().Own.Abandoned > 0 {
		return ErrAbandoned
	}
	return nil
}

// Drain makes the current Run take no more work, and waits for it to return.
// Jobs may go on for as long as ctx does. When ctx ends first, Drain cancels
// them, waits for their messages to be handed back, and returns ctx's error.
// Of several drains and a ShutdownGrace, the earliest deadline holds.
//
// If no Run is active, Drain returns nil at once, and so does the next Run.
func (w *Worker) Drain(ctx context.Context) error {
	w.mu.Lock()
	r := w.current
	w.drainNext = r == nil
	w.mu.Unlock()
	if r == nil {
		return nil
	}
	defer r.stop.Begin(ctx)()
	<-r.done
	if r.stop.CutShort() {
		return ctx.Err()
	}
	return nil
}

func (w *Worker) currentRun() *run {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.current
}

// begin returns the new current run, or nil if there is to be none.
func (w *Worker) begin(ctx context.Context) (*run, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current != nil {
		return nil, ErrRunning
	}
	if w.drainNext || ctx.Err() != nil {
		w.drainNext = false
		return nil, nil
	}
	w.current = newRun(ctx, w)
	return w.current, nil
}

func (w *Worker) end(r *run) {
	r.close()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.current = nil
	close(r.done)
}
