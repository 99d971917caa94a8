package ecsemu

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

func (s *Service) schedule(ctx context.Context) {
	ticker := time.NewTicker(s.cluster.opts.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-s.wake:
		}
		s.pass()
	}
}

// pass moves the service toward its desired count of primary tasks.
func (s *Service) pass() {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	current, old := s.survey()
	primary := s.deployments[0]

	// Scale-in takes tasks that have not started, and then the oldest.
	surplus := len(current) - s.desired
	for _, state := range []State{Pending, Running} {
		for _, t := range current {
			if surplus > 0 && t.State == state && s.stoppable(t) {
				s.retire(t)
				surplus--
			}
		}
	}

	spare := -ceilPercent(s.desired, s.cfg.MinPercent)
	for _, d := range s.deployments {
		spare += d.healthy
	}
	for _, t := range old {
		if healthy := s.healthy(t); s.stoppable(t) && (spare > 0 || !healthy) {
			s.retire(t)
			if healthy {
				spare--
			}
		}
	}

	missing := s.desired - len(current)
	if len(s.deployments) > 1 {
		missing = min(missing, s.desired*s.cfg.MaxPercent/100-s.count(Pending)-s.count(Running)-s.count(Stopping))
	}
	for range missing {
		s.launch(primary)
	}

	s.deployments = slices.DeleteFunc(s.deployments, func(d *deployment) bool {
		return d != primary && d.tasks[Pending]+d.tasks[Running]+d.tasks[Stopping] == 0
	})
}

// survey brings protection and health up to date, and returns the tasks that are not on their way out.
func (s *Service) survey() (current, old []*task) {
	s.live = slices.DeleteFunc(s.live, func(t *task) bool { return t.State == Stopped })
	for _, d := range s.deployments {
		d.healthy = 0
	}
	for _, t := range s.live {
		t.expire()
		if t.doomed || t.State == Stopping {
			continue
		}
		if s.healthy(t) {
			t.deployment.healthy++
		}
		if t.deployment == s.deployments[0] {
			current = append(current, t)
		} else {
			old = append(old, t)
		}
	}
	return current, old
}

func (s *Service) healthy(t *task) bool {
	return t.State == Running && time.Since(t.Started) >= s.cfg.HealthyAfter
}

func (s *Service) stoppable(t *task) bool {
	return !t.Protected && !t.doomed && time.Since(t.unprotected) >= s.cluster.opts.Patience
}

func (s *Service) retire(t *task) {
	if s.healthy(t) {
		t.deployment.healthy--
	}
	t.doomed = true
	s.cluster.after(s.cluster.opts.StopLag, func() { t.stop(StoppedByScheduler, s.cfg.StopTimeout) })
}

func (s *Service) launch(d *deployment) {
	t := s.cluster.newTask(d)
	s.live, s.history = append(s.live, t), append(s.history, t)
	s.cluster.after(s.cfg.StartUp, func() {
		if t.State == Pending {
			s.cluster.start(t, d.program)
		}
	})
}

// after runs f under the cluster's lock, which the caller holds, once d has passed.
func (c *Cluster) after(d time.Duration, f func()) {
	if d == 0 {
		f()
		return
	}
	c.cloud.Go(func(ctx context.Context) {
		if backoff.Sleep(ctx, d) {
			c.mu.Lock()
			defer c.mu.Unlock()
			f()
		}
	})
}

func ceilPercent(n, percent int) int { return (n*percent + 99) / 100 }
