package ecsemu

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator"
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
	surplus := len(current) - s.desired - s.rebalance(current)
	missing := -surplus
	for _, state := range []State{Pending, Running} {
		for _, t := range current {
			if surplus > 0 && t.State == state && s.stoppable(t) {
				s.retire(t)
				surplus--
			}
		}
	}

	s.stopOld(old)

	zones := s.countZones(current)
	for range s.room(missing) {
		zone := zones.Emptiest()
		zones[zone]++
		s.launch(primary, zone)
	}

	s.deployments = slices.DeleteFunc(s.deployments, func(d *deployment) bool {
		return d != primary && d.tasks[Pending]+d.tasks[Running]+d.tasks[Stopping] == 0
	})
}

// rebalance evens out the zones as AWS documents it: a task starts in the emptiest,
// and once that is healthy one stops in the fullest. It returns the number of
// tasks above the desired count that this accounts for.
func (s *Service) rebalance(current []*task) (extra int) {
	zones := s.countZones(current)
	healthy := s.deployments[0].healthy
	switch {
	case len(s.deployments) > 1 || s.desired == 0:
		s.rebalancing = 0
		return 0
	case s.rebalancing != s.desired:
		s.rebalancing = 0
		if len(current) != s.desired || healthy < s.desired || !zones.Unbalanced() {
			return 0
		}
		s.rebalancing = s.desired
	case healthy > s.desired:
		if i := slices.IndexFunc(current, func(t *task) bool { return zones.IsFullest(t.Zone) && s.stoppable(t) }); i >= 0 {
			s.retire(current[i])
			s.rebalancing = 0
		}
	}
	return 1
}

func (s *Service) countZones(tasks []*task) emulator.Zones {
	zones := make(emulator.Zones, s.zones)
	for _, t := range tasks {
		zones[t.Zone]++
	}
	return zones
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

func (s *Service) launch(d *deployment, zone int) {
	t := s.cluster.newTask(d)
	t.Zone = zone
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
