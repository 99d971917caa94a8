package protect

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/kube"
)

// flagSetter is how a platform protects one machine. Only syncFlag calls protect
// and unprotect, and only recheck calls isProtected.
type flagSetter interface {
	// protect asks for protection for d, and returns how long the grant lasts.
	protect(ctx context.Context, d time.Duration) (time.Duration, error)
	unprotect(ctx context.Context) error
	// isProtected reads the flag.
	isProtected(ctx context.Context) (bool, error)
}

// fleetReader is how a platform that must be polled shows its fleet. Only the surveyor calls it.
type fleetReader interface {
	// survey reads the state of the service or group.
	survey(ctx context.Context) (fleet, error)
	// peers lists the machines of this one's deployment, as of the last survey, in the
	// order in which they should yield. It returns nothing if they are too many or cannot be told apart.
	peers(ctx context.Context) ([]string, error)
	// surveySpacing is the average time between the surveys of a whole fleet.
	surveySpacing() time.Duration
}

// refusal is the platform's answer that it will not protect this machine now.
// Any other error is a fault: a throttle, a timeout or an outage.
type refusal struct {
	cause error
	// outOfService means that the machine is not yet in service, or no longer.
	outOfService bool
	// deploymentBlocked means that ECS answered DEPLOYMENT_BLOCKED.
	deploymentBlocked bool
}

func (r *refusal) Error() string { return r.cause.Error() }
func (r *refusal) Unwrap() error { return r.cause }

func isRefusal(err error) bool {
	_, ok := errors.AsType[*refusal](err)
	return ok
}

func isOutOfService(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.outOfService
}

func isDeploymentBlocked(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.deploymentBlocked
}

// isDenied reports whether IAM or Kubernetes refused the caller.
func isDenied(err error) bool { return awserr.Denied(err) || kube.Forbidden(err) }

// exemption says why this machine needs no guard, or has not been set up for one.
type exemption string

func (e exemption) Error() string { return string(e) }

func isExemption(err error) bool {
	_, ok := errors.AsType[exemption](err)
	return ok
}
