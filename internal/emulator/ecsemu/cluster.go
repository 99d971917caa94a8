// Package ecsemu emulates one ECS cluster: the API, each task's agent and
// metadata endpoints, and a service scheduler that stops unprotected tasks.
//
// It has no load balancers, health checks or circuit breaker, and replaces a task
// that exits with one of the newest deployment.
//
// Where AWS's documentation is silent, an option picks the behaviour. These rules
// are guesses too, and have no option:
//   - Scale-in takes pending tasks and then the oldest, from any zone.
//   - A task that is stopping still counts toward maximumPercent.
//   - In a rolling deployment, an older deployment's desired count is what the
//     newest does not yet supply.
//   - A rollback makes the previous deployment the primary again, and has no bake.
//   - Zone rebalancing moves one task at a time, and waits for an unprotected task
//     in the fullest zone for as long as it takes.
package ecsemu

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/emulator"
)

const (
	arnPrefix = "arn:aws:ecs:" + emulator.Region + ":" + emulator.Account + ":"

	defaultStopTimeout = 30 * time.Second // ECS's own
	spotWarning        = 2 * time.Minute  // Fargate Spot's own
	defaultInterval    = 15 * time.Second // AWS publishes none
)

// Options name the cluster, and choose a reading of each point that AWS leaves unsettled.
type Options struct {
	Name              string // "default"
	ContainerInsights string // the cluster's setting: "disabled", or "enabled" or "enhanced"
	SparseMetadata    bool   // task metadata leaves out ServiceName, as on older Fargate platforms

	// AWS documents DEPLOYMENT_BLOCKED as "more protected tasks than the desired
	// count". By default that refuses only a task that is not yet protected, and
	// counts the whole service.

	// CountPerDeployment compares a deployment's protected tasks with its own
	// desired count. It is a guess that AWS's wording allows.
	CountPerDeployment bool
	// BlockRenewals also refuses a task that is already protected, as users have reported.
	BlockRenewals bool
	// BlockWhileOldProtected also refuses every task, new or old, while any task of
	// an older deployment is protected. It is the harshest reading of AWS's wording
	// (aws/containers-roadmap#1020).
	BlockWhileOldProtected bool
	// RefusalUnprotects makes a refused renewal end the protection that the task had.
	// No source says that ECS does this, and reports say that the grant stands. It
	// is for stress tests, and no published figure should rest on it.
	RefusalUnprotects bool
	// RefusalStatus is the HTTP status under which the agent reports a refusal: 200.
	RefusalStatus int

	// UnlistDeferred leaves old tasks out of DescribeServices once a deployment with
	// DeferredCleanup is complete. AWS does not say how it lists them.
	UnlistDeferred bool

	// Interval is the time between the scheduler's passes: 15 s. A new desired
	// count or deployment starts a pass at once.
	Interval time.Duration
	// Patience is how long a task must have been unprotected before a pass stops it.
	Patience time.Duration
	// StopLag is the time from the scheduler's decision to SIGTERM. Protection
	// is granted meanwhile, and does not save the task.
	StopLag time.Duration
}

// Cluster is ECS in one account.
type Cluster struct {
	Name, ARN string

	cloud *emulator.Cloud
	api   *emulator.JSONAPI
	opts  Options

	mu       sync.Mutex // guards every service, deployment and task too
	services map[string]*Service
	tasks    map[string]*task
	serial   int
}

// New mounts ECS on cloud.
func New(cloud *emulator.Cloud, opts Options) *Cluster {
	opts.Name = cmp.Or(opts.Name, "default")
	opts.ContainerInsights = cmp.Or(opts.ContainerInsights, "disabled")
	opts.Interval = cmp.Or(opts.Interval, defaultInterval)
	c := &Cluster{
		Name: opts.Name, ARN: arnPrefix + "cluster/" + opts.Name,
		cloud: cloud, opts: opts, services: map[string]*Service{}, tasks: map[string]*task{},
	}
	c.mountAPI()
	c.mountAgent()
	return c
}

// RunTask starts a Fargate task that belongs to no service, and returns its id.
func (c *Cluster) RunTask(program emulator.Program) string { return c.RunTaskOn("FARGATE", program) }

// RunTaskOn is RunTask with a launch type, such as "EC2".
func (c *Cluster) RunTaskOn(launchType string, program emulator.Program) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.newTask(nil)
	t.launchType = launchType
	c.start(t, program)
	return t.ID
}

// StopTask stops a task, protected or not, within its stop timeout.
func (c *Cluster) StopTask(id string) { c.interrupt(id, StoppedByUser, emulator.Forever) }

// Reclaim takes a task back as Fargate Spot does: SIGTERM now, and the kill
// after its stop timeout or two minutes, whichever is less.
func (c *Cluster) Reclaim(id string) { c.interrupt(id, StoppedBySpot, spotWarning) }

// Kill ends a task without warning, as the failure of its host does.
func (c *Cluster) Kill(id string) { c.interrupt(id, StoppedByHost, 0) }

func (c *Cluster) interrupt(id string, cause StopCause, limit time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tasks[id]
	t.stop(cause, min(t.config().StopTimeout, limit))
}

// Task returns a snapshot of the task with that id.
func (c *Cluster) Task(id string) Task {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tasks[id].Task
}

// Environ returns the variables, as "NAME=value", with which a child process is
// the task with that id. The cloud must be listening.
func (c *Cluster) Environ(id string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	vars := c.vars(c.tasks[id])
	var environ []string
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		environ = append(environ, name+"="+vars[name])
	}
	return environ
}

func (c *Cluster) vars(t *task) map[string]string {
	url := c.cloud.URL()
	vars := map[string]string{
		"ECS_CONTAINER_METADATA_URI_V4":     url + "/v4/" + t.ID,
		"AWS_ENDPOINT_URL":                  url,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT": url,
		"AWS_EC2_METADATA_DISABLED":         "true",
		"AWS_REGION":                        emulator.Region,
		"AWS_ACCESS_KEY_ID":                 "test",
		"AWS_SECRET_ACCESS_KEY":             "test",
	}
	if !t.config().NoAgent {
		vars["ECS_AGENT_URI"] = url + "/api/" + t.ID
	}
	maps.Copy(vars, t.config().Vars)
	return vars
}
