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
)

// errOpaque marks a fleet whose state no retry will reveal.
var errOpaque = errors.New("the service's deployments cannot be followed")

// watch surveys the fleet for reasons to yield, for as long as the machine is in use.
func (g *Guard) watch(ctx context.Context) {
	var chooser chooser
	interval, failures := firstSurvey, 0
	last := time.Now()
	for wait := rand.N(firstSurvey); backoff.Sleep(ctx, wait); wait = backoff.Jitter(interval) {
		if !g.usedSince(last) {
			continue
		}
		last = time.Now()
		seen, err := g.look(ctx, &chooser)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			interval, failures = max(surveyInterval, time.Duration(seen.size)*g.platform.surveySpacing()), 0
			g.update(func(s *state) { s.outlook = seen })
		case awserr.Denied(err) || errors.Is(err, errOpaque) || failures+1 >= blindAfter:
			interval = blindInterval
			g.log.Warn("protect: cannot read the fleet's state, so deployments and scale-in will wait for MaxHold", "error", err)
			g.update(func(s *state) { s.outlook = outlook{size: s.outlook.size, blind: true} })
		default:
			failures++
			interval = min(interval+surveyInterval, blindInterval)
			g.log.Warn("protect: reading the fleet's state failed; will retry", "error", err)
		}
	}
}

// usedSince is false for an idle machine, which is unprotected and has nothing to yield.
func (g *Guard) usedSince(t time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := &g.state
	return g.kind != KindNone && (s.holders+s.acquiring+s.readying > 0 || s.idleSince.After(t) || s.outlook.verdict.cause != "")
}

func (g *Guard) look(ctx context.Context, chooser *chooser) (outlook, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	f, err := g.platform.survey(ctx)
	if err != nil {
		return outlook{}, err
	}
	verdict := chooser.choose(time.Now(), f, func() []string {
		ids, err := g.platform.cohort(ctx)
		if err != nil {
			g.log.Warn("protect: cannot list the fleet, so more machines may yield than need to", "error", err)
		}
		return ids
	})
	return outlook{size: f.size, verdict: verdict, progressed: chooser.progressed, warmUp: f.warmUp}, nil
}
