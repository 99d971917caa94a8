package ecsemu

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/testground/emulator"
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
	MinPercent, MaxPercent int // of Desired, during a deployment: 100 and 200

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
	deployments []*deployment // the primary first
	live        []*task       // not stopped at the last pass, oldest first
	history     []*task
}

type deployment struct {
	id      string
	service *Service
	program emulator.Program
	created time.Time

	tasks     map[State]int
	protected int
	healthy   int // as of the last pass
}

// CreateService starts a service that runs program in each task.
func (c *Cluster) CreateService(cfg ServiceConfig, program emulator.Program) *Service {
	cfg = cfg.withDefaults()
	s := &Service{
		Name: cfg.Name, ARN: arnPrefix + "service/" + c.Name + "/" + cfg.Name,
		cluster: c, cfg: cfg, wake: make(chan struct{}, 1), desired: cfg.Desired,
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

// Deploying reports whether an older deployment remains.
func (s *Service) Deploying() bool {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	return len(s.deployments) > 1
}

// Deploy starts a rolling deployment of program. It is a forced one: the task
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

// Tasks returns every task that the service has had, in the order launched.
func (s *Service) Tasks() []Task {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	tasks := make([]Task, len(s.history))
	for i, t := range s.history {
		t.expire()
		tasks[i] = t.Task
	}
	return tasks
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
// what the primary does not yet supply.
func (d *deployment) desired() int {
	s := d.service
	if primary := s.deployments[0]; d != primary {
		return max(0, s.desired-primary.healthy)
	}
	return s.desired
}
