package protect

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// surveyInterval is a small part of a long job. It is the time between one
	// machine's surveys in a small fleet.
	surveyInterval = time.Minute
	// firstSurvey spreads out a thousand machines that start at once and do not
	// yet know how many they are.
	firstSurvey = 2 * time.Minute
	// blindInterval finds a permission that was added later, at little cost.
	blindInterval = 15 * time.Minute
	// blindAfter failures in a row span about an hour. A shorter outage must not
	// cut MaxHold, which would make a whole fleet yield at once.
	blindAfter = 10
	// readTimeout allows for the SDK's retries of a survey's calls.
	readTimeout = 20 * time.Second
	// glanceTimeout is ample for two calls that succeed at once.
	glanceTimeout = 2 * time.Second
)

// errOpaque marks a fleet whose state no retry will reveal.
var errOpaque = errors.New("the service's deployments cannot be followed")

// watcher surveys the fleet for reasons to yield.
type watcher struct {
	*Guard
	chooser  chooser
	interval time.Duration // 0 until a survey has ended
	failures int
}

// glance makes the first survey before any work is taken, since a task that starts
// during a deployment is likely to be refused. It does not hold up the start for long.
func (w *watcher) glance(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	switch err := w.survey(ctx); {
	case isLasting(err):
		w.goBlind(err)
	case awserr.Code(err) == "ThrottlingException": // many tasks are starting, as in a deployment
		w.update(func(s *state) { s.unproven = true })
	case err != nil:
		w.log.Warn("protect: reading the fleet's state failed; will retry", "error", err)
	}
}

// watch goes on surveying for as long as the machine is in use.
func (w *watcher) watch(ctx context.Context) {
	wait := backoff.Jitter(w.interval)
	if w.interval == 0 {
		w.interval, wait = firstSurvey, rand.N(firstSurvey)
	}
	for last := time.Now(); backoff.Sleep(ctx, wait); wait = backoff.Jitter(w.interval) {
		if !w.usedSince(last) {
			continue
		}
		last = time.Now()
		switch err := w.survey(ctx); {
		case err == nil || ctx.Err() != nil:
		case isLasting(err) || w.failures+1 >= blindAfter:
			w.goBlind(err)
		default:
			w.failures++
			w.interval = min(w.interval+surveyInterval, blindInterval)
			w.log.Warn("protect: reading the fleet's state failed; will retry", "error", err)
		}
	}
}

// usedSince is false for an idle machine, which is unprotected and has nothing to yield.
func (w *watcher) usedSince(t time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &w.state
	inUse := s.holders+s.acquiring+s.readying > 0 || s.idleSince.After(t)
	return w.kind != KindNone && (inUse || s.outlook.contested || s.outlook.verdict.cause != "")
}

func (w *watcher) survey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	f, err := w.platform.survey(ctx)
	if err != nil {
		return err
	}
	verdict := w.chooser.choose(time.Now(), f, func() []string {
		ids, err := w.platform.cohort(ctx)
		if err != nil {
			w.log.Warn("protect: cannot list the fleet, so more machines may yield than need to", "error", err)
		}
		return ids
	})
	w.interval, w.failures = max(surveyInterval, time.Duration(f.size)*w.platform.surveySpacing()), 0
	w.update(func(s *state) {
		s.see(outlook{size: f.size, contested: f.contested, verdict: verdict, progressed: w.chooser.progressed, warmUp: f.warmUp})
	})
	return nil
}

func (w *watcher) goBlind(err error) {
	w.interval = blindInterval
	w.log.Warn("protect: cannot read the fleet's state, so deployments and scale-in will wait for MaxHold", "error", err)
	w.update(func(s *state) { s.see(outlook{size: s.outlook.size, blind: true}) })
}

func isLasting(err error) bool { return awserr.Denied(err) || errors.Is(err, errOpaque) }
