package fleettest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/worker"
)

// afterGrace is how long a worker's Run may go on after its ShutdownGrace.
const afterGrace = 9 * time.Second

// mistakeKind orders mistakes with causes ahead of their effects.
type mistakeKind int

const (
	serviceFailed mistakeKind = iota
	stopIgnored
	graceTooLong
	noticeIgnored
	hookTimedOut
	unprotected
	jobLost
	refreshFailed
	neverReturned
	stuck
	clockFrozen
)

type mistake struct {
	kind mistakeKind
	text string
}

func (f *Fleet) fail(kind mistakeKind, format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.note(kind, format, args...)
}

// note is fail for a caller that holds mu.
func (f *Fleet) note(kind mistakeKind, format string, args ...any) {
	f.found = append(f.found, mistake{kind, fmt.Sprintf(format, args...)})
}

// broken reports whether there is no point in waiting for anything more.
func (f *Fleet) broken() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.closing || len(f.found) > 0
}

// mistakes returns the first of each kind, since every machine makes the same ones.
func (f *Fleet) mistakes() []mistake {
	f.mu.Lock()
	defer f.mu.Unlock()
	found := slices.Clone(f.found)
	slices.SortStableFunc(found, func(a, b mistake) int { return int(a.kind - b.kind) })
	return slices.CompactFunc(found, func(a, b mistake) bool { return a.kind == b.kind })
}

// judge finds the mistakes in the record, once every machine has stopped.
func (f *Fleet) judge() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.found = append(f.found, f.platform.mistakes()...)
	for _, p := range f.processes {
		f.judgeStop(p)
	}
	for _, s := range f.steps {
		f.judgeStep(s)
	}
}

func (f *Fleet) judgeStop(p *process) {
	if !p.returned {
		f.note(neverReturned, "%s never returned, although its ctx had ended %v before", p.service, returnGrace)
	}
	if !p.killed || p.sigterm.IsZero() || p.stoppedBy == byCrash {
		return
	}
	allowed := p.died.Sub(p.sigterm)
	for _, s := range f.steps {
		if s.process == p && s.sawStop() && s.stopDeadline.Add(afterGrace).After(p.died) {
			f.note(graceTooLong, "the grace is longer than the platform allows: %s gave the job %.100q %v to finish, and was killed %v after SIGTERM. "+
				"Keep worker.Config.ShutdownGrace at least %v below the stop timeout, which is Config.StopTimeout here",
				p.service, s.body, s.stopDeadline.Sub(p.sigterm), allowed, afterGrace)
			return
		}
	}
	f.note(stopIgnored, "the stop is ignored: %s was still running %v after SIGTERM, and was killed. "+
		"Pass its ctx to lifecycle.Run or Worker.Run, and return when that does", p.service, allowed)
}

func (f *Fleet) judgeStep(s *step) {
	switch p := s.process; {
	case !s.cutByStop():
	case s.lost():
		f.note(jobLost, "a job is lost: %.100q was cut short, and its message was deleted. The handler must return an error when its ctx ends", s.body)
	case p.stoppedBy == byPlatform:
		f.note(unprotected, "the guard is left out: a deployment or a scale-in killed the job %.100q, because its machine was not protected. "+
			"Call protect.Detect in %s, and set worker.Config.Protector to its result", s.body, p.service)
	case p.stoppedBy == bySpot && f.cfg.Platform == ASG && !s.sawStop():
		f.note(noticeIgnored, "the Spot notice is ignored: the job %.100q was still running when its instance went. Run the worker under lifecycle.Run in %s", s.body, p.service)
	}
}

// cutByStop reports whether the step was cut short by the worker's stop or the machine's death.
func (s *step) cutByStop() bool {
	return !s.cutAt.IsZero() && (errors.Is(s.cause, worker.ErrShutdown) || s.cutAt.Equal(s.process.died))
}

// sawStop reports whether the worker began to stop during the step, while the machine lived.
func (s *step) sawStop() bool { return !s.stopBegan.IsZero() && s.stopBegan.Before(s.process.died) }
