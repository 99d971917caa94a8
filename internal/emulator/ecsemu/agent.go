package ecsemu

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"

	"github.com/holdfast/holdfast/internal/emulator"
)

// agentTimeout is how long the agent waits for ECS.
const agentTimeout = 4 * time.Second

// ErrAgentLimit is the agent's own throttle. Its reply is plain text.
var ErrAgentLimit = emulator.Errorf(http.StatusTooManyRequests, "", "You have reached maximum request limit.")

// agentReply has one of Protection, Failure and Error.
type agentReply struct {
	Protection *agentProtection `json:"protection,omitempty"`
	Failure    *agentFailure    `json:"failure,omitempty"`
	Error      *agentError      `json:"error,omitempty"`
}

type agentProtection struct {
	ExpirationDate    *time.Time
	ProtectionEnabled bool
	TaskArn           string
}

type agentFailure struct {
	Arn    string
	Detail *string
	Reason string
}

type agentError struct{ Arn, Code, Message string }

// taskMetadata has no Group: neither the EC2 agent nor Fargate sends one.
type taskMetadata struct {
	Cluster, TaskARN, Family, Revision string
	ServiceName                        string `json:",omitempty"`
	DesiredStatus, KnownStatus         State
	LaunchType, AvailabilityZone       string
}

func (c *Cluster) mountAgent() {
	serveAgent(c, "PUT /api/{task}/task-protection/v1/state", "agent:PutProtection", c.putProtection)
	serveAgent(c, "GET /api/{task}/task-protection/v1/state", "agent:GetProtection", c.getProtection)
	serveAgent(c, "GET /v4/{task}/task", "agent:GetTaskMetadata", c.getTaskMetadata)
}

func serveAgent[Out any](c *Cluster, pattern, action string, f func(*http.Request, *task) (out Out, status int, err error)) {
	c.cloud.MountPath(pattern, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		t := c.tasks[r.PathValue("task")]
		c.mu.Unlock()
		var out Out
		var status int
		err := c.cloud.Do(r.Context(), action, func() (err error) {
			switch {
			case t == nil:
				return emulator.Errorf(http.StatusNotFound, "ResourceNotFoundException", "Failed to find a task for the request")
			case !t.agentLimit.Take():
				return ErrAgentLimit
			}
			out, status, err = f(r, t)
			return err
		})
		if err == nil {
			writeJSON(w, status, out)
		} else if e := emulator.Reply(err); e.Code == "" {
			http.Error(w, e.Message, e.Status)
		} else {
			writeJSON(w, e.Status, agentReply{Error: &agentError{Code: e.Code, Message: e.Message}})
		}
	}))
}

func writeJSON[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the caller may have left
}

func (c *Cluster) putProtection(r *http.Request, t *task) (agentReply, int, error) {
	var in struct {
		ProtectionEnabled *bool
		ExpiresInMinutes  *int32
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&in); err != nil || in.ProtectionEnabled == nil {
		return agentReply{}, 0, invalid("UpdateTaskProtection: failed to decode request")
	}
	return c.relay(r.Context(), "ecs:UpdateTaskProtection", func() (*protectionReply, error) {
		return c.updateTaskProtection(r.Context(), &ecs.UpdateTaskProtectionInput{
			Cluster: &c.ARN, Tasks: []string{t.arn}, ProtectionEnabled: *in.ProtectionEnabled, ExpiresInMinutes: in.ExpiresInMinutes,
		})
	})
}

func (c *Cluster) getProtection(r *http.Request, t *task) (agentReply, int, error) {
	return c.relay(r.Context(), "ecs:GetTaskProtection", func() (*protectionReply, error) {
		return c.getTaskProtection(r.Context(), &ecs.GetTaskProtectionInput{Cluster: &c.ARN, Tasks: []string{t.arn}})
	})
}

// relay makes the ECS call behind an agent request, and words the result as the agent does.
func (c *Cluster) relay(ctx context.Context, action string, call func() (*protectionReply, error)) (agentReply, int, error) {
	ctx, cancel := context.WithTimeout(ctx, agentTimeout)
	defer cancel()
	var out *protectionReply
	err := c.cloud.Do(ctx, action, func() (err error) {
		out, err = call()
		return err
	})
	if _, answered := errors.AsType[*emulator.Error](err); answered {
		return agentReply{}, 0, err
	} else if err != nil {
		return agentReply{}, 0, emulator.Errorf(http.StatusGatewayTimeout, "RequestCanceled", "Timed out calling ECS Task Protection API")
	}
	if len(out.Failures) > 0 {
		f := out.Failures[0]
		return agentReply{Failure: &agentFailure{Arn: f.ARN, Reason: f.Reason}}, cmp.Or(c.opts.RefusalStatus, http.StatusOK), nil
	}
	t := out.ProtectedTasks[0]
	protection := &agentProtection{ProtectionEnabled: t.Enabled, TaskArn: t.ARN}
	if t.Enabled {
		protection.ExpirationDate = new(t.until.UTC())
	}
	return agentReply{Protection: protection}, http.StatusOK, nil
}

func (c *Cluster) getTaskMetadata(_ *http.Request, t *task) (taskMetadata, int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cfg := t.config()
	out := taskMetadata{
		Cluster: c.ARN, TaskARN: t.arn, Family: cfg.Name, Revision: "1",
		DesiredStatus: t.desiredStatus(), KnownStatus: Running, LaunchType: cmp.Or(cfg.LaunchType, "FARGATE"),
		AvailabilityZone: emulator.ZoneName(t.Zone),
	}
	if t.deployment != nil && !c.opts.SparseMetadata {
		out.ServiceName = cfg.Name
	}
	return out, http.StatusOK, nil
}
