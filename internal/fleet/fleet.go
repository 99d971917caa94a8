// Package fleet reads the state of an ECS service or an Auto Scaling group: its
// size, its machines, and what a deployment or a scale-in is waiting for. It changes nothing.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// ErrNotFound completes a sentence that starts with the fleet's name.
var ErrNotFound = errors.New("does not exist: check its letter case, Region and account")

// Reader is a [Service] or a [Group].
type Reader interface {
	Status(ctx context.Context) (Status, error)
}

// New returns a reader for ref, in its own Region if it names one. It calls nothing.
func New(awsCfg aws.Config, ref Ref) Reader {
	if ref.Group != "" {
		return NewGroup(awsCfg, ref)
	}
	return NewService(awsCfg, ref)
}

// Status is a fleet and its machines at one moment.
type Status struct {
	Desired  int
	Machines []Machine // in order of ID
	// DeployingSince is when the deployment or instance refresh under way began, and is zero if there is none.
	DeployingSince time.Time
}

// Machine is a task or an instance.
type Machine struct {
	ID string
	// Release is the task definition or launch template, as NAME:REVISION, or the launch configuration.
	// A forced deployment, or a refresh that changes nothing, leaves it the same.
	Release   string
	State     string // AWS's own word, such as RUNNING or Terminating:Wait
	Protected bool   // from scale-in
	Old       bool   // the deployment under way is to replace it
	InHook    bool   // a lifecycle hook holds up its termination
}

// DeploymentWaitsFor returns the old machines that are protected or held by a hook.
func (s Status) DeploymentWaitsFor() []Machine {
	return s.where(func(m Machine) bool { return m.Old && (m.Protected || m.InHook) })
}

// ScaleInWaitsFor returns the current machines that a hook holds and, if more are
// protected than the fleet desires, all of those: it waits for whichever ends first.
func (s Status) ScaleInWaitsFor() []Machine {
	surplus := len(s.where(func(m Machine) bool { return !m.Old && !m.InHook && m.Protected })) > s.Desired
	return s.where(func(m Machine) bool { return !m.Old && (m.InHook || surplus && m.Protected) })
}

func (s Status) where(match func(Machine) bool) []Machine {
	return slices.DeleteFunc(slices.Clone(s.Machines), func(m Machine) bool { return !match(m) })
}

func byID(a, b Machine) int { return cmp.Compare(a.ID, b.ID) }
