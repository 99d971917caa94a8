// Package scalingemu emulates what scales a fleet: the metrics of queues and
// fleets, Application Auto Scaling, EC2 Auto Scaling's policies and scheduled
// actions, and target tracking. It evaluates the expressions that were put
// through the API, and knows nothing of Holdfast's own.
//
// Everything happens once a minute, counted from [New]. Policies that are not
// target tracking on metric math are listed but do nothing, and a scheduled
// action runs once, at its start time.
//
// AWS does not publish target tracking's arithmetic, so this is a guess: the new
// capacity is running × value ÷ target, rounded up, where running leaves out what
// a scale-out added until its cooldown or warm-up has passed.
package scalingemu

import (
	"cmp"
	"context"
	"sync"
	"time"

	apptypes "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling/types"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

// Options set the metrics' lags and faults, and choose a reading of each point
// that AWS leaves unsettled. Lags count in whole minutes.
type Options struct {
	// Lag is the time from a sample until alarms see it: 1 minute.
	Lag time.Duration
	// LateWorkers and LateQueue hold those metrics back further, so that the
	// newest periods which an alarm reads are missing.
	LateWorkers, LateQueue time.Duration
	// WakeLag is how long a queue that has slept takes to publish again: 15
	// minutes, the most that AWS states.
	WakeLag time.Duration

	// DoubleSamples reports a queue's depth twice in every minute.
	DoubleSamples bool
	// SparseInFlight leaves out the in-flight count while it is zero.
	SparseInFlight bool
	// SkipEmpty leaves a policy unevaluated while all its metrics are empty, FILL or not.
	SkipEmpty bool
	// StepFromZero starts one worker from zero, as ECS is documented to.
	// Otherwise zero counts as one in the usual arithmetic, as it was seen to.
	StepFromZero bool
	// GradualScaleIn removes at most a tenth of the desired count in one step,
	// rounded up. AWS says that it scales in more gradually than out, and gives no
	// step: the tenth is a guess. Otherwise one step goes all the way.
	GradualScaleIn bool
	// GroupLowShare is the share of its target below which a group scales in. AWS
	// documents none, and the default of 0.7 rests on one report.
	GroupLowShare float64
}

// Service is CloudWatch and target tracking in one account.
type Service struct {
	cloud *emulator.Cloud
	opts  Options

	mu       sync.Mutex
	minute   int
	metrics  map[metric][]datapoint
	queues   []*watchedQueue
	services map[string]*ecsService // by resource id
	groups   map[string]*asgGroup
}

// New mounts Application Auto Scaling on cloud. Add queues and fleets before the first call.
func New(cloud *emulator.Cloud, opts Options) *Service {
	opts.Lag, opts.WakeLag = cmp.Or(opts.Lag, time.Minute), cmp.Or(opts.WakeLag, 15*time.Minute)
	s := &Service{
		cloud: cloud, opts: opts, metrics: map[metric][]datapoint{},
		services: map[string]*ecsService{}, groups: map[string]*asgGroup{},
	}
	s.mountApplicationAutoScaling()
	cloud.Go(func(ctx context.Context) {
		for backoff.Sleep(ctx, time.Minute) {
			s.tick()
		}
	})
	return s
}

// AddQueue makes q publish its depth.
func (s *Service) AddQueue(q *sqsemu.Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues = append(s.queues, &watchedQueue{Queue: q})
}

// AddService lets a service be registered as a scalable target. If its cluster
// has Container Insights, it publishes its task count while it has tasks.
func (s *Service) AddService(cluster *ecsemu.Cluster, service *ecsemu.Service) {
	e := &ecsService{tracking: newTracking(service), service: service, policies: map[string]apptypes.ScalingPolicy{}}
	if cluster.ContainerInsights() {
		e.count = new(metricOf("ECS/ContainerInsights", "RunningTaskCount", "ClusterName="+cluster.Name, "ServiceName="+service.Name))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.services["service/"+cluster.Name+"/"+service.Name] = e
}

// AddGroup lets a group of api's have policies and scheduled actions. It publishes
// its size if its EnabledMetrics include GroupInServiceInstances.
func (s *Service) AddGroup(api *asgemu.Service, group *asgemu.Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mountGroupActions(api)
	s.groups[group.Name] = newGroup(group)
}

// Alarms returns the alarms of the target-tracking policy with that name, on whichever fleet has it.
func (s *Service) Alarms(policy string) (high, low Alarm) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found *tracker
	for _, e := range s.services {
		found = cmp.Or(found, e.trackers[policy])
	}
	for _, g := range s.groups {
		found = cmp.Or(found, g.trackers[policy])
	}
	if found == nil {
		return Alarm{}, Alarm{}
	}
	return found.high, found.low
}

func (s *Service) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.minute++
	for _, q := range s.queues {
		s.sampleQueue(q)
	}
	for _, e := range s.services {
		s.sampleService(e)
		s.trackService(e)
	}
	for _, g := range s.groups {
		g.runSchedule()
		s.sampleGroup(g)
		s.trackGroup(g)
	}
}
