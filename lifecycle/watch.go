package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/instance"
)

// maxMetadataGap is how late a read of metadata may be before a whole visit to the warm pool could have gone unseen.
const maxMetadataGap = 10 * time.Second

// watcher keeps the status current. Metadata and the API each have a loop, so that
// a throttled API never delays a Spot notice.
type watcher struct {
	self             *instance.Instance
	interval         time.Duration
	log, faultLog    *slog.Logger
	describeRequests chan struct{}

	// Only the metadata loop uses these.
	targetRead, lastWithoutNotice time.Time
	lastReadFailed, rebalanced    bool

	mu      sync.Mutex
	current status
	updated chan struct{}
}

// newWatcher reads metadata once, so that the first decision knows of a notice.
func newWatcher(ctx context.Context, r *runner, member instance.Member) *watcher {
	now := time.Now()
	w := &watcher{
		self: r.self, interval: r.cfg.PollInterval, log: r.log, faultLog: r.faultLog, describeRequests: make(chan struct{}, 1),
		targetRead: now, lastWithoutNotice: now, current: status{}.withMember(member, now, now), updated: make(chan struct{}),
	}
	w.readMetadata(ctx)
	// Just after a start, metadata may still name the previous target state.
	w.current.leavingPerMetadata = isTerminal(w.current.target) && !isPending(member.State)
	return w
}

// start runs both loops until stop is called, whatever becomes of ctx: a hook
// must be seen and answered while cancelled services wind down too.
func (w *watcher) start(ctx context.Context) (stop func()) {
	return background(context.WithoutCancel(ctx), w.followAPI, func(ctx context.Context) {
		for backoff.Sleep(ctx, w.interval) {
			if w.readMetadata(ctx) {
				w.describeNow()
			}
		}
	})
}

// status returns what is known, and a channel that is closed when there may be more.
func (w *watcher) status() (status, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.current, w.updated
}

// await returns once done holds or ctx has ended, with the status at that time.
func (w *watcher) await(ctx context.Context, done func(status) bool) status {
	for {
		s, updated := w.status()
		if done(s) {
			return s
		}
		select {
		case <-updated:
		case <-ctx.Done():
			return s
		}
	}
}

func (w *watcher) update(change func(status) status) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.current = change(w.current)
	close(w.updated)
	w.updated = make(chan struct{})
}

// describeNow makes the API loop call without waiting for its interval.
func (w *watcher) describeNow() {
	select {
	case w.describeRequests <- struct{}{}:
	default:
	}
}

func (w *watcher) setHeartbeating(heartbeating bool) {
	w.update(func(s status) status { s.heartbeating = heartbeating; return s })
}

// readMetadata reports whether there is reason to ask the API. A failed read keeps the last values.
func (w *watcher) readMetadata(ctx context.Context) (askAPI bool) {
	last, _ := w.status()
	spot, spotErr := w.readNotice(ctx, last.spot)
	before, now := w.targetRead, time.Now()
	target, targetErr := w.self.Target(ctx)
	if targetErr == nil {
		w.targetRead = now
	} else {
		target = last.target
	}
	err := cmp.Or(spotErr, targetErr, w.reportRebalance(ctx))
	if err != nil && w.lastReadFailed && ctx.Err() == nil {
		w.faultLog.Warn("instance metadata keeps failing: a Spot notice may be missed, and a termination seen late", "error", err)
	}
	metadataFailing := targetErr != nil && w.lastReadFailed
	w.lastReadFailed = err != nil
	if spot != last.spot || target != last.target || metadataFailing != last.metadataFailing {
		w.update(func(s status) status {
			s.spot, s.metadataFailing = spot, metadataFailing
			return s.withTarget(target, before, now)
		})
	}
	// Round(0) reads the wall clock, which unlike the monotonic one counts a hibernation.
	resumed := targetErr == nil && time.Now().Round(0).Sub(before.Round(0)) > w.interval+maxMetadataGap
	return target != last.target || metadataFailing && !last.metadataFailing || resumed
}

func (w *watcher) followAPI(ctx context.Context) {
	asked, failures := time.Now(), 0
	for {
		s, _ := w.status()
		pause := backoff.Jitter(s.describeInterval(time.Now(), w.interval))
		if failures > 0 {
			pause = backoff.Delay(failures, fallbackInterval)
		}
		if !sleep(ctx, pause, w.describeRequests) {
			return
		}
		now := time.Now()
		member, err := w.describe(ctx)
		if err != nil {
			if failures++; failures > 1 && ctx.Err() == nil {
				w.faultLog.Warn("cannot read the instance's lifecycle state", "error", err)
			}
			w.update(func(s status) status { s.apiFailing = true; return s })
			continue
		}
		if member.State != s.state {
			w.log.Info("lifecycle state changed", "from", s.state, "to", member.State)
		}
		w.update(func(s status) status { s.apiFailing = false; return s.withMember(member, asked, now) })
		asked, failures = now, 0
	}
}

// describe believes that the instance is in no group only if metadata explains why.
func (w *watcher) describe(ctx context.Context) (instance.Member, error) {
	member, err := w.self.Describe(ctx)
	switch s, _ := w.status(); {
	case !errors.Is(err, instance.ErrNoGroup):
		return member, err
	case isTerminal(s.target) || isTerminal(s.state):
		return instance.Member{State: types.LifecycleStateTerminated}, nil
	case s.target == types.LifecycleStateDetached || s.target == "" && s.group == "":
		return instance.Member{}, nil
	}
	return member, err
}
