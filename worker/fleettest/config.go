package fleettest

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/internal/unit"
)

// Platform is what a fleet runs on.
type Platform string

// The platforms.
const (
	ECS Platform = "ecs" // a service on Fargate, with rolling deployments
	ASG Platform = "asg" // an EC2 Auto Scaling group, deployed by instance refresh
)

// Config describes a fleet. Only Queues is required. Use your production values.
type Config struct {
	// Queues names the queues to create. Each gets a dead-letter queue, and is a
	// FIFO queue if its name ends in ".fifo".
	Queues []string
	// MaxReceives is each redrive policy's maxReceiveCount. The default is 3.
	MaxReceives int

	// Platform is [ECS] by default.
	Platform Platform
	// Machines is the number of tasks or instances to start with. The default is 2.
	Machines int
	// StopTimeout is the time from SIGTERM to the kill: the container's stopTimeout,
	// or the unit's TimeoutStopSec. The defaults are ECS's 30 s and systemd's 90 s.
	StopTimeout time.Duration
	// TerminationHook names the group's termination hook, which the service must
	// then complete. Package lifecycle looks for "holdfast". The default is no hook.
	TerminationHook string
}

func (c Config) withDefaults() (Config, error) {
	c.Platform = cmp.Or(Platform(strings.ToLower(strings.TrimSpace(string(c.Platform)))), ECS)
	c.Machines, c.MaxReceives = cmp.Or(c.Machines, 2), cmp.Or(c.MaxReceives, 3)
	c.TerminationHook = strings.TrimSpace(c.TerminationHook)
	switch {
	case len(c.Queues) == 0:
		return c, errors.New("Config.Queues is empty: name the queue that the service reads")
	case c.Platform != ECS && c.Platform != ASG:
		return c, fmt.Errorf("Config.Platform is %.100q: want fleettest.ECS or fleettest.ASG", c.Platform)
	case c.Platform == ECS && c.TerminationHook != "":
		return c, errors.New("Config.TerminationHook is set, but ECS has no hooks: set Platform to fleettest.ASG")
	case c.Machines < 0 || c.MaxReceives < 0:
		return c, errors.New("Config.Machines and Config.MaxReceives cannot be negative")
	case c.StopTimeout == 0 && c.Platform == ECS:
		c.StopTimeout = 30 * time.Second
	case c.StopTimeout == 0:
		c.StopTimeout = 90 * time.Second
	}
	for _, queue := range c.Queues {
		if _, err := queueref.Parse(queue); err != nil {
			return c, fmt.Errorf("Config.Queues: %w", err)
		}
	}
	return c, unit.Check("Config.StopTimeout", c.StopTimeout)
}

// queueName returns the name in a queue's name or URL, or "" if there is none.
func queueName(queue string) string {
	ref, _ := queueref.Parse(queue)
	return ref.Name
}
