package ecsemu

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"github.com/holdfast/holdfast/internal/emulator"
)

// ServiceConfig describes a service. Zero means the default.
type ServiceConfig struct {
	Name    string // "worker"; also the family of its task definition
	Desired int

	StartUp     time.Duration // from a task's launch until its program runs
	StopTimeout time.Duration // from SIGTERM to the kill: 30 s
	// HealthyAfter is how long a task runs before it counts toward MinPercent:
	// 40 s, as on ECS without a health check.
	HealthyAfter           time.Duration
	MinPercent, MaxPercent int // of Desired, during a rolling deployment: 100 and 200

	// Strategy is ROLLING by default. The others start a whole second fleet, and
	// stop no old task until Bake has passed since that fleet was healthy.
	Strategy types.DeploymentStrategy
	Bake     time.Duration
	// StepBake comes before Bake: once under CANARY, and nine times under LINEAR, whose steps are 10%.
	StepBake time.Duration
	// DeferredCleanup, if set, completes a rolling deployment once its tasks are
	// healthy (sourceServiceRevisionCleanup DEFERRED). Old tasks are then stopped
	// in the background, at this interval. AWS gives no figure for it.
	DeferredCleanup time.Duration

	Zones int // Availability Zones: 1

	LaunchType        string   // "FARGATE", unless there are CapacityProviders
	CapacityProviders []string // such as "FARGATE_SPOT"

	NoAgent bool              // tasks have metadata but no ECS_AGENT_URI
	Vars    map[string]string // more variables for each task
}

func (cfg ServiceConfig) withDefaults() ServiceConfig {
	cfg.Name = cmp.Or(cfg.Name, "worker")
	cfg.StopTimeout = cmp.Or(cfg.StopTimeout, defaultStopTimeout)
	cfg.HealthyAfter = cmp.Or(cfg.HealthyAfter, 40*time.Second)
	cfg.MinPercent, cfg.MaxPercent = cmp.Or(cfg.MinPercent, 100), cmp.Or(cfg.MaxPercent, 200)
	cfg.Strategy = cmp.Or(cfg.Strategy, types.DeploymentStrategyRolling)
	cfg.Zones = cmp.Or(cfg.Zones, 1)
	if len(cfg.CapacityProviders) == 0 {
		cfg.LaunchType = cmp.Or(cfg.LaunchType, "FARGATE")
	}
	return cfg
}

// Service keeps a number of tasks running.
type Service struct {
	Name, ARN string

	cluster *Cluster
	cfg     ServiceConfig
	wake    chan struct{}

	desired     int
	zones       int
	deployments []*deployment // the primary first
	live        []*task       // not stopped at the last pass, oldest first
	history     []*task
	rebalancing int // the desired count at which zone rebalancing added a task; 0 if it has not
}

type deployment struct {
	id      string
	service *Service
	program emulator.Program
	created time.Time

	tasks     map[State]int
	protected int
	healthy   int // as of the last pass

	fullStrength time.Time // when it first had the desired count of healthy tasks, as the primary
	restored     bool      // by a rollback
	nextCleanup  time.Time // under DeferredCleanup
}

// CreateService starts a service that runs program in each task.
func (c *Cluster) CreateService(cfg ServiceConfig, program emulator.Program) *Service {
	cfg = cfg.withDefaults()
	s := &Service{
		Name: cfg.Name, ARN: arnPrefix + "service/" + c.Name + "/" + cfg.Name,
		cluster: c, cfg: cfg, wake: make(chan struct{}, 1), desired: cfg.Desired, zones: cfg.Zones,
	}
	s.Deploy(program)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.services[s.Name] = s
	c.cloud.Go(s.schedule)
	return s
}

// Desired returns the desired count.
func (s *Service) Desired() int {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	return s.desired
}

// SetDesired changes the desired count.
func (s *Service) SetDesired(n int) {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	if n != s.desired {
		s.desired = n
		s.prompt()
	}
}

// Running counts the tasks that have started and have not been told to stop.
func (s *Service) Running() int {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	return s.count(Running)
}

// Protected counts the protected tasks.
func (s *Service) Protected() int {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	return s.protected()
}

// Deploying reports whether ECS calls a deployment unfinished.
func (s *Service) Deploying() bool {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	return s.deploying()
}

// Deploy starts a deployment of program. It is a forced one: the task
// definition stays the same. A program that soon returns is a crash loop.
func (s *Service) Deploy(program emulator.Program) {
	c := s.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	c.serial++
	s.deployments = slices.Insert(s.deployments, 0, &deployment{
		id: fmt.Sprintf("ecs-svc/%019d", c.serial), service: s, program: program, created: time.Now(), tasks: map[State]int{},
	})
	s.prompt()
}

// RollBack makes the previous deployment the primary again, if it still has tasks.
func (s *Service) RollBack() {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	if d := s.deployments; len(d) > 1 {
		d[0], d[1] = d[1], d[0]
		d[0].restored, d[0].fullStrength = true, time.Time{}
		s.prompt()
	}
}

// AddZone gives the service one more Availability Zone, into which ECS then rebalances it.
func (s *Service) AddZone() {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	s.zones++
}

// Tasks returns every task that the service has had, in the order launched.
func (s *Service) Tasks() []Task {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	return snapshots(s.history)
}

// LiveTasks is Tasks without those that have stopped. Its cost does not grow with the history.
func (s *Service) LiveTasks() []Task {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	return slices.DeleteFunc(snapshots(s.live), func(t Task) bool { return t.State == Stopped })
}

func snapshots(tasks []*task) []Task {
	all := make([]Task, len(tasks))
	for i, t := range tasks {
		t.expire()
		all[i] = t.Task
	}
	return all
}

func (s *Service) prompt() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Service) count(state State) (n int) {
	for _, d := range s.deployments {
		n += d.tasks[state]
	}
	return n
}

func (s *Service) protected() (n int) {
	for _, d := range s.deployments {
		n += d.protected
	}
	return n
}

func (s *Service) taskDefinitionARN() string { return arnPrefix + "task-definition/" + s.Name + ":1" }

// desired is the service's count for the primary, and for an older deployment
// through a bake. Otherwise it is what the primary does not yet supply.
func (d *deployment) desired() int {
	s := d.service
	if primary := s.deployments[0]; d != primary && !s.baking() {
		return max(0, s.desired-primary.healthy)
	}
	return s.desired
}
