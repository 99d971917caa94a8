package protect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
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

// ecsTask is the platform of a task in an ECS service.
type ecsTask struct {
	awsCfg aws.Config
	agent  agent

	// Where there is an agent only surveys need these, and may find them late.
	meta   taskMetadata
	client *ecs.Client

	service, deployment  string // found by the first survey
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
	case t.meta.Group != "" && !strings.HasPrefix(t.meta.Group, "service:"):
		return nil, errStandalone
	}
	return t, nil
}

// identify reads the task's metadata, which the ECS API needs.
func (t *ecsTask) identify(ctx context.Context) (err error) {
	if t.meta, err = t.agent.metadata(ctx); err != nil {
		return fmt.Errorf("reading ECS task metadata: %w", err)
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
	send := t.agent.updateProtection
	if t.agent.url == "" {
		send = t.updateByAPI
	}
	err := awserr.Explain("ecs:UpdateTaskProtection", send(ctx, request))
	if err == nil {
		return nil
	}
	// These reasons come as a failure under HTTP 200, but have been reported inside errors too.
	switch text := err.Error(); {
	case strings.Contains(text, "TASK_NOT_VALID"):
		return errStandalone
	case strings.Contains(text, "TASK_STOPPING_OR_STOPPED"):
		return &refusal{cause: err, outOfService: true}
	case strings.Contains(text, "DEPLOYMENT_BLOCKED"):
		return &refusal{cause: err, deploymentBlocked: true}
	}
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
		return errors.New("the reply does not confirm the change")
	}
	return nil
}

func withoutRetries(o *ecs.Options) { o.Retryer = aws.NopRetryer{} }

func refusedByECS(reason, detail string) error {
	return &refusal{cause: errors.New(strings.TrimSpace("ECS refused with " + reason + " " + detail))}
}
