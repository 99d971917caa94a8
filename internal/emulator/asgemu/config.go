package asgemu

import (
	"cmp"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/emulator"
)

// AWS publishes no size for Auto Scaling's throttles. These are the figures that
// it does publish for ECS's reads. Describe calls share one bucket, and all others a second.
const (
	DefaultBurst     = 100
	DefaultPerSecond = 20
)

// Config sizes the account's throttles, and picks a reading of each point that
// AWS's documentation leaves unsettled.
type Config struct {
	Burst, PerSecond float64

	// TakeAfter is how long an instance must be unprotected before the scheduler picks it.
	TakeAfter time.Duration
	// DecisionLag passes between picking an instance and terminating it. Protection
	// set meanwhile is accepted, and does not save the instance.
	DecisionLag time.Duration
	// QuietMetadata makes target-lifecycle-state read InService, not Terminated,
	// during a root-volume replacement and while an instance is retained.
	QuietMetadata bool
}

// MachineConfig describes an instance, in a group or not.
type MachineConfig struct {
	Boot        time.Duration     // from launch, or from a stop, to the program's start
	Restart     time.Duration     // from the program's exit to its next start: 5 s; negative for never
	StopTimeout time.Duration     // from SIGTERM to the kill at shutdown: 90 s, as under systemd
	Vars        map[string]string // the program's environment

	HopLimitOne   bool          // the program is in a container that token replies do not reach
	TargetMissing time.Duration // target-lifecycle-state answers 404 for this long after launch
	TargetLag     time.Duration // and shows each later change this late
}

// GroupConfig describes a group.
type GroupConfig struct {
	MachineConfig
	Program           emulator.Program // nil runs nothing
	Min, Max, Desired int              // Max: 10,000
	Zones             int              // Availability Zones: 1

	Tick time.Duration // between the scheduler's passes: 10 s
	Step time.Duration // spent in each passing state, such as Pending after the boot or Terminating: 1 s

	Hooks           []Hook
	RetainAbandoned bool // keep an instance whose termination hook is abandoned
	ProtectNew      bool // NewInstancesProtectedFromScaleIn
	WarmPool        WarmPool
	Refresh         RefreshConfig

	Suspended []string // scaling processes; Launch and Terminate take effect

	// These are only reported.
	EnabledMetrics   []string
	HealthCheckGrace time.Duration
	DefaultWarmup    time.Duration // 0 is unset
	DefaultCooldown  time.Duration // 5 min
}

// Hook is a lifecycle hook.
type Hook struct {
	Name     string
	Launch   bool          // on launch, not on termination
	Timeout  time.Duration // between heartbeats: 1 h
	Continue bool          // the default result is CONTINUE, not ABANDON
}

// WarmPool keeps max(Min, Prepared - desired) instances ready. The zero value is no pool.
type WarmPool struct {
	Min, Prepared int
	State         types.WarmPoolState // Stopped
	Reuse         bool                // scale-in returns instances to the pool while it has room
}

// RefreshConfig is how [Group.Deploy] replaces instances.
type RefreshConfig struct {
	Protected              types.ScaleInProtectedInstances // Wait
	MinHealthy, MaxHealthy int                             // percent: 90, 100
	Warmup                 time.Duration                   // in service before a new instance counts as healthy

	// CheckProgram counts Warmup from the program's last start, as a load balancer's
	// health check would. EC2's own checks pass while a program crash-loops.
	CheckProgram bool
	// LaunchAhead launches replacements, up to MaxHealthy, for instances that are still protected.
	// AWS does not say whether it does. Without it, a replacement waits for an unprotected old instance.
	LaunchAhead bool
	// SameTemplate leaves the launch template's version as it is, as when instances
	// fetch the release at boot. Only its launch time then shows an instance to be old.
	SameTemplate bool
	// NoDesiredConfiguration changes the group's launch template first, and starts a
	// refresh that names none. Terraform does that unless auto_rollback is set.
	NoDesiredConfiguration bool
}

func (c GroupConfig) withDefaults() GroupConfig {
	c.Max = cmp.Or(c.Max, 10_000)
	c.Zones = cmp.Or(c.Zones, 1)
	c.Tick = cmp.Or(c.Tick, 10*time.Second)
	c.Step = cmp.Or(c.Step, time.Second)
	c.DefaultCooldown = cmp.Or(c.DefaultCooldown, 5*time.Minute)
	c.WarmPool.State = cmp.Or(c.WarmPool.State, types.WarmPoolStateStopped)
	c.Refresh.Protected = cmp.Or(c.Refresh.Protected, types.ScaleInProtectedInstancesWait)
	c.Refresh.MinHealthy = cmp.Or(c.Refresh.MinHealthy, 90)
	c.Refresh.MaxHealthy = cmp.Or(c.Refresh.MaxHealthy, 100)
	return c
}
