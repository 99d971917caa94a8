package protect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/ecs"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/host"
)

const (
	errNotECS     exemption = "this is not an ECS task: neither ECS_AGENT_URI nor ECS_CONTAINER_METADATA_URI_V4 is set"
	errStandalone exemption = "this ECS task belongs to no service"

	// metadataAttempts span several seconds, since a task's endpoints can lag behind its start.
	metadataAttempts = 4
)

var errUnconfirmed = errors.New("the reply does not confirm the change")

// ecsTask is the platform of a task in an ECS service.
type ecsTask struct {
	awsCfg aws.Config
	agent  agent

	// If metadata failed at the start, the surveyor fills these in, and only it may use them.
	meta       taskMetadata
	client     *ecs.Client
	identified bool // at the start

	// inService is set once metadata or ECS has shown that the task belongs to a service, which it then always does.
	inService atomic.Bool

	// skipAgent sends protection calls straight to the API. Only syncFlag uses it.
	skipAgent bool

	// Only the surveyor uses these.
	service, deployment  string            // found by the first survey
	zones                map[string]string // of the peers, by task id
	surveyed, mayNotList bool
}

// findTask describes the task that this process runs in.
func findTask(ctx context.Context, awsCfg aws.Config) (*ecsTask, error) {
	env := host.Of(awsCfg)
	endpoint := func(name string) string { return strings.TrimRight(strings.TrimSpace(env.Getenv(name)), "/") }
	t := &ecsTask{awsCfg: awsCfg, agent: agent{
		http:        env.Local,
		url:         endpoint("ECS_AGENT_URI"),
		metadataURL: cmp.Or(endpoint("ECS_CONTAINER_METADATA_URI_V4"), endpoint("ECS_CONTAINER_METADATA_URI")),
	}}
	if t.agent.metadataURL == "" {
		if t.agent.url == "" {
			return nil, errNotECS
		}
		return t, nil
	}

	err := t.identify(ctx)
	for attempt := 1; err != nil && attempt < metadataAttempts && backoff.Sleep(ctx, backoff.Delay(attempt, retryLimit)); attempt++ {
		err = t.identify(ctx)
	}
	switch {
	case err != nil && t.agent.url == "":
		return nil, cmp.Or(ctx.Err(), err)
	case t.standalone():
		return nil, errStandalone
	}
	t.identified = err == nil
	return t, nil
}

// standalone reports whether metadata shows that the task belongs to no service.
// An EC2 agent that is new enough to offer protection also names the service.
// Fargate has not always done so, and AWS's metadata usually has no Group.
func (t *ecsTask) standalone() bool {
	if t.meta.Group != "" {
		return !strings.HasPrefix(t.meta.Group, "service:")
	}
	return t.meta.LaunchType == "EC2" && t.agent.url != "" && t.meta.ServiceName == ""
}

// identify reads the task's metadata, which the ECS API needs.
func (t *ecsTask) identify(ctx context.Context) (err error) {
	if t.meta, err = t.agent.metadata(ctx); err != nil {
		return fmt.Errorf("reading ECS task metadata: %w", err)
	}
	if t.meta.ServiceName != "" || strings.HasPrefix(t.meta.Group, "service:") {
		t.inService.Store(true)
	}
	t.client = ecs.NewFromConfig(t.awsCfg, func(o *ecs.Options) {
		if task, err := arn.Parse(t.meta.TaskARN); err == nil {
			o.Region = task.Region // awsCfg may be meant for a queue elsewhere
		}
	})
	return nil
}

func (t *ecsTask) id() string {
	if t.meta.TaskARN == "" {
		return ""
	}
	return path.Base(t.meta.TaskARN)
}

func (t *ecsTask) protect(ctx context.Context, d time.Duration) (time.Duration, error) {
	minutes := (d + time.Minute - 1) / time.Minute
	return minutes * time.Minute, t.update(ctx, protectionRequest{true, new(int32(minutes))})
}

func (t *ecsTask) unprotect(ctx context.Context) error { return t.update(ctx, protectionRequest{}) }

func (t *ecsTask) update(ctx context.Context, request protectionRequest) error {
	err := awserr.Explain("ecs:UpdateTaskProtection", t.send(ctx, request))
	if err == nil {
		t.inService.Store(true)
		return nil
	}
	// These reasons come as a failure under HTTP 200, but have been reported inside errors too.
	switch text := err.Error(); {
	case strings.Contains(text, "TASK_NOT_VALID") && t.inService.Load():
		return &refusal{cause: err}
	case strings.Contains(text, "TASK_NOT_VALID"):
		return errStandalone
	case strings.Contains(text, "TASK_STOPPING_OR_STOPPED"):
		return &refusal{cause: err, outOfService: true}
	case strings.Contains(text, "DEPLOYMENT_BLOCKED"):
		return &refusal{cause: err, deploymentBlocked: true}
	}
	return err
}

// send prefers the agent. But the agent gives ECS only 4 s, so once it has timed
// out, calls go straight to the API for as long as that answers.
func (t *ecsTask) send(ctx context.Context, request protectionRequest) error {
	if t.agent.url == "" || t.skipAgent {
		err := t.updateByAPI(ctx, request)
		t.skipAgent = err == nil || isRefusal(err)
		return err
	}
	err := t.agent.updateProtection(ctx, request)
	t.skipAgent = t.identified && awserr.Code(err) == "RequestCanceled"
	return err
}

func (t *ecsTask) updateByAPI(ctx context.Context, request protectionRequest) error {
	out, err := t.client.UpdateTaskProtection(ctx, &ecs.UpdateTaskProtectionInput{
		Cluster: &t.meta.Cluster, Tasks: []string{t.meta.TaskARN},
		ProtectionEnabled: request.ProtectionEnabled, ExpiresInMinutes: request.ExpiresInMinutes,
	}, withoutRetries) // syncFlag retries
	switch {
	case err != nil:
		return err
	case len(out.Failures) > 0:
		return refusedByECS(aws.ToString(out.Failures[0].Reason), aws.ToString(out.Failures[0].Detail))
	case len(out.ProtectedTasks) != 1 || out.ProtectedTasks[0].ProtectionEnabled != request.ProtectionEnabled:
		return errUnconfirmed
	}
	return nil
}

func (t *ecsTask) isProtected(ctx context.Context) (bool, error) {
	if t.agent.url != "" {
		return t.agent.protection(ctx, http.MethodGet, nil)
	}
	out, err := t.client.GetTaskProtection(ctx, &ecs.GetTaskProtectionInput{Cluster: &t.meta.Cluster, Tasks: []string{t.meta.TaskARN}}, withoutRetries)
	switch {
	case err != nil:
		return false, err
	case len(out.ProtectedTasks) != 1:
		return false, errors.New("ECS does not know this task")
	}
	return out.ProtectedTasks[0].ProtectionEnabled, nil
}

func withoutRetries(o *ecs.Options) { o.Retryer = aws.NopRetryer{} }

func refusedByECS(reason, detail string) error {
	return &refusal{cause: errors.New(strings.TrimSpace("ECS refused with " + reason + " " + detail))}
}
