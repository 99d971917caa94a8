package ecsemu

import (
	"context"
	"path"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
)

// Minutes of protection: the default, and the most that a call may ask for.
const defaultExpiry, maxExpiry = 120, 2880

type protectionReply struct {
	ProtectedTasks []protectedTask `json:"protectedTasks"`
	Failures       []failure       `json:"failures"`
}

type protectedTask struct {
	ARN     string  `json:"taskArn"`
	Enabled bool    `json:"protectionEnabled"`
	Expires float64 `json:"expirationDate,omitempty"`
	until   time.Time
}

func (c *Cluster) updateTaskProtection(_ context.Context, in *ecs.UpdateTaskProtectionInput) (*protectionReply, error) {
	minutes := int32(defaultExpiry)
	if in.ExpiresInMinutes != nil {
		minutes = *in.ExpiresInMinutes
	}
	if minutes < 1 || minutes > maxExpiry {
		return nil, invalid("expiresInMinutes must be between 1 and %d.", maxExpiry)
	}
	return c.eachProtection(in.Cluster, in.Tasks, 10, func(t *task) (refusal string) {
		switch {
		case !in.ProtectionEnabled:
			t.protect(time.Time{})
		case t.desiredStatus() == Stopped:
			return "TASK_STOPPING_OR_STOPPED"
		case c.blocked(t):
			if c.opts.RefusalUnprotects {
				t.protect(time.Time{})
			}
			return "DEPLOYMENT_BLOCKED"
		default:
			t.protect(time.Now().Add(time.Duration(minutes) * time.Minute))
		}
		return ""
	})
}

// blocked reports whether the task gets DEPLOYMENT_BLOCKED.
func (c *Cluster) blocked(t *task) bool {
	d := t.deployment
	if c.opts.BlockWhileOldProtected && d.service.protected() > d.service.deployments[0].protected {
		return true
	}
	protected, desired := d.service.protected(), d.service.desired
	if c.opts.CountPerDeployment {
		protected, desired = d.protected, d.desired()
	}
	if t.Protected {
		return c.opts.BlockRenewals && protected > desired
	}
	return protected+1 > desired
}

func (c *Cluster) getTaskProtection(_ context.Context, in *ecs.GetTaskProtectionInput) (*protectionReply, error) {
	return c.eachProtection(in.Cluster, in.Tasks, 100, func(*task) string { return "" })
}

// eachProtection applies f to each named task of a service, and reports its protection or why not.
func (c *Cluster) eachProtection(cluster *string, refs []string, limit int, f func(*task) (refusal string)) (*protectionReply, error) {
	if err := c.check(cluster, refs, limit); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var reply protectionReply
	for _, ref := range refs {
		t := c.tasks[path.Base(ref)]
		var refusal string
		switch {
		case t == nil:
			refusal = "MISSING"
		case t.deployment == nil:
			refusal = "TASK_NOT_VALID"
		default:
			t.expire()
			refusal = f(t)
		}
		if refusal != "" {
			reply.Failures = append(reply.Failures, failure{ARN: ref, Reason: refusal})
			continue
		}
		reply.ProtectedTasks = append(reply.ProtectedTasks, protectedTask{t.arn, t.Protected, epoch(t.ProtectedUntil), t.ProtectedUntil})
	}
	return &reply, nil
}
