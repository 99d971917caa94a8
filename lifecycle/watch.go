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

// maxGap is how late a read of metadata may be before a whole visit to the warm pool could have gone unseen.
const maxGap = 10 * time.Second

// watcher keeps a view current. Metadata and the API each have a loop, so that
// a throttled API never delays a Spot notice.
type watcher struct {
	self        *instance.Instance
	interval    time.Duration
	log, faults *slog.Logger
	prompts     chan struct{}

	// The metadata loop's own.
	targetRead, noNotice time.Time
	failing, rebalanced  bool

	mu      sync.Mutex
	current view
	updated chan struct{}
}

// newWatcher reads metadata once, so that the first decision knows of a notice.
func newWatcher(ctx context.Context, m *machine, member instance.Member) *watcher {
	now := time.Now()
	w := &watcher{
		self: m.self, interval: m.cfg.PollInterval, log: m.log, faults: m.faults, prompts: make(chan struct{}, 1),
		targetRead: now, noNotice: now, current: view{}.withMember(member, now, now), updated: make(chan struct{}),
	}
	w.readMetadata(ctx)
	// Just after a start, metadata may still name where the instance was bound before.
	w.current.ahead = isTerminal(w.current.target) && !isPending(member.State)
	return w
}

// start runs both loops until stop is called, whatever becomes of ctx: a hook
// must be seen and answered while cancelled services wind down too.
func (w *watcher) start(ctx context.Context) (stop func()) {
	return background(context.WithoutCancel(ctx), w.followAPI, func(ctx context.Context) {
		for backoff.Sleep(ctx, w.interval) {
			if w.readMetadata(ctx) {
				w.prompt()
			}
		}
	})
}

// view returns what is known, and a channel that is closed when there may be more.
func (w *watcher) view() (view, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.current, w.updated
}

// await returns once done holds or ctx has ended, with the view at that time.
func (w *watcher) await(ctx context.Context, done func(view) bool) view {
	for {
		v, updated := w.view()
		if done(v) {
			return v
		}
		select {
		case <-updated:
		case <-ctx.Done():
			return v
		}
	}
}

func (w *watcher) update(change func(view) view) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.current = change(w.current)
	close(w.updated)
	w.updated = make(chan struct{})
}

// prompt has the API asked now.
func (w *watcher) prompt() {
	select {
	case w.prompts <- struct{}{}:
	default:
	}
}

func (w *watcher) setHeld(held bool) {
	w.update(func(v view) view { v.held = held; return v })
}

// readMetadata reports whether there is reason to ask the API. A failed read leaves the view's facts as they were.
func (w *watcher) readMetadata(ctx context.Context) (prompt bool) {
	last, _ := w.view()
	spot, spotErr := w.readNotice(ctx, last.spot)
	before, now := w.targetRead, time.Now()
	target, targetErr := w.self.Target(ctx)
	if targetErr == nil {
		w.targetRead = now
	} else {
		target = last.target
	}
	err := cmp.Or(spotErr, targetErr, w.reportRebalance(ctx))
	if err != nil && w.failing && ctx.Err() == nil {
		w.faults.Warn("instance metadata keeps failing: a Spot notice may be missed, and a termination seen late", "error", err)
	}
	blind := targetErr != nil && w.failing
	w.failing = err != nil
	if spot != last.spot || target != last.target || blind != last.blind {
		w.update(func(v view) view {
			v.spot, v.blind = spot, blind
			return v.withTarget(target, before, now)
		})
	}
	// Round(0) reads the wall clock, which unlike the monotonic one counts a hibernation.
	resumed := targetErr == nil && time.Now().Round(0).Sub(before.Round(0)) > w.interval+maxGap
	return target != last.target || blind && !last.blind || resumed
}

func (w *watcher) followAPI(ctx context.Context) {
	asked, failures := time.Now(), 0
	for {
		v, _ := w.view()
		pause := backoff.Jitter(v.pause(time.Now(), w.interval))
		if failures > 0 {
			pause = backoff.Delay(failures, blindPause)
		}
		if !sleep(ctx, pause, w.prompts) {
			return
		}
		now := time.Now()
		member, err := w.describe(ctx)
		if err != nil {
			if failures++; failures > 1 && ctx.Err() == nil {
				w.faults.Warn("cannot read the instance's lifecycle state", "error", err)
			}
			w.update(func(v view) view { v.unsure = true; return v })
			continue
		}
		if member.State != v.state {
			w.log.Info("lifecycle state changed", "from", v.state, "to", member.State)
		}
		w.update(func(v view) view { v.unsure = false; return v.withMember(member, asked, now) })
		asked, failures = now, 0
	}
}

// describe believes that the instance is in no group only if metadata explains why.
func (w *watcher) describe(ctx context.Context) (instance.Member, error) {
	member, err := w.self.Describe(ctx)
	switch v, _ := w.view(); {
	case !errors.Is(err, instance.ErrNoGroup):
		return member, err
	case isTerminal(v.target) || isTerminal(v.state):
		return instance.Member{State: types.LifecycleStateTerminated}, nil
	case v.target == types.LifecycleStateDetached || v.target == "" && v.group == "":
		return instance.Member{}, nil
	}
	return member, err
}
