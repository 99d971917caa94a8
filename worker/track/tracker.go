package track

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/worker"
)

const (
	// defaultRemember is SQS's longest retention, and so the longest that a duplicate can wait in a queue.
	defaultRemember = 14 * 24 * time.Hour
	// minRemember outlasts the duplicates that lost replies and lost leases make.
	minRemember = time.Hour
	// defaultClaim lets a job ride out a database's failover of a minute.
	defaultClaim = 2 * time.Minute
	// minClaim leaves room for claimMargin and a few failed saves.
	minClaim = time.Minute
)

var (
	// ErrCancelled is the [context.Cause] with which a handler is cancelled after [Tracker.Cancel].
	ErrCancelled = errors.New("track: the job was cancelled")

	// ErrDone is returned by [Tracker.Cancel] for a job that has finished. A duplicate of such a job is discarded with it.
	ErrDone = errors.New("track: the job is already done")

	errNoKey = errors.New("track: the job's key is empty")
)

// Config sets up a [Tracker]. Only Name is required; zero means the default.
type Config struct {
	// Name keeps this tracker's keys apart from others in the store: trackers with one Name
	// share their keys. The queue's name is a good one. It has up to 256 bytes, and no / or #.
	Name string

	// Key returns the key of a message's job, and is called concurrently. If it is nil or
	// returns "", the key is the attribute holdfast-key, or else [worker.Message.ID].
	Key func(*worker.Message) string

	// Remember is how long a [Done] job is kept, and so how long its duplicates are dropped.
	// The default is 14 days, and the least is an hour. Other jobs are kept for 28 days.
	Remember time.Duration

	// Claim is how long a run holds its job after each save. After a crash the job waits that
	// long, and a running job survives 40 s less than that without the store.
	// The default is 2 minutes, and the least is one.
	Claim time.Duration
}

// Tracker keeps the records of jobs. Its methods are safe for concurrent use.
type Tracker struct {
	store   Store
	cfg     Config
	machine string

	id   string   // starts the owner token of each of its runs
	runs sync.Map // has the owner token of each run that has not ended
}

// New checks cfg and returns a tracker. It calls nothing.
func New(store Store, cfg Config) (*Tracker, error) {
	cfg.Name = strings.TrimSpace(cfg.Name)
	cfg.Remember, cfg.Claim = cmp.Or(cfg.Remember, defaultRemember), cmp.Or(cfg.Claim, defaultClaim)
	switch {
	case store == nil:
		return nil, errors.New("track: the store is nil")
	case cfg.Name == "":
		return nil, errors.New("track: Config.Name is required: the queue's name is a good one")
	case !storable(cfg.Name) || strings.ContainsAny(cfg.Name, "/#"):
		return nil, fmt.Errorf("track: Config.Name %.300q must be text of up to %d bytes, with no / or #: use the queue's name, not its URL", cfg.Name, maxKey)
	case cfg.Remember < minRemember:
		return nil, fmt.Errorf("track: Config.Remember is %v, and must be at least an hour", cfg.Remember)
	case cfg.Claim < minClaim:
		return nil, fmt.Errorf("track: Config.Claim is %v, and must be at least a minute", cfg.Claim)
	}
	machine, _ := os.Hostname() // it is only shown, so a job can do without
	return &Tracker{store: store, cfg: cfg, machine: machine, id: rand.Text()}, nil
}

// State is where a job stands.
type State string

// The states of a job.
const (
	Unknown   State = "unknown"   // no worker has seen it yet, or its record has expired
	Waiting   State = "waiting"   // it will run again: after a failure, a Defer, a move or a crash
	Running   State = "running"   // a run holds its claim
	Done      State = "done"      // its handler returned nil
	Failed    State = "failed"    // it was discarded or dead-lettered; it runs again if it is sent again
	Cancelled State = "cancelled" // it will never run again
)

// Job describes a job as it was last saved. Later releases may add fields.
type Job struct {
	State State
	// Note is what the handler last gave to [worker.Note].
	Note string
	// LastError is the text of its latest failure, cut to 1 KiB. A later success does not clear it.
	LastError string
	// Machine is the host name, and MessageID the [worker.Message.ID], of its latest run.
	Machine, MessageID string
	// Runs counts the times that it has started.
	Runs int
	// Started is when its first run began, and Updated is when its record was last saved.
	Started, Updated time.Time
}

// Job returns the job with the given key. If there is no record, its State is [Unknown] and the error is nil.
func (t *Tracker) Job(ctx context.Context, key string) (Job, error) {
	e := t.entry(key)
	if err := e.load(ctx); err != nil {
		return Job{State: Unknown}, err
	}
	return e.job.describe(time.Now()), nil
}

// Cancel makes sure that the job with the given key never starts again, even if no worker has
// seen it yet. It returns [ErrDone] if the job has finished, and nil if it was already cancelled.
//
// It does not wait for a running job. That job's handler is cancelled with [ErrCancelled] within
// about 10 s, and the job is [Running] until it returns. If it returns nil, the job is [Done].
func (t *Tracker) Cancel(ctx context.Context, key string) error {
	if key == "" {
		return errNoKey
	}
	e := t.entry(key)
	err := e.update(ctx, func(job *jobData, _ time.Time) bool {
		if job.State == Done || job.Cancel {
			return false
		}
		if job.Cancel = true; job.State != Running {
			job.State = Cancelled
		}
		return true
	})
	if err == nil && e.job.State == Done {
		return ErrDone
	}
	return err
}
