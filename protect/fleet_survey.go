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
	// closeSurveyInterval takes its place while an old machine waits for the new
	// ones to start. What they do then decides whether it takes another job.
	closeSurveyInterval = 20 * time.Second
	// firstSurveySpread spreads out the first surveys of a thousand machines that
	// start at once and do not yet know how many they are.
	firstSurveySpread = 2 * time.Minute
	// unreadableInterval finds a permission that was added later, at little cost.
	unreadableInterval = 15 * time.Minute
	// unreadableAfter failures in a row span about an hour. A shorter outage must not
	// cut MaxHold, which would make a whole fleet yield at once.
	unreadableAfter = 10
	// readTimeout allows for a survey's four calls to be slow, or to be retried by the SDK.
	readTimeout = time.Minute
	// firstSurveyTimeout is ample for two calls that succeed at once.
	firstSurveyTimeout = 2 * time.Second
)

// errUnreadable marks a fleet whose state no retry will reveal.
var errUnreadable = errors.New("the service's deployments cannot be followed")

// surveyor surveys the fleet for reasons to yield.
type surveyor struct {
	*Guard
	reader   fleetReader
	chooser  chooser
	interval time.Duration // 0 until a survey has ended
	failures int
}

// firstSurvey makes the first survey before any work is taken, since a task that starts
// during a deployment is likely to be refused. It does not hold up the start for long.
func (sv *surveyor) firstSurvey(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, firstSurveyTimeout)
	defer cancel()
	switch err := sv.survey(ctx); {
	case isPermanent(err):
		sv.markUnreadable(err)
	case awserr.Code(err) == "ThrottlingException": // many tasks are starting, as in a deployment
		sv.update(func(s *state) { s.expectRefusal = true })
	case err != nil:
		sv.log.Warn("protect: reading the fleet's state failed; will retry", "error", err)
	}
}

// run goes on surveying until ctx ends.
func (sv *surveyor) run(ctx context.Context) {
	wait := backoff.Jitter(sv.interval)
	if sv.interval == 0 {
		sv.interval, wait = firstSurveySpread, rand.N(firstSurveySpread)
	}
	for last := time.Now(); backoff.Sleep(ctx, wait); wait = backoff.Jitter(sv.interval) {
		if !sv.needsSurvey(last) {
			continue
		}
		last = time.Now()
		switch err := sv.survey(ctx); {
		case err == nil || ctx.Err() != nil:
		case isPermanent(err) || sv.failures+1 >= unreadableAfter:
			sv.markUnreadable(err)
		default:
			sv.failures++
			sv.interval = min(sv.interval+surveyInterval, unreadableInterval)
			sv.log.Warn("protect: reading the fleet's state failed; will retry", "error", err)
		}
	}
}

// needsSurvey is false for an instance that has been idle since the last survey: it
// is unprotected, and has nothing to yield. An idle task must still learn that it is
// old, since ECS may then refuse it protection, or keep it running through a bake.
func (sv *surveyor) needsSurvey(last time.Time) bool {
	sv.mu.Lock()
	defer sv.mu.Unlock()
	s := &sv.state
	if sv.kind == KindECS && !s.yield.fleet.unreadable {
		return true
	}
	return s.holders.count()+s.inAcquire+s.inReady > 0 || s.idleSince.After(last) || s.yield.fleet.reason.cause != ""
}

func (sv *surveyor) survey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	f, err := sv.reader.survey(ctx)
	if err != nil {
		return err
	}
	now := time.Now()
	why := sv.chooser.choose(now, f, func() []string {
		ids, err := sv.reader.peers(ctx)
		if err != nil {
			sv.log.Warn("protect: cannot list the fleet, so more machines may yield than need to", "error", err)
		}
		return ids
	})
	interval := surveyInterval
	if sv.chooser.rollout.inDoubt(f) && f.current < f.desired {
		interval = closeSurveyInterval
	}
	sv.interval, sv.failures = max(interval, time.Duration(f.size)*sv.reader.surveySpacing()), 0
	sv.update(func(s *state) {
		s.applySurvey(fleetView{
			size: f.size, steadySize: min(f.desired, f.old+f.current),
			refusalLikely: f.refusalLikely, superseded: f.superseded, warmUp: f.warmUp,
			reason: why, progressed: sv.chooser.progressed, stalled: sv.chooser.rollout.stalled(now, f),
		})
	})
	return nil
}

func (sv *surveyor) markUnreadable(err error) {
	sv.interval = unreadableInterval
	sv.log.Warn("protect: cannot read the fleet's state, so deployments and scale-in will wait for the max hold", "error", err)
	sv.update(func(s *state) { s.applySurvey(fleetView{size: s.yield.fleet.size, unreadable: true}) })
}

func isPermanent(err error) bool { return awserr.Denied(err) || errors.Is(err, errUnreadable) }
