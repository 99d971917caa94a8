// Package asgemu emulates EC2 Auto Scaling and instance metadata: groups that run
// a program on each instance, lifecycle hooks, warm pools, instance protection,
// instance refresh and Spot. It records what became of each hook, as an [Action].
//
// It replaces no unhealthy instance and rolls no refresh back.
//
// Where AWS's documentation is silent, an option picks the behaviour. These rules
// are guesses too, and have no option:
//   - Scale-in takes the oldest unprotected instances, from any zone.
//   - A refresh's hour of waiting starts afresh whenever it takes an instance.
//   - A refresh launches its replacements, and only a scale-out draws on the old warm pool.
//   - Zone rebalancing moves one instance at a time, and waits for an unprotected
//     instance in the fullest zone for as long as it takes.
package asgemu

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/internal/emulator"
)

// Service is EC2 Auto Scaling and instance metadata in one account.
type Service struct {
	cloud         *emulator.Cloud
	cfg           Config
	operations    map[string]operation
	reads, writes *emulator.Bucket

	mu        sync.Mutex // guards every group and instance too
	closed    bool
	groups    map[string]*Group
	instances map[string]*Instance
	throttled int
}

// New mounts Auto Scaling and instance metadata on cloud.
func New(cloud *emulator.Cloud, cfg Config) *Service {
	burst, perSecond := cmp.Or(cfg.Burst, DefaultBurst), cmp.Or(cfg.PerSecond, DefaultPerSecond)
	s := &Service{
		cloud: cloud, cfg: cfg, operations: map[string]operation{},
		reads:  &emulator.Bucket{Burst: burst, PerSecond: perSecond},
		writes: &emulator.Bucket{Burst: burst, PerSecond: perSecond},
		groups: map[string]*Group{}, instances: map[string]*Instance{},
	}
	cloud.Mount("autoscaling", http.HandlerFunc(s.serveQuery))
	s.mountMetadata()
	handleLocked(s, "DescribeAutoScalingGroups", s.describeGroups)
	handleLocked(s, "DescribeAutoScalingInstances", s.describeInstances)
	handleLocked(s, "DescribeInstanceRefreshes", s.describeRefreshes)
	handleLocked(s, "DescribeLifecycleHooks", s.describeHooks)
	handleLocked(s, "DescribeScalingActivities", s.describeActivities)
	handleLocked(s, "SetDesiredCapacity", s.setDesiredCapacity)
	handleLocked(s, "SetInstanceProtection", s.setInstanceProtection)
	handleLocked(s, "RecordLifecycleActionHeartbeat", s.recordHeartbeat)
	handleLocked(s, "CompleteLifecycleAction", s.completeAction)
	cloud.Go(func(ctx context.Context) {
		<-ctx.Done()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.closed = true
	})
	return s
}

// Group returns the group of that name, or nil.
func (s *Service) Group(name string) *Group {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.groups[name]
}

// Instance returns the instance with that id, terminated or not, or nil.
func (s *Service) Instance(id string) *Instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.instances[id]
}

// Launch starts an instance that is in no group.
func (s *Service) Launch(cfg MachineConfig, program emulator.Program) *Instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.newInstance(cfg, program)
	i.next(cfg.Boot, i.powerOn)
	return i
}

// Throttled returns how many calls the account's throttles have refused.
func (s *Service) Throttled() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.throttled
}

func (s *Service) newInstance(cfg MachineConfig, program emulator.Program) *Instance {
	i := &Instance{ID: fmt.Sprintf("i-%017x", len(s.instances)+1), s: s, cfg: cfg, program: program, launched: time.Now()}
	s.instances[i.ID] = i
	return i
}

func (s *Service) findGroup(name *string) (*Group, error) {
	g, ok := s.groups[aws.ToString(name)]
	if !ok {
		return nil, invalid("AutoScalingGroup name not found - %s", aws.ToString(name))
	}
	return g, nil
}

// timer is one pending step of a state machine. The zero value has none.
type timer struct{ pending *time.Timer }

// set replaces the pending step with f, which runs after d with s.mu held.
func (t *timer) set(s *Service, d time.Duration, f func()) {
	t.stop()
	var mine *time.Timer
	mine = time.AfterFunc(d, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if t.pending == mine && !s.closed {
			f()
		}
	})
	t.pending = mine
}

func (t *timer) stop() {
	if t.pending != nil {
		t.pending.Stop()
		t.pending = nil
	}
}

func invalid(format string, args ...any) error {
	return emulator.Errorf(http.StatusBadRequest, "ValidationError", format, args...)
}

func seconds(d time.Duration) *int32 { return aws.Int32(int32(d / time.Second)) }
